"""A plain function as a task.

A package adds one by naming a `FunctionTask` in the entry-point group `optikit.functions`. For a family of
them it names a function instead, which is given each task name that starts with the entry's name and a dash.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from optikit.core.disk.storage import Json
from optikit.core.errors import InputError, choices
from optikit.core.journal import Record
from optikit.core.space import Space
from optikit.core.user_code.plugins import entry_points
from optikit.functions.calls import Caller, Workers
from optikit.functions.known import Pair, known_outputs

GROUP = "optikit.functions"
DEFAULT_METHOD = "auto"

Direction = Literal["minimize", "maximize"]
OnError = Literal["stop", "continue"]


@dataclass(frozen=True)
class FunctionTask:
    """A function to optimize and the space to search. Pass it to `compare` to try several methods on it.

    Example:
        task = optikit.FunctionTask("bowl", lambda x: x**2, optikit.Float(-5, 5), start=3.0)
        results = optikit.compare(task, ["random", "local"], budget=20, seeds=2)
    """

    name: str
    """The name shown in reports and used for the task's folder of results."""
    function: Callable[..., Any]
    """The function to optimize. It takes a point of `space` and returns a number, a tuple with a number for
    each objective, or a `Score` with constraints."""
    space: Space
    """The points that the function may be called with."""
    _: KW_ONLY
    direction: Direction = "minimize"
    """Whether to look for the lowest value or the highest."""
    start: Any = None
    """A point, or a list of them, to try before any other."""
    known: Sequence[Pair] = ()
    """Pairs of a point and its value, which every method begins with at no cost."""
    noisy: bool = False
    """Whether calls at one point give different values. If so, a point's value is the mean of `repeats`
    calls, and a function with a `seed` parameter gets a seed for each call."""
    repeats: int = 5
    """The number of calls that score one point of a noisy function."""
    test_repeats: int = 20
    """The number of calls, with fresh seeds, that measure a noisy result. They cost no queries."""
    on_error: OnError = "stop"
    """Whether the run stops or continues after a call raises or returns NaN. Either way the call counts
    against the budget, and its point never wins."""
    optimum: float | None = None
    """The function's best value, if it is known. The plot `targets` shows how near each method gets to it."""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                f"{self.function!r:.60} is not a function. Give the function first, then the space."
            )
        if not isinstance(self.space, Space):
            raise InputError(f"{self.space!r:.60} is not a space. Give one such as Params(x=Float(0, 1)).")
        for option, known in ("direction", get_args(Direction)), ("on_error", get_args(OnError)):
            if (given := getattr(self, option)) not in known:
                raise InputError(f"There is no {option} {given!r}. {choices(str(given), known)}")
        if self.repeats < 1 or self.test_repeats < 0:
            raise InputError("repeats must be at least 1, and test_repeats at least 0.")
        for point in (
            *self.starts,
            *(point for point, _ in self.known_outputs[:1]),
            self.space.sample(np.random.default_rng(0)),
        ):
            try:
                json.dumps(self.space.to_json(point))
            except TypeError as error:
                kind = type(self.space).__name__
                raise InputError(
                    f"A point of {kind} is not JSON ({error}). Give the space to_json and from_json methods."
                ) from None

    @property
    def sign(self) -> int:
        """The factor that turns a value into a score, for which higher is better."""
        return 1 if self.direction == "maximize" else -1

    def caller(self) -> Caller:
        """Return the object through which optikit calls the function and catches its errors."""
        return Caller(self.function, self.space, self.sign, self.noisy)

    def delegated(
        self, workers: Workers, paid: Sequence[Record] = (), told: Sequence[tuple[Any, Json]] = ()
    ) -> "DelegatedTask":
        """Return the same task, with its calls made by workers."""
        return DelegatedTask(
            **{x.name: getattr(self, x.name) for x in fields(self)}, workers=workers, paid=paid, told=told
        )

    @cached_property
    def starts(self) -> tuple[Any, ...]:
        """`start` as a tuple of valid points.

        A list is one point if the space accepts it, as `Subset` does.
        """
        if self.start is None:
            return ()
        try:
            return (self._validated(self.start),)
        except InputError:
            if not isinstance(self.start, list):
                raise
        return tuple(map(self._validated, self.start))

    @cached_property
    def known_outputs(self) -> tuple[tuple[Any, Json], ...]:
        """`known` as valid points with their outputs."""
        return known_outputs(self.known, self.space, self.sign)

    def _validated(self, point: Any) -> Any:
        try:
            return self.space.validate(point)
        except InputError as error:
            raise InputError(f"The start is outside the space: {error}. Change one of them.") from None


@dataclass(frozen=True, kw_only=True)
class DelegatedTask(FunctionTask):
    """A function whose calls are made by workers."""

    workers: Workers
    paid: Sequence[Record] = ()
    """The calls that they have made already, as a journal records them."""
    told: Sequence[tuple[Any, Json]] = ()
    """Known outputs that are kept with those calls. More may come, so they do not identify the task."""


def installed_function(name: str) -> FunctionTask | None:
    installed = entry_points(group=GROUP)
    if name in installed.names and isinstance(task := installed[name].load(), FunctionTask):
        return task
    family = name.partition("-")[0]
    if family in installed.names and not Path(name).suffix and callable(make := installed[family].load()):
        return make(name)
    return None
