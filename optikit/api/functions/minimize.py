"""`minimize` and `maximize`: a study of one run on a plain function."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from optikit.api.arguments import FunctionOptions, MinimizeArguments
from optikit.api.functions.known import known_pairs
from optikit.api.optimize import optimize
from optikit.core.disk.storage import Damaged
from optikit.core.errors import InputError
from optikit.core.registry import is_installed_as
from optikit.core.run import Monitor, Progress
from optikit.core.runtime.signatures import takes
from optikit.functions.task import DEFAULT_METHOD, Direction, FunctionTask
from optikit.results.folder import read_index
from optikit.results.result import Result


@takes(MinimizeArguments)
def minimize(arguments: MinimizeArguments) -> Result:
    """Find the point of a space at which a function is lowest.

    A run that fails raises `RunFailed`.

    Returns:
        A result whose `best` is a point that was evaluated, and whose `value` is the function's value there.

    Example:
        space = optikit.Params(x=optikit.Float(-5, 5), n=optikit.Int(1, 9))
        result = optikit.minimize(lambda p: (p["x"] - 1) ** 2 + p["n"], space, budget=50)
        print(result.best, result.value)
    """
    return _search(arguments, "minimize")


@takes(MinimizeArguments)
def maximize(arguments: MinimizeArguments) -> Result:
    """Find the point of a space at which a function is highest.

    A run that fails raises `RunFailed`.

    Returns:
        A result whose `best` is a point that was evaluated, and whose `value` is the function's value there.

    Example:
        result = optikit.maximize(lambda x: x * (1 - x), optikit.Float(0, 1), budget=30)
    """
    return _search(arguments, "maximize")


def _search(call: MinimizeArguments, direction: Direction) -> Result:
    options = call.given(FunctionOptions)
    task = FunctionTask("function", call.function, call.space, direction=direction, **options)
    task = replace(task, known=known_pairs(call.known, task.space, direction))
    with _with_workers(task, call) as task, _bar(call.progress) as monitor:
        return optimize(
            task,
            _default_method(call.out) if call.method is None else call.method,
            seed=call.seed,
            out=call.out,
            fresh=call.fresh,
            monitor=monitor,
            budget=call.budget,
            max_seconds=call.max_seconds,
        )


def _default_method(out: str | PathLike[str] | None) -> str:
    """A folder keeps its run's method, so that it still resumes after the default has changed."""
    try:
        held = {} if out is None else read_index(Path(out)).methods
    except Damaged:
        held = {}
    if not held:
        return DEFAULT_METHOD
    if any(is_installed_as(DEFAULT_METHOD, folder) for folder in held):  # A comparison's can hold several.
        return DEFAULT_METHOD
    (folder, entry), *others = held.items()
    if not others and is_installed_as(entry.spec, folder):
        return entry.spec
    specs = " and ".join(entry.spec for entry in held.values())
    raise InputError(
        f"{out} holds runs of {specs}. Pass the method that you want to resume, or choose another out."
    )


@contextmanager
def _with_workers(task: FunctionTask, call: MinimizeArguments) -> Iterator[FunctionTask]:
    if call.cluster is None and call.timeout is None and call.workers in (None, 1):
        yield task
        return
    from optikit.study.workers.calls import CallWorkers

    count = call.workers or (1 if call.cluster is None else 0)
    with closing(CallWorkers(task.caller(), count, call.timeout, call.cluster)) as workers:
        yield task.delegated(workers)


@contextmanager
def _bar(wanted: bool) -> Iterator[Monitor | None]:
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if not (wanted and (console.is_terminal or console.is_jupyter)):
        yield None
        return
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "{task.description}", bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        line = bar.add_task("", total=None)

        def show(_: str, now: Progress) -> None:
            best = "" if now.score is None else f"best {now.score:.6g}"
            bar.update(line, completed=now.spent.queries, total=now.budget.queries, description=best)

        yield show
