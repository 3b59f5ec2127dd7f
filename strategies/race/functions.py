"""The race on a noisy function. Every heat is as large as the budget allows."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from optikit.core.budget import StopReason
from optikit.core.run import Run

from .halving import affordable, lead, slice_sizes, winner


class FunctionRace:
    def __init__(self, run: Run, evidence: float) -> None:
        self._run, self._evidence, self._given = run, evidence, iter(run.starts[1:])

    def search(self, candidates: int) -> StopReason:
        run = self._run
        champion, repeats = run.start, run.problem.examples
        self._recommend(champion)
        sizes = slice_sizes(len(repeats), 1)
        while count := affordable(run.remaining, sizes, candidates):
            rivals = list(itertools.islice(self._rivals(champion), count))
            best = winner(rivals, self._merits, repeats, sizes)
            if lead(self._merits(best, repeats), self._merits(champion, repeats)) > self._evidence:
                champion = best
                self._recommend(champion)
        return StopReason.BUDGET

    def _rivals(self, champion: Any) -> Iterator[Any]:
        """Yield the user's other starts, and then three neighbours for each random point."""
        yield from self._given
        space, rng = self._run.space, self._run.rng
        for turn in itertools.count():
            near = None
            with suppress(NotImplementedError):
                near = space.neighbour(champion, rng) if turn % 4 else None
            yield space.sample(rng) if near is None else near

    def _merits(self, point: Any, repeats: Sequence[Any]) -> np.ndarray:
        run, candidate = self._run, self._run.space.decode(point)
        pairs = zip(repeats, run.evaluate([candidate], repeats)[0], strict=True)
        return np.array([run.problem.score(candidate, [repeat], [output]) for repeat, output in pairs])

    def _recommend(self, point: Any) -> None:
        if np.isfinite(score := self._run.score(point)):
            self._run.recommend(self._run.space.decode(point), score)
