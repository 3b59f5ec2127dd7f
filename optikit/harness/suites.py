"""Suites: lists of tasks in TOML files.

A package adds a suite by naming its file's `Path` in the entry-point group `optikit.suites`.
"""

import os
import tomllib
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path

from optikit.core.errors import InputError, choices
from optikit.tasks.catalogue import task_number
from optikit.tasks.files import read_text

GROUP = "optikit.suites"
KEYS = ("description", "tasks")


def expand_suites(names: Sequence[str]) -> list[str]:
    """Replace each installed suite's name, or path to a .toml file, by its tasks, and drop repeats."""
    installed = entry_points(group=GROUP)
    tasks: list[str] = []
    for name in names:
        if name in installed.names:
            tasks += _read_tasks(installed[name].load())
        elif name.lower().endswith(".toml"):
            tasks += _read_tasks(Path(name))
        else:
            tasks.append(name)
    return _without_repeats(tasks)


def _read_tasks(file: Path) -> list[str]:
    try:
        suite = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}. Correct it there.") from error
    for key in suite:
        if key not in KEYS:
            raise InputError(f"{file} has an unknown key {key!r}. {choices(key, KEYS)}")
    tasks = suite.get("tasks")
    if not (isinstance(tasks, list) and tasks and all(isinstance(task, str) and task for task in tasks)):
        raise InputError(
            f'{file} needs a list of quoted names or paths, as in tasks = ["task109", "my.csv"].'
        )
    # A task's name has no suffix, and the file of a task always has one.
    return [str(file.parent / task) if Path(task).suffix else task for task in tasks]


def _without_repeats(tasks: list[str]) -> list[str]:
    """Keep the first spelling of each: `109` repeats `task109`, and `./a.csv` repeats `a.csv`."""
    first: dict[int | str, str] = {}
    for task in tasks:
        first.setdefault(task_number(task) or os.path.realpath(task), task)
    return list(first.values())
