"""A space's numbers as a point of the unit cube, which is what optimizers for real functions search."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.measurement import Measurement
from optikit.core.run import Run
from optikit.core.space import Space
from optikit.functions.problem import INFEASIBLE
from optikit.spaces.params import Params, as_parameter, spaces_in
from optikit.spaces.scalars import Number, Scalar

Position = NDArray[np.float64]

# A model of losses that are larger than this would overflow.
LARGEST_LOSS = 1e100


def only_numbers(space: Space) -> bool:
    """Whether all that can vary in a space is a `Float` or an `Int`."""
    parts = [part for part in spaces_in(space) if not isinstance(part, Params)]
    return all(isinstance(x, Number) or (isinstance(x, Scalar) and x.size == 1) for x in parts)


class Cube:
    """The numbers of the point `around`, each scaled to run from 0 to 1. Its choices stay as they are.

    A loss is a score with its sign turned, since the libraries minimize. Call `begin` first.
    """

    def __init__(self, run: Run, around: Any) -> None:
        self.run, self._space = run, as_parameter(run.space)
        self._flat, scalars = self._space.flatten(around), self._space.scalars()
        self.numbers = {
            name: scalar
            for name in self._flat
            if isinstance(scalar := scalars[name], Number) and scalar.size > 1
        }
        self.dimensions = len(self.numbers)
        self.known: dict[bytes, tuple[Position, float]] = {}
        """Each position whose calls succeeded and met the constraints, with its loss."""
        self.infeasible: dict[bytes, tuple[Position, float]] = {}
        """Each position that broke a constraint, with a number that grows with the violation."""
        self.requests = 0
        self._starts: dict[bytes, Any] = {}
        self._lowest, self._highest = math.inf, -math.inf

    @property
    def centre(self) -> Position:
        return np.full(self.dimensions, 0.5)

    @property
    def best(self) -> Position:
        return min((self.known or self.infeasible).values(), key=lambda pair: pair[1])[0]

    @property
    def points(self) -> list[Any]:
        """The points whose calls succeeded."""
        return [self.point(position) for position, _ in (self.known | self.infeasible).values()]

    @property
    def is_flat(self) -> bool:
        """Whether several points have been scored, and all of them tie."""
        return len(self.known) > 1 and self._lowest == self._highest

    def random(self) -> Position:
        return self.run.rng.random(self.dimensions)

    def point(self, position: Position) -> Any:
        # A start would lose its last digits on its way through the cube, and so be paid for twice.
        if (key := position.tobytes()) in self._starts:
            return self._starts[key]
        shares = zip(self.numbers.items(), np.nan_to_num(position, nan=0.5).tolist(), strict=True)
        return self._space.assemble(self._flat | {name: x.point_at(share) for (name, x), share in shares})

    def position(self, point: Any) -> Position:
        flat = self._space.flatten(point)
        return np.array([x.share_of(flat[name]) for name, x in self.numbers.items()]).clip(0, 1)

    def begin(self, points: Sequence[Any]) -> None:
        """Score these points or else the centre, with random ones to fill the batch or until one succeeds."""
        run, points = self.run, list(points) or [self.point(self.centre)]
        idle = -sum(not run.is_scored(point) for point in points) % run.batch_size
        points += [self.point(self.random()) for _ in range(idle)]
        positions = list(map(self.position, points))
        self._starts = {position.tobytes(): point for position, point in zip(positions, points, strict=True)}
        self._noted(positions, run.score_many(points))
        while not (self.known or self.infeasible):
            self.losses([self.random() for _ in range(run.batch_size)])

    def measured(self, position: Position) -> Measurement | None:
        return self.run.measured(self.point(position))

    def loss(self, position: Position) -> float:
        return self.losses([position])[0]

    def losses(self, positions: Iterable[Position], seeds: Sequence[int] | None = None) -> list[float]:
        """A point that fails or breaks a constraint counts as worse than any other so far.

        Infinity would break the optimizers' models.
        """
        copies = [np.array(position, float) for position in positions]
        return self._noted(copies, self.run.score_many(map(self.point, copies), seeds))

    def _noted(self, positions: list[Position], scores: list[float]) -> list[float]:
        self.requests += len(positions)
        for position, score in zip(positions, scores, strict=True):
            if self.run.problem.value_of(score) is not None:
                loss = _bounded(-score)
                self.known[position.tobytes()] = position, loss
                self._lowest, self._highest = min(self._lowest, loss), max(self._highest, loss)
            elif math.isfinite(score):
                self.infeasible[position.tobytes()] = position, score / INFEASIBLE - 1
        return list(map(self._loss_of, scores))

    def _loss_of(self, score: float) -> float:
        if self.run.problem.value_of(score) is not None:
            return _bounded(-score)
        highest = self._highest if self.known else 0.0
        step = (highest - self._lowest if self.known else 0.0) or abs(highest) or 1.0
        # It rises with the violation, towards the loss of a failed call.
        return highest + step * (1 - INFEASIBLE / score / 2)


def _bounded(loss: float) -> float:
    return min(max(loss, -LARGEST_LOSS), LARGEST_LOSS)
