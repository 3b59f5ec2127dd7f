"""From a name or a path to a task."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from optikit.core.errors import InputError
from optikit.tasks.catalogue import find_task_file
from optikit.tasks.columns import labelled_rows
from optikit.tasks.files import read_text
from optikit.tasks.natural_instructions import read_natural_instructions
from optikit.tasks.tables import read_delimited, read_json_lines
from optikit.tasks.task import Task

EXAMPLE = Path(__file__).parent / "example"
JSON_LINES = (".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv", ".txt")


def load_task(
    source: str | PathLike[str] | None = None,
    *,
    instruction: str | None = None,
    input_column: str | Sequence[str] = (),
    label_column: str | None = None,
    header: bool = True,
    data_dir: str | PathLike[str] | None = None,
) -> Task:
    """Read a Natural-Instructions, CSV, TSV or JSON Lines file, or a catalogued task such as `task109`.

    With no source it is the bundled example. `instruction` overrides the file's own.
    """
    if instruction is not None and not instruction.strip():
        raise InputError("The instruction is empty. Say in a sentence or two what the model should do.")
    if source is None:
        source = EXAMPLE / "support_messages.csv"
        instruction = instruction or read_text(EXAMPLE / "instruction.txt")
    path = find_task_file(str(source), Path(data_dir) if data_dir else None)
    suffix = path.suffix.lower()
    if suffix == ".json":
        task = read_natural_instructions(path)
    elif suffix in JSON_LINES + DELIMITED:
        columns = read_json_lines(path) if suffix in JSON_LINES else read_delimited(path, header)
        inputs = [input_column] if isinstance(input_column, str) else input_column
        rows = labelled_rows(path, columns, inputs, label_column, header and suffix in DELIMITED)
        task = Task.from_rows(path.stem, rows)
    else:
        raise InputError(f"{path} is not a kind of file that optikit reads. Save it as .csv, .tsv or .jsonl.")
    return replace(task, instruction=instruction.strip()) if instruction else task
