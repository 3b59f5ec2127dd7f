"""Records: from JSON, JSON Lines, or Python's lists, data frames and datasets."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError, choices
from optikit.core.storage import Json
from optikit.tasks.files import parse_json, read_text
from optikit.tasks.readers.table import Layout, Table, require_size

IN_PYTHON = "The table"


def read_json_lines(path: Path, layout: Layout) -> Table:
    lines = read_text(path, layout.encoding or "utf-8").rstrip().split("\n")
    require_size(path, len(lines))
    records = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            records.append(parse_json(line, path, number))
            if not isinstance(records[-1], dict):
                raise InputError(f"{path}, line {number}, is no JSON object. Put one record on each line.")
    return _from_records(str(path), records)


def read_json(path: Path, content: Json, layout: Layout) -> Table:
    """The records stand at the top, or under a key. Keys inside keys are joined by dots."""
    lists = dict(_lists_of_records(content)) if isinstance(content, dict) else {}
    if layout.records_key and lists:
        if layout.records_key not in lists:
            raise InputError(
                f"{path} has no records under {layout.records_key!r}. {choices(layout.records_key, lists)}"
            )
        content = lists[layout.records_key]
    elif len(lists) > 1:
        raise InputError(
            f"{path} has several lists. Name one with --records-key. Choose from: {', '.join(lists)}."
        )
    elif lists:
        [content] = lists.values()
    if not (isinstance(content, list) and all(isinstance(record, dict) for record in content)):
        raise InputError(f'{path} holds no list of records. Write it as [{{"text": "…", "label": "…"}}, …].')
    return _from_records(str(path), content)


def from_python(source: Any) -> Table:
    if hasattr(source, "features") and hasattr(source, "to_dict"):
        require_size(IN_PYTHON, len(source))
        words = {key: getattr(kind, "names", ()) for key, kind in source.features.items()}
        columns = {
            key: [None if words[key] and x == -1 else x for x in cells]
            for key, cells in source.to_dict().items()
        }
        class_names = {key: {str(n): word for n, word in enumerate(names)} for key, names in words.items()}
        return Table(IN_PYTHON, columns, class_names=class_names)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        require_size(IN_PYTHON, len(source))
        if not source.columns.is_unique:
            raise InputError("The data frame has two columns of one name. Rename one.")
        cells = source.astype(object).where(source.notna(), None)
        return Table(IN_PYTHON, {str(key): cells[key].tolist() for key in cells})
    if isinstance(source, Mapping):
        if (
            all(type(cells) in (list, tuple) for cells in source.values())
            and len({*map(len, source.values())}) == 1
        ):
            return Table(IN_PYTHON, {str(key): list(cells) for key, cells in source.items()})
        raise InputError(
            f"The keys {', '.join(map(str, source))} are no columns of one length. Of splits, give one."
        )
    if not isinstance(source, Iterable):
        raise InputError(
            f"{source!r:.60} is no table. Give a file, a list of records, a data frame or a dataset."
        )
    return _from_records(IN_PYTHON, list(map(_as_record, source)))


def _as_record(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    if isinstance(row, str):
        return {"input": row}
    if isinstance(row, Sequence) and len(row) == 2:
        return {"input": row[0], "label": row[1]}
    raise InputError(f"{row!r:.60} is no row. Give a dictionary, or a pair of an input and a label.")


def _lists_of_records(content: dict[str, Json], above: str = "") -> Iterable[tuple[str, list[Json]]]:
    for key, value in content.items():
        if isinstance(value, dict) and above.count(".") < 5:
            yield from _lists_of_records(value, f"{above}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield above + key, value


def _from_records(name: str, records: Sequence[Mapping[str, Any]]) -> Table:
    keys = dict.fromkeys(key for record in records for key in record)
    require_size(name, len(records), len(keys))
    return Table(name, {str(key): [record.get(key) for record in records] for key in keys})
