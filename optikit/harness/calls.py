"""The calls that Python users make. `settings` are the fields of `Settings`."""

from collections.abc import Callable, Sequence
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.registry import MethodSource
from optikit.harness.cell import Monitor
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.harness.study import Study
from optikit.harness.suites import expand_suites
from optikit.tasks.function import FunctionTask, installed_function
from optikit.tasks.load import load_task
from optikit.tasks.task import Task

TaskSource = Task | FunctionTask | str | PathLike[str] | None


# For one run, and for a comparison.
PROMPT_DEFAULTS = ["grips"], ["no-search", "grips"]
FUNCTION_DEFAULTS = ["optuna"], ["random", "local", "optuna", "nevergrad"]


def optimize(
    task: TaskSource = None,
    method: MethodSource | None = None,
    *,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> Result:
    """Search for a better prompt, and test it on examples that the search never saw.

    The same call with the same `out` resumes. With no task, the bundled example runs.
    """
    return plan(task, method, [seed], alone=True, **settings).run(
        None if out is None else Path(out), monitor
    )[0]


def evaluate(task: TaskSource = None, **options: Any) -> Result:
    """Measure the task's own prompt, with no search. It takes the options of `optimize`."""
    return optimize(task, "no-search", **options)


def compare(
    tasks: TaskSource | Sequence[TaskSource] = None,
    methods: MethodSource | Sequence[MethodSource] | None = None,
    *,
    seeds: int | Sequence[int] = 1,
    out: str | PathLike[str] | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> list[Result]:
    """Run every method on every task or suite with every seed, under one budget a run.

    With the same `out`, only the runs that are new or unfinished are made.
    """
    return plan(tasks, methods, seeds, **settings).run(None if out is None else Path(out), monitor)


def plan(
    tasks: TaskSource | Sequence[TaskSource],
    methods: MethodSource | Sequence[MethodSource] | None,
    seeds: int | Sequence[int],
    read: Callable[[str | None], Task] = load_task,
    alone: bool = False,
    **settings: Any,
) -> Study:
    """The study behind every call and command, not yet run. `read` loads each task that is named.

    A study that is `alone` has one task and one method, and shares its folder with no other.
    """
    listed = tasks if isinstance(tasks, Sequence) and not isinstance(tasks, str) else [tasks]
    sources: list[Any] = []
    # Names are expanded together, so that a task in two suites runs once.
    for named, group in groupby(listed, lambda task: isinstance(task, str | PathLike)):
        some = list(group)
        sources += expand_suites(list(map(str, some))) if named and not alone else some
    loaded = [
        source if isinstance(source, Task | FunctionTask) else installed_function(source) or read(source)
        for source in sources
    ]
    if methods is None:
        numeric = any(isinstance(task, FunctionTask) for task in loaded)
        methods = (FUNCTION_DEFAULTS if numeric else PROMPT_DEFAULTS)[not alone]
    return Study(
        loaded,
        methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods],
        range(seeds) if isinstance(seeds, int) else seeds,
        Settings(**settings),
        alone,
    )
