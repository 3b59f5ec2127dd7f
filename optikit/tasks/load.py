"""From a name, a file or a table in Python to a task, or to plain records."""

from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError
from optikit.tasks.building import build_task, named_inputs
from optikit.tasks.catalogue import find_task_file
from optikit.tasks.cells import read_cells
from optikit.tasks.files import native, read_text
from optikit.tasks.options import AnswerForm, DataOptions, FileOptions
from optikit.tasks.readers import Layout, read_table
from optikit.tasks.task import Task

EXAMPLE = Path(__file__).parent / "example"


def read_task(
    source: Any, options: DataOptions, system: str | None = None, answers: AnswerForm = "text"
) -> Task:
    """Read a file, a catalogued name or a table in Python. A source of `None` is the bundled example.

    Args:
        system: The model's system message, which the option `search_system` searches.
        answers: What the metric wants of the right answers.
    """
    if options.instruction is not None and not options.instruction.strip():
        raise InputError("The instruction is empty. Say in a sentence or two what the model should do.")
    wanted = *named_inputs(options), *filter(None, [options.label_column])
    default = read_text(EXAMPLE / "instruction.txt") if source is None else None
    source = EXAMPLE / "support_messages.csv" if source is None else source
    if isinstance(source, str | PathLike):
        source = find_task_file(str(source), Path(options.data_dir) if options.data_dir else None)
    name = options.name or (source.stem if isinstance(source, Path) else "table")
    layout = Layout(**options.given(FileOptions), wanted=wanted)
    tables = [read_table(x, layout) for x in (source, options.test_file) if x is not None]
    return build_task(name, tables, options, system, answers, default)


def read_rows(source: Any, options: FileOptions) -> list[dict[str, Any]]:
    """Read a file or a table in Python as plain records, with every column and no cleaning."""
    table = read_table(source, Layout(**options.given(FileOptions), wanted=tuple(options.input_column)))
    return read_cells(table, "the rows", table.rows(), native)
