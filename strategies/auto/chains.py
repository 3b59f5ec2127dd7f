"""The chains of optimizers that `auto` chooses from.

None reads the budget. Each begins with what does best on few calls and hands over as the calls add up, so a
run can go on under a larger budget.
"""

import itertools
import math
from collections.abc import Iterator

from optikit.core.budget import StopReason
from optikit.core.run import Run

from ..cube import Cube
from ..optuna_study import Study, quiet_optuna
from ..with_optuna import Optuna
from ..with_scipy import FIRST_STEP, cobyqa
from .lq_cma import LqCma, quiet_cma

# Steps are shares of each number's range.
WIDE_STEP, NEAR_STEP, HANDOVER_STEP = 0.2, 0.05, 1e-3
# COBYQA's work for a call grows with the cube of the dimensions.
MOST_FOR_COBYQA = 50
MOST_GROWTH = 32
# A noisy search spends this many times as much on moving as on checking where it has got to.
MOVES_FOR_A_CHECK = 3
FIRST_TPE_POINTS, GOOD_POINTS = 40, 10
# On coarse steps most requests can be repeats, and a thousand of those in a row would end the run.
MOST_REFINING = 640


def opens_with_cobyqa(run: Run, dimensions: int) -> bool:
    """COBYQA asks for one point at a time, so it would leave workers idle."""
    return run.workers == 1 and dimensions <= MOST_FOR_COBYQA


def smooth(run: Run, with_cobyqa: bool) -> None:
    cube = Cube(run, run.start)
    cube.begin(run.starts)
    with quiet_cma():
        if with_cobyqa:
            _descend(cube)
        for search in _restarts(cube, _near_step(cube) if with_cobyqa else WIDE_STEP):
            while not search.ended:
                search.step()
                if _has_settled_on_a_grid(run):
                    break


def noisy(run: Run) -> None:
    """Move on single calls, whose noise CMA-ES averages out. Only its mean is scored with every seed."""
    cube, seeds = Cube(run, run.start), run.problem.examples
    cube.begin(run.starts)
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
            if score > refined and not _has_plateaus(study) and (cube := Cube(run, point)).dimensions:
                cube.begin([point])
                _refine(cube, min(points, MOST_REFINING))
                study.enqueue(cube.point(cube.best))
                refined = score
    raise AssertionError("The rounds never end.")


def _has_settled_on_a_grid(run: Run) -> bool:
    """Whether steps have shrunk below the grid's. CMA-ES would go on until its repeats had ended the run."""
    return run.space.size < math.inf and run.is_stuck()


def _has_plateaus(study: Study) -> bool:
    """Whether good points tie, as they do in accuracy. A local model then has no slope to follow."""
    best = sorted(study.scores.values())[-GOOD_POINTS:]
    return len(set(best)) < len(best)


def _descend(cube: Cube) -> None:
    """Give COBYQA the calls in which it gains fastest. After them CMA-ES, with its fuller model, does."""
    count = cube.dimensions
    points = min(2 * count + 2, (count + 1) * (count + 2) // 2)
    cobyqa(cube.loss, cube.best, radius_final=HANDOVER_STEP, nb_points=points, maxfev=10 * count + 15)


def _near_step(cube: Cube) -> float:
    return min(NEAR_STEP, FIRST_STEP / cube.dimensions)


def _refine(cube: Cube, requests: int) -> None:
    if cube.dimensions == 1:
        cobyqa(cube.loss, cube.best, maxfev=requests)
        return
    if opens_with_cobyqa(cube.run, cube.dimensions):
        _descend(cube)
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
