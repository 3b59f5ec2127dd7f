"""A user's rows with their answers, written back as a file."""

import csv
import io
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from optikit.core.disk.storage import write_whole
from optikit.core.errors import InputError
from optikit.data.readers.values import native
from optikit.report.text import as_inert

log = logging.getLogger(__name__)

Columns = dict[str, list[Any]]
Writer = Callable[[Columns], bytes]
XLSX_CELL, XLSX_ROWS = 32_767, 1_048_575


def as_columns(rows: list[Any]) -> Columns:
    """Return a program's rows as a table. One that is no object goes in the column `row`."""
    records = [row if isinstance(row, dict) else {"row": row} for row in rows]
    return {key: [x.get(key) for x in records] for key in dict.fromkeys(key for x in records for key in x)}


def with_predictions(columns: Columns, words: list[Any], stored: dict[str, str]) -> Columns:
    """`prediction` is spelled as the file spelled its labels. No column of the user's is replaced."""
    names = itertools.chain(["prediction"], (f"prediction_{n}" for n in itertools.count(2)))
    name = next(name for name in names if name not in columns and f"{name}_word" not in columns)
    labels = [stored.get(word, word) for word in words] if stored else words
    return {**columns, name: labels, **({f"{name}_word": words} if stored else {})}


def with_probabilities(columns: Columns, rows: list[dict[str, Any]], labels: list[str]) -> Columns:
    """Add `confidence`, and a column for each label. They all get a number if the user has such a column."""
    added = {"confidence": [row["confidence"] for row in rows]}
    added |= {f"probability_{label}": [row["probabilities"].get(label) for row in rows] for label in labels}
    endings = itertools.chain([""], (f"_{n}" for n in itertools.count(2)))
    ending = next(x for x in endings if not any(name + x in columns for name in added))
    return columns | {name + ending: cells for name, cells in added.items()}


def saver_for(
    out: str | PathLike[str] | BinaryIO | None, format: str, writers: Mapping[str, Writer]
) -> Callable[[Columns], object] | None:
    """Return a function that writes a table to `out`. A file's ending sets its format, and not `format`."""
    if out is None:
        return None
    if not isinstance(out, str | PathLike):
        encode = as_csv if format == "csv" else writers[f".{format}"]
        return lambda columns: _write_through(out, encode(columns))
    file = Path(out)
    if file.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file.")
    if (suffix := file.suffix.lower()) not in writers:
        raise InputError(f"{file} is not a kind of file that optikit writes. End it in {', '.join(writers)}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    return lambda columns: write_whole(file, writers[suffix](columns), private=False)


def _write_through(stream: BinaryIO, content: bytes) -> None:
    """A full disk or a closed pipe shows only on flushing, which must come before the answers are dropped."""
    stream.write(content)
    stream.flush()


def as_csv(columns: Columns, delimiter: str = ",") -> bytes:
    lines = [list(columns), *([_text(cell) for cell in row] for row in zip(*columns.values(), strict=True))]
    inert = [list(map(as_inert, line)) for line in lines]
    if changed := sum(ours != theirs for ours, theirs in zip(inert, lines, strict=True)):
        log.warning(
            "Rows in which a text got a ' before it, so that no spreadsheet runs it as a formula: %d.",
            changed,
        )
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(inert)
    return text.getvalue().encode(errors="replace")


def as_json(columns: Columns) -> bytes:
    return ("[\n" + ",\n".join(_records(columns)) + "\n]\n").encode()


def _as_json_lines(columns: Columns) -> bytes:
    return "".join(f"{record}\n" for record in _records(columns)).encode()


def _as_workbook(columns: Columns) -> bytes:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES

    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    rows = [list(columns), *([native(cell) for cell in row] for row in zip(*columns.values(), strict=True))]
    if len(rows) > XLSX_ROWS:
        raise InputError(
            f"The rows are too many for a workbook, which holds {XLSX_ROWS:,}. Write .csv or .parquet."
        )
    for number, row in enumerate(rows):
        if any(isinstance(x, str) and len(x) > XLSX_CELL for x in row):
            raise InputError(
                f"Row {number:,} is too long for a workbook, whose cells hold {XLSX_CELL:,} characters. "
                "Write .csv or .parquet."
            )
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if (
            isinstance(value, KNOWN_TYPES)
            and not isinstance(value, str | bytes)
            and not getattr(value, "tzinfo", None)
        ):
            return value
        made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda x: ascii(x[0])[1:-1], _text(value)))
        made.data_type = "s"  # Or a text that begins with = would be a formula.
        return made

    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(content)
    return content.getvalue()


def _as_parquet(columns: Columns) -> bytes:
    import pyarrow
    from pyarrow import parquet

    def column(cells: list[Any]) -> Any:
        try:
            return pyarrow.array(list(map(native, cells)))
        except (pyarrow.ArrowException, OverflowError):
            return pyarrow.array(
                [None if cell is None else _text(cell) for cell in cells]
            )  # Its kinds are mixed.

    content = io.BytesIO()
    parquet.write_table(pyarrow.table({name: column(cells) for name, cells in columns.items()}), content)
    return content.getvalue()


WRITERS: dict[str, Writer] = {
    # Excel takes a file without a byte-order mark for a legacy encoding.
    ".csv": lambda columns: "\ufeff".encode() + as_csv(columns),
    ".tsv": lambda columns: as_csv(columns, "\t"),
    ".json": as_json,
    ".jsonl": _as_json_lines,
    ".xlsx": _as_workbook,
    ".parquet": _as_parquet,
}


def _records(columns: Columns) -> Iterator[str]:
    for row in zip(*columns.values(), strict=True):
        yield json.dumps(native(dict(zip(columns, row, strict=True))), default=str)


def _text(cell: Any) -> str:
    if isinstance(cell, dict | list | bool):
        return json.dumps(native(cell), ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)
