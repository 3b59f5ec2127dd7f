"""The chains of optimizers that `auto` chooses from.

None reads the budget. Each begins with what does best on few calls and hands over as the calls add up, so a
run can go on under a larger budget.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from optikit.core.budget import StopReason
from optikit.core.run import Run

from ..cube import Cube
from ..optuna_study import Study, quiet_optuna
from ..with_cobyqa import FIRST_STEP, cobyqa, measured_cobyqa
from ..with_optuna import Optuna
from ..with_scipy import Scipy
from .descent import MOST_FOR_COBYQA, NEAR_STEP, descend, find_slope_and_descend, leave_plateau
from .lq_cma import LqCma, quiet_cma

# Steps are shares of each number's range.
WIDE_STEP = 0.2
FIRST_ON_A_LINE, SCANNED = 6, 8
# A search for an end of a front gives the other objectives this weight, and makes this many moves.
OTHER_OBJECTIVES, FRONT_MOVES = 0.05, 8
MOST_GROWTH = 32
# A noisy search spends this many times as much on moving as on checking where it has got to.
MOVES_FOR_A_CHECK = 3
FIRST_TPE_POINTS, GOOD_POINTS = 40, 10
# On coarse steps most requests can be repeats, and a thousand of those in a row would end the run.
MOST_REFINING = 640


def smooth(cube: Cube) -> None:
    run = cube.run
    with quiet_cma():
        # COBYQA asks for one point at a time, so it would leave workers idle.
        has_descended = run.workers == 1 and find_slope_and_descend(cube)
        if cube.is_flat:
            leave_plateau(cube)
        for search in _restarts(cube, _near_step(cube) if has_descended else WIDE_STEP):
            while not search.ended:
                search.step()
                if _has_settled_on_a_grid(run):
                    break


def line(cube: Cube) -> StopReason:
    """On one number, a few calls find a smooth minimum, and a few more show where any other dips are."""
    with quiet_cma():
        cobyqa(cube.loss, cube.best, maxfev=FIRST_ON_A_LINE)
    cube.losses((np.arange(SCANNED) + cube.random()[0]).reshape(-1, 1) / SCANNED)
    return Scipy().search_in(cube)


def noisy(cube: Cube) -> None:
    """Move on single calls, whose noise CMA-ES averages out. Only its mean is scored with every seed."""
    run, seeds = cube.run, cube.run.problem.examples
    turns, checked_at = itertools.cycle(seeds), run.spent.queries
    with quiet_cma():
        for search in _restarts(cube, WIDE_STEP):
            while not search.ended:
                search.step([next(turns)])
                if _has_settled_on_a_grid(run):
                    break
                if run.spent.queries - checked_at >= MOVES_FOR_A_CHECK * len(seeds):
                    cube.loss(search.mean)
                    checked_at = run.spent.queries


def mixed(run: Run) -> StopReason:
    """Let TPE choose, and then refine the numbers of its best point. Each round is twice as long."""
    with quiet_optuna(), quiet_cma():
        study, refined = Optuna().study(run), -math.inf
        for points in (FIRST_TPE_POINTS * 2**n for n in itertools.count()):
            for _ in range(math.ceil(points / run.batch_size)):
                study.step()
                if study.exhausted:
                    return StopReason.EXHAUSTED
            score, point = study.best
            has_gained = score > refined and run.problem.objectives == 1
            if has_gained and not _has_plateaus(study) and (cube := Cube(run, point)).dimensions:
                cube.begin([point])
                _refine(cube, min(points, MOST_REFINING))
                study.enqueue(cube.point(cube.best))
                refined = score
    raise AssertionError("The rounds never end.")


def smooth_front(cube: Cube) -> StopReason:
    """Find the middle and the ends of the front with COBYQA, and let TPE fill it in."""
    start, count = cube.best, cube.run.problem.objectives
    with quiet_cma():
        for weights in np.ones(count), *(np.eye(count) + OTHER_OBJECTIVES):
            measured_cobyqa(cube, cube.loss, start, weights, maxfev=2 * cube.dimensions + 1 + FRONT_MOVES)
    return several(cube.run, cube.points)


def several(run: Run, scored: Sequence[Any]) -> StopReason:
    with quiet_optuna():
        study = Optuna().study(run)
        study.learn(scored)
        while not study.exhausted:
            study.step()
    return StopReason.EXHAUSTED


def _has_settled_on_a_grid(run: Run) -> bool:
    """Whether steps have shrunk below the grid's. CMA-ES would go on until its repeats had ended the run."""
    return run.space.size < math.inf and run.is_stuck()


def _has_plateaus(study: Study) -> bool:
    """Whether good points tie, as they do in accuracy. A local model then has no slope to follow."""
    best = sorted(study.scores.values())[-GOOD_POINTS:]
    return len(set(best)) < len(best)


def _near_step(cube: Cube) -> float:
    return min(NEAR_STEP, FIRST_STEP / cube.dimensions)


def _refine(cube: Cube, requests: int) -> None:
    if cube.run.problem.shape.constraints and cube.dimensions <= MOST_FOR_COBYQA:
        measured_cobyqa(cube, cube.loss, cube.best, maxfev=requests)
        return
    if cube.dimensions == 1:
        cobyqa(cube.loss, cube.best, maxfev=requests)
        return
    if cube.run.workers == 1:
        descend(cube, cube.best)
    search = next(_restarts(cube, _near_step(cube)))
    while cube.requests < requests and not search.ended:
        search.step()


def _restarts(cube: Cube, first_step: float) -> Iterator[LqCma]:
    """Yield a search from the best point so far, and then ones from random points with larger populations."""
    search, growth = LqCma(cube, cube.best, first_step), 1
    search.learn_known_points()
    while True:
        yield search
        growth = min(2 * growth, MOST_GROWTH)
        search = LqCma(cube, 0.1 + 0.8 * cube.random(), WIDE_STEP, growth)
