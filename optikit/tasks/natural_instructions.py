"""Natural-Instructions task files, old and new."""

import re
from pathlib import Path

from optikit.core.errors import InputError
from optikit.core.storage import Json
from optikit.tasks.files import as_text, parse_json, read_text
from optikit.tasks.task import Task

EMPTY_FIELD = re.compile(r"\n?(Things to avoid|Emphasis & Caution): -[ \t]*$", re.MULTILINE)


def read_natural_instructions(path: Path) -> Task:
    text = read_text(path)
    content = parse_json(text, path) if text.strip() else None
    if not isinstance(content, dict) or not isinstance(content.get("Instances"), list):
        raise InputError(
            f"{path} has no list of 'Instances', so it is no Natural-Instructions file. "
            "Save plain records as JSON Lines (.jsonl) or CSV."
        )
    definition = "\n".join(_texts(content.get("Definition"), f"{path}: 'Definition'"))
    rows = [_row(instance, f"{path}: instance {n}") for n, instance in enumerate(content["Instances"], 1)]
    return Task.from_rows(path.stem, rows, EMPTY_FIELD.sub("", definition).strip() or None)


def _row(instance: Json, where: str) -> tuple[str, str]:
    if not isinstance(instance, dict) or not {"input", "output"} <= instance.keys():
        raise InputError(f"{where} lacks 'input' or 'output'. Give it both.")
    labels = {text.strip().removesuffix(".") for text in _texts(instance["output"], where)}
    if len(labels) > 1:
        raise InputError(f"{where} has several right outputs. Give a task with one label an input.")
    return as_text(instance["input"], where), next(iter(labels), "")


def _texts(value: Json, where: str) -> list[str]:
    return [as_text(item, where) for item in (value if isinstance(value, list) else [value])]
