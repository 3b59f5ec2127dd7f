"""CSV, TSV and JSON Lines files as named columns of text."""

import csv
import io
import itertools
from collections import Counter
from pathlib import Path

from optikit.core.errors import InputError
from optikit.core.storage import Json
from optikit.tasks.files import MAX_BYTES, parse_json, read_text

Columns = dict[str, list[Json]]
Row = tuple[int, list[str]]
"""The line on which it ends, and its cells."""

DELIMITERS = ",;\t|"
SAMPLE_ROWS = 200


def read_json_lines(path: Path) -> Columns:
    records = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            record = parse_json(line, path, number)
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {number}, is no JSON object. Put one record on each line.")
            records.append(record)
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def read_delimited(path: Path, header: bool) -> Columns:
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # A document can outgrow the default.
    rows = _rows(text, _delimiter(text, path), path)
    if not rows:
        return {}
    # A title above the table fills one cell, and a header fills more.
    start = next((i for i, (_, cells) in enumerate(rows) if _filled(cells) > 1), 0)
    first = rows[start][1]
    names = [(cell.strip() if header else "") or str(number) for number, cell in enumerate(first, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one, or pass --no-header.")
    body = rows[start + 1 :] if header else rows
    for line, cells in body:
        if _filled(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}, has {len(cells)} cells where line {rows[start][0]} has {len(names)}. "
                "Put quotes around a cell that holds the separator."
            )
    if header:
        body = [(line, cells) for line, cells in body if cells != first]  # Joined files repeat their header.
    return {name: [cells[i] if i < len(cells) else "" for _, cells in body] for i, name in enumerate(names)}


def _delimiter(text: str, path: Path) -> str:
    """The one that cuts the most rows into the same number of cells, and the first on a tie."""

    def agreeing(delimiter: str) -> int:
        quote = None if delimiter == "\t" else '"'  # A stray quote must not hide a TSV file's rows.
        reader = csv.reader(io.StringIO(sample), delimiter=delimiter, quotechar=quote, skipinitialspace=True)
        widths = Counter(len(cells) for cells in itertools.islice(reader, SAMPLE_ROWS) if len(cells) > 1)
        return max(widths.values(), default=0)

    sample = text[:1_000_000]
    return "\t" if path.suffix.lower() == ".tsv" and "\t" in sample else max(DELIMITERS, key=agreeing)


def _rows(text: str, delimiter: str, path: Path) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        for cells in reader:
            if _filled(cells):
                rows.append((reader.line_num, cells))
        if delimiter != "\t" or not any(_swallows_rows(cells) for _, cells in rows):
            return rows
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(
                f"{path}, after line {rows[-1][0] if rows else 0}, is not valid CSV ({error}). "
                'Put quotes around the cell, and write a quote inside it as "".'
            ) from error
    # Many TSV files know no quoting. Read with it, a stray quote would swallow the rows after it.
    lines = enumerate((line.split("\t") for line in text.split("\n")), 1)
    return [(number, cells) for number, cells in lines if _filled(cells)]


def _swallows_rows(cells: list[str]) -> bool:
    """Whether a quoted cell of a TSV file runs over lines that mostly look like rows."""
    if not any("\n" in cell and "\t" in cell for cell in cells):
        return False
    # A tab that indents a line is no sign of a row, and a real row may lack its label.
    lines = [line.lstrip() for line in "\t".join(cells).split("\n") if line.strip()]
    return sum("\t" in line for line in lines) >= 0.75 * len(lines)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
