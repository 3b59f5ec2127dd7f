"""COBYQA on the unit cube, from its authors' package.

SciPy holds one lock while its copy runs, so a second search would wait for ever for a paused one.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .cube import LARGEST_LOSS, Cube, Position

Loss = Callable[[Position], float]

# Steps are shares of each number's range.
FIRST_STEP, LAST_STEP, LAST_MEASURED_STEP = 0.25, 1e-7, 1e-4
# COBYQA nears a constraint from either side, and a point just beyond it is of no use. So it aims this far
# inside, as a share of how much the constraint varies.
MARGIN = 1e-6
# If this many moves in a row tie with the best point, that lies on a terrace, and smaller moves are useless.
TIED_MOVES = 3
# COBYQA makes two calls for each number before its first move. With more numbers than this, that is too late.
MOST_WITHOUT_EARLY_MOVE = 10
EARLY_MOVES = 8


def cobyqa(loss: Loss, start: Position, ties: int | None = None, **options: float) -> bool:
    """Return whether it ended on a slope.

    It stops on flat ground: if its first `ties` points tie, or all of its first model, or its last moves.
    """
    losses: list[float] = []

    def noted(position: Position) -> float:
        losses.append(loss(position))
        return losses[-1]

    def is_flat() -> bool:
        first_model, moves = 2 * len(start) + 1, losses[2 * len(start) + 1 :]
        if len(losses) == (ties or first_model) and len(set(losses)) == 1:
            return True
        return len(moves) >= TIED_MOVES and moves[-TIED_MOVES:] == [min(losses)] * TIED_MOVES

    def stop_if_flat(_: Position) -> None:
        if is_flat():
            raise StopIteration

    _minimize(noted, start, options, callback=stop_if_flat)
    return len(set(losses)) > 1 and not is_flat()


def measured_cobyqa(
    cube: Cube, loss: Loss, start: Position, weights: Iterable[float] = (1,), **options: float
) -> None:
    """Lower a weighted sum of the objectives, under the constraints.

    Each of them is scaled by how much it varies around the start.
    """
    from scipy.optimize import NonlinearConstraint

    problem, seen = cube.run.problem, dict[bytes, np.ndarray | None]()
    objectives, constraints = problem.objectives, problem.shape.constraints

    def outputs(position: Position) -> np.ndarray:
        if (key := position.tobytes()) not in seen:
            loss(position)
            found = cube.measured(position)
            own = found and [*(-problem.sign * x for x in found.values), *found.padded(constraints)]
            seen[key] = np.clip(own, -LARGEST_LOSS, LARGEST_LOSS) if own else None
        row = seen[key]
        return succeeded().max(axis=0) + np.ptp(succeeded(), axis=0) if row is None else row

    def succeeded() -> np.ndarray:
        rows = [row for row in seen.values() if row is not None]
        return np.array(rows or [np.zeros(objectives + constraints)])

    def search(**own: float) -> None:
        scales, limits = np.where(spreads > 0, spreads, 1), np.where(spreads[objectives:] > 0, -MARGIN, 0)
        bound = NonlinearConstraint(lambda x: (outputs(x) / scales)[objectives:], -np.inf, limits)
        _minimize(
            lambda x: float(np.dot(list(weights), (outputs(x) / scales)[:objectives])),
            start,
            {"radius_final": LAST_MEASURED_STEP} | options | own,
            constraints=[bound] if constraints else [],
        )

    # Each search begins with the same points as the one before, so they are paid for once.
    count = len(start)
    moves_early = bool(constraints) and count > MOST_WITHOUT_EARLY_MOVE
    _minimize(lambda x: outputs(x)[0], start, {"maxfev": count + 1 if moves_early else 2 * count + 1})
    spreads, broken = np.ptp(succeeded(), axis=0), succeeded()[:, objectives:].min(axis=0) > 0
    if not (spreads[objectives:][broken] if broken.any() else spreads[:objectives]).any():
        return  # What must improve first is flat here.
    if moves_early:
        search(nb_points=count + 2, maxfev=count + 2 + EARLY_MOVES)
    search()


def _minimize(loss: Loss, start: Position, options: dict[str, float], **more: Any) -> None:
    from cobyqa import minimize

    usual = {"radius_init": FIRST_STEP, "radius_final": LAST_STEP}
    minimize(loss, start, bounds=[(0.0, 1.0)] * len(start), options=usual | options, **more)
