"""The opening of a search among numbers: find a slope, and follow it with COBYQA while that gains fastest."""

import math
from functools import partial

import numpy as np

from ..cube import Cube, Position
from ..with_cobyqa import FIRST_STEP, MOST_WITHOUT_EARLY_MOVE, Loss, cobyqa

# Steps are shares of each number's range.
NEAR_STEP, HANDOVER_STEP = 0.05, 1e-3
# COBYQA's work for a call grows with the cube of the dimensions.
MOST_FOR_COBYQA = 50
# With more, it moves a part of the numbers at a time, and makes this many calls after its first model.
PART, MOVES = 20, 6
# If this many first points tie, the start may lie on a plateau.
FIRST_TIES = 3
# The search for a point below a plateau ends after this many that lie above it.
MOST_ABOVE = 10


def find_slope_and_descend(cube: Cube) -> bool:
    """Return whether there was a slope to follow."""
    start = cube.best
    if descend(cube, start, FIRST_TIES):
        return True
    # The first numbers may just have no effect, so move them all at once.
    beside = (start + FIRST_STEP * cube.run.rng.choice([-1, 1], cube.dimensions)).clip(0, 1)
    is_plateau = cube.loss(beside) == cube.loss(start)
    return descend(cube, leave_plateau(cube) if is_plateau else cube.best)


def leave_plateau(cube: Cube) -> Position:
    """Spread points evenly over the space, and return the best that differs from the best so far."""
    from scipy.stats import qmc

    spread, level = qmc.Halton(cube.dimensions, seed=cube.run.rng), cube.loss(cube.best)
    others: list[tuple[float, Position]] = []
    while len(others) < MOST_ABOVE and all(loss > level for loss, _ in others):
        positions = spread.random(cube.run.batch_size)
        others += [pair for pair in zip(cube.losses(positions), positions, strict=True) if pair[0] != level]
    return min(others, key=lambda pair: pair[0])[1]


def descend(cube: Cube, start: Position, ties: int | None = None) -> bool:
    """Return whether there was a slope. After these calls CMA-ES, with its fuller model, gains faster."""
    count = cube.dimensions
    if count > MOST_FOR_COBYQA:
        return _descend_in_parts(cube, start, ties)
    points = min(2 * count + 2, (count + 1) * (count + 2) // 2)
    return _with_early_move(cube.loss, start, ties, nb_points=points, maxfev=10 * count + 15)


def _descend_in_parts(cube: Cube, start: Position, ties: int | None) -> bool:
    def loss(around: Position, part: np.ndarray, moved: Position) -> float:
        position = around.copy()
        position[part] = moved
        tried.append((cube.loss(position), position))
        return tried[-1][0]

    tried = [(cube.loss(start), start)]
    parts = np.array_split(np.arange(cube.dimensions), math.ceil(cube.dimensions / PART))
    for step in FIRST_STEP, NEAR_STEP:
        for part in parts:
            best = min(tried, key=lambda pair: pair[0])[1]
            options = {"radius_init": step, "maxfev": 2 * len(part) + 1 + MOVES}
            has_slope = _with_early_move(partial(loss, best, part), best[part], ties, **options)
            if ties and not has_slope:
                return False
            ties = None
    return len({value for value, _ in tried}) > 1


def _with_early_move(loss: Loss, start: Position, ties: int | None, **options: float) -> bool:
    """The early move rests on the first half of the model's points, so only the move itself costs more."""
    options["radius_final"], count = HANDOVER_STEP, len(start)
    if count > MOST_WITHOUT_EARLY_MOVE:
        has_slope = cobyqa(loss, start, ties, **options | {"nb_points": count + 2, "maxfev": count + 5})
        if ties and not has_slope:
            return False
    return cobyqa(loss, start, ties, **options)
