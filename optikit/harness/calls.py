"""The calls that Python users make. `settings` are the fields of `Settings`."""

from collections.abc import Callable, Sequence
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.method import Method
from optikit.harness.cell import Monitor
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.harness.study import Study
from optikit.harness.suites import expand_suites
from optikit.tasks.load import load_task
from optikit.tasks.task import Task

TaskSource = Task | str | PathLike[str] | None

DEFAULT_METHOD = "grips"
DEFAULT_COMPARISON = ("no-search", "grips")


def optimize(
    task: TaskSource = None,
    method: str | Method = DEFAULT_METHOD,
    *,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> Result:
    """Search for a better prompt, and test it on examples that the search never saw.

    The same call with the same `out` resumes. With no task, the bundled example runs.
    """
    study = plan(as_task(task), method, [seed], **settings)
    return study.run(None if out is None else Path(out), monitor, alone=True)[0]


def evaluate(task: TaskSource = None, **options: Any) -> Result:
    """Measure the task's own prompt, with no search. It takes the options of `optimize`."""
    return optimize(task, "no-search", **options)


def compare(
    tasks: TaskSource | Sequence[TaskSource] = None,
    methods: str | Method | Sequence[str | Method] = DEFAULT_COMPARISON,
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
    methods: str | Method | Sequence[str | Method],
    seeds: int | Sequence[int],
    read: Callable[[str | None], Task] = load_task,
    **settings: Any,
) -> Study:
    """The study behind every call and command, not yet run. `read` loads each task that is named."""
    listed = tasks if isinstance(tasks, Sequence) and not isinstance(tasks, str) else [tasks]
    sources: list[Any] = []
    # Names are expanded together, so that a task in two suites runs once.
    for named, group in groupby(listed, lambda task: isinstance(task, str | PathLike)):
        some = list(group)
        sources += expand_suites(list(map(str, some))) if named else some
    return Study(
        [source if isinstance(source, Task) else read(source) for source in sources],
        [methods] if isinstance(methods, str | Method) else methods,
        range(seeds) if isinstance(seeds, int) else seeds,
        Settings(**settings),
    )


def as_task(source: TaskSource) -> Task:
    return source if isinstance(source, Task) else load_task(source)
