"""Models with trained weights. Each works on a twin of the shared network, which is never changed."""

import json
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from optikit.core.errors import InputError
from optikit.core.storage import refuse_newer_format
from optikit.models.base import LanguageModel
from optikit.models.checkpoint import Checkpoint
from optikit.models.local import LocalModel

if TYPE_CHECKING:
    from optikit.models.trained.base import TrainedModel

FORMAT = 1
MANIFEST = "trained.json"
KINDS = {
    "adapter": ("adapter", "Adapted"),
    "encoder": ("classifier", "EncoderClassifier"),
    "finetune": ("base", "Finetuned"),
    "head": ("classifier", "Headed"),
    "lora": ("peft_models", "Lora"),
    "prefix": ("peft_models", "Prefixed"),
}


def trained_class(kind: str) -> "type[TrainedModel]":
    """Imported only now, with torch."""
    module, name = KINDS[kind]
    return getattr(import_module(f"{__name__}.{module}"), name)


def load_trained(folder: str | PathLike[str], model: LanguageModel | None = None) -> "TrainedModel":
    """Stored weights as a model, with `label_logprobs`. Give `model` to reuse the loaded base model."""
    file = Path(folder) / MANIFEST
    try:
        manifest = dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{file} is missing or damaged. Give a folder inside a run's `weights`.") from error
    refuse_newer_format(file, manifest.get("format"), FORMAT)
    kind = trained_class(manifest["kind"])
    shared = model.checkpoint if isinstance(model, LocalModel) else None
    checkpoint = kind.base(
        manifest["model"], shared or Checkpoint(manifest["model"], dtype=manifest["dtype"])
    )
    trained = kind(checkpoint, manifest["labels"], **manifest["options"])
    trained.restore(Path(folder))
    return trained
