"""A track supplies rivals and scores them, for a race in even heats. This one serves any space."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import numpy as np

from optikit.core.run import Run

Point = TypeVar("Point")


class Track(Protocol[Point]):
    start: Point
    least_slice: int
    levels_off: bool
    """Whether several heats without a gain mean that there is little more to find."""

    def rivals(self, champion: Point) -> Iterator[Point]: ...

    def examples(self, points: Sequence[Point]) -> Sequence[Any]:
        """Return the examples that all these points can be scored on, in the order of the slices."""

    def merits(self, point: Point, examples: Sequence[Any]) -> np.ndarray:
        """Evaluate the point. Return values whose mean is its score and whose spread is its uncertainty."""

    def tokens(self, point: Point) -> float:
        """Return the mean number of tokens in one query of this point."""

    def set_best(self, point: Point, examples: Sequence[Any]) -> None: ...


class SpaceTrack:
    least_slice, levels_off = 1, False

    def __init__(self, run: Run) -> None:
        self._run, self.start, self._given = run, run.start, iter(run.starts[1:])

    def rivals(self, champion: Any) -> Iterator[Any]:
        """Yield the user's other starts, and then three neighbours for each random point."""
        yield from self._given
        space, rng = self._run.space, self._run.rng
        for turn in itertools.count():
            near = None
            with suppress(NotImplementedError):
                near = space.neighbour(champion, rng) if turn % 4 else None
            yield space.sample(rng) if near is None else near

    def examples(self, points: Sequence[Any]) -> Sequence[Any]:
        return self._run.problem.examples

    def merits(self, point: Any, examples: Sequence[Any]) -> np.ndarray:
        run, candidate = self._run, self._run.space.decode(point)
        run.score(point, examples)  # So that the history has the point's parameters.
        pairs = zip(examples, run.evaluate([candidate], examples)[0], strict=True)
        return np.array([run.problem.score(candidate, [example], [output]) for example, output in pairs])

    def tokens(self, point: Any) -> float:
        return 0

    def set_best(self, point: Any, examples: Sequence[Any]) -> None:
        if np.isfinite(score := self._run.score(point, examples)):
            self._run.recommend(self._run.space.decode(point), score)
