"""What a folder of trained weights says about itself."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from optikit.core.errors import InputError
from optikit.core.storage import refuse_newer_format

FORMAT = 1
FILE = "trained.json"

Kind = Literal["adapter", "encoder", "finetune", "head", "lora", "prefix"]


class Manifest(BaseModel):
    format: int = FORMAT
    kind: Kind
    model: str
    revision: str
    signature: list[float]
    """A few of the base model's weights, by which it is known in any folder and precision."""
    dtype: str
    labels: tuple[str, ...]
    options: dict[str, Any]
    trained_parameters: int

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            content = dict(json.loads((folder / FILE).read_bytes()))
            refuse_newer_format(folder / FILE, content.get("format"), FORMAT)
            return cls.model_validate(content)
        except InputError:
            raise
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{folder / FILE} is missing or damaged. Give the folder inside a run's `weights`."
            ) from error
