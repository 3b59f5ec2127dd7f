"""Which columns of a table are the input and the label."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from optikit.core.errors import InputError, choices
from optikit.tasks.files import as_text
from optikit.tasks.tables import Columns

INPUT_NAMES = ("input", "text", "message", "sentence")
LABEL_NAMES = ("label", "output", "category", "class")


def labelled_rows(
    path: Path,
    columns: Columns,
    input_columns: Sequence[str],
    label_column: str | None,
    first_row_names: bool = False,
) -> list[tuple[str, str]]:
    """Several input columns are shown to the model as `name: value` lines.

    `first_row_names` says that the names were taken from a first row, which may really be data.
    """
    columns = {name: cells for name, cells in columns.items() if any(cells) or not name.isdigit()}
    if len(columns) < 2 or not any(columns.values()):
        raise InputError(f"{path} has no rows of two or more columns. It needs an input and a label on each.")
    inputs = [_find(path, columns, name) for name in input_columns]
    label = _find(path, columns, label_column) if label_column else _guess_label(path, columns, inputs)
    inputs = inputs or [_guess_input(path, columns, label)]
    if label in inputs:
        raise InputError(f"The column {label!r} is both the input and the label. Name two different ones.")
    texts = {
        name: [as_text(cell, f"{path}: record {n} of {name!r}") for n, cell in enumerate(columns[name], 1)]
        for name in [*inputs, label]
    }
    for role, names in (("label", [label]), ("input", inputs)):
        if not any(cell.strip() for name in names for cell in texts[name]):
            raise InputError(
                f"{path} has nothing in its column {names[0]!r}. "
                f"Fill it, or name another with --{role}-column."
            )
    labels = texts.pop(label)
    may_be_data = first_row_names and not any(_plain(name) in INPUT_NAMES for name in inputs)
    if may_be_data and label in map(str.strip, labels):
        raise InputError(
            f"{path} starts with a row labelled {label!r}. "
            "Pass --no-header, or if that row is a header, rename the column."
        )
    if len(texts) == 1:
        return list(zip(texts[inputs[0]], labels, strict=True))
    joined = (
        "\n".join(f"{name}: {cell.strip()}" for name, cell in zip(texts, cells, strict=True) if cell.strip())
        for cells in zip(*texts.values(), strict=True)
    )
    return list(zip(joined, labels, strict=True))


def _find(path: Path, columns: Columns, wanted: str) -> str:
    alike = [name for name in columns if _plain(name) == _plain(wanted)]
    if wanted not in columns and len(alike) != 1:
        raise InputError(f"{path} has no column {wanted!r}. {choices(wanted, _shown(columns))}")
    return wanted if wanted in columns else alike[0]


def _guess_label(path: Path, columns: Columns, inputs: list[str]) -> str:
    others = [name for name in columns if name not in inputs]
    if len(columns) == len(others) == 2:
        others = [name for name in others if _plain(name) not in INPUT_NAMES] or others
    if len(columns) == len(others) == 2:
        fewer, more = sorted(others, key=lambda name: len(set(map(str, columns[name]))))
        if len(set(map(str, columns[fewer]))) < len(set(map(str, columns[more]))):
            return fewer
    return _obvious(path, others, LABEL_NAMES, "label")


def _guess_input(path: Path, columns: Columns, label: str) -> str:
    return _obvious(path, [name for name in columns if name != label], INPUT_NAMES, "input")


def _obvious(path: Path, names: list[str], usual: Sequence[str], role: str) -> str:
    found = names if len(names) == 1 else [name for name in names if _plain(name) in usual]
    if len(found) != 1:
        listed = ", ".join(_shown(names))
        raise InputError(f"Name the {role} column of {path} with --{role}-column. Choose from: {listed}.")
    return found[0]


def _shown(names: Columns | list[str]) -> list[str]:
    return [" ".join(name.split())[:40] for name in names][:50]


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
