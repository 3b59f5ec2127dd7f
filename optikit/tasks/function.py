"""A plain function as a task.

A package adds one by naming a `FunctionTask` in the entry-point group `optikit.functions`.
"""

import json
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from importlib.metadata import entry_points
from typing import Any, Literal, get_args

import numpy as np

from optikit.core.errors import InputError, choices
from optikit.core.space import Space

GROUP = "optikit.functions"

Direction = Literal["minimize", "maximize"]
OnError = Literal["stop", "continue"]


@dataclass(frozen=True)
class FunctionTask:
    """A function and its space, for `compare`."""

    name: str
    function: Callable[..., Any]
    """From a point to a number."""
    space: Space
    _: KW_ONLY
    direction: Direction = "minimize"
    start: Any = None
    """A point, or a list of them, to try before any other."""
    noisy: bool = False
    """A point then counts as the mean of `repeats` calls. A function that takes `seed` gets one a call."""
    repeats: int = 5
    test_repeats: int = 20
    """Calls with fresh seeds that measure a noisy result. Like test examples, they cost no queries."""
    on_error: OnError = "stop"
    """What follows a call that raises or returns NaN. Either way it is charged, and it never wins."""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                f"{self.function!r:.60} is no function. Give the function first, then the space."
            )
        if not isinstance(self.space, Space):
            raise InputError(f"{self.space!r:.60} is no space. Give one such as Params(x=Float(0, 1)).")
        for option, known in ("direction", get_args(Direction)), ("on_error", get_args(OnError)):
            if (given := getattr(self, option)) not in known:
                raise InputError(f"There is no {option} {given!r}. {choices(str(given), known)}")
        if self.repeats < 1 or self.test_repeats < 0:
            raise InputError("repeats runs from 1 up, and test_repeats from 0. Give numbers in those ranges.")
        for point in (*self.starts, self.space.sample(np.random.default_rng(0))):
            try:
                json.dumps(self.space.to_json(point))
            except TypeError as error:
                kind = type(self.space).__name__
                raise InputError(
                    f"A point of {kind} is no JSON ({error}). Write to_json and from_json."
                ) from None

    @cached_property
    def starts(self) -> tuple[Any, ...]:
        """A list is one point if the space takes it as one, as `Subset` does."""
        if self.start is None:
            return ()
        try:
            return (self._inside(self.start),)
        except InputError:
            if not isinstance(self.start, list):
                raise
        return tuple(map(self._inside, self.start))

    def _inside(self, point: Any) -> Any:
        try:
            return self.space.validate(point)
        except InputError as error:
            raise InputError(f"The start is outside the space: {error}. Change one of them.") from None


def installed_function(name: object) -> FunctionTask | None:
    installed = entry_points(group=GROUP)
    return installed[str(name)].load() if name in installed.names else None
