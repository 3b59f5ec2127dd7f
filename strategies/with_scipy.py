"""SciPy's derivative-free optimizers, with restarts."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Literal

import numpy as np

from optikit.core.budget import Budget, StopReason
from optikit.core.errors import Refused
from optikit.core.method import Method
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.core.runtime.coroutine import Coroutine
from optikit.functions.problem import FunctionProblem
from optikit.prompts.checks import require_queries

from .cube import Cube, Position, only_numbers
from .with_cobyqa import FIRST_STEP, LAST_STEP, Loss, cobyqa, measured_cobyqa


class Scipy(Method):
    """Searches with one of SciPy's derivative-free optimizers, with restarts.

    It begins at `start`, or else at the centre of the space. Use it for a smooth function whose parameters
    are all `Float` or `Int`. With several workers, that many restarts run side by side.
    """

    needs = "a function of Float and Int"

    optimizer: Literal["cobyqa", "cobyla", "nelder-mead", "powell", "annealing", "evolution"] = "cobyqa"
    """The optimizer. `annealing` is SciPy's `dual_annealing`, and `evolution` is its
    `differential_evolution`. The others are the local methods of `scipy.optimize.minimize`. `cobyqa` models
    a function's constraints, and the others only avoid points that break one.
    """
    restart: bool = True
    """Whether to spend the rest of the budget on new searches. They begin at your other starting points, and
    then at random points.
    """

    def check(self, problem: Problem, budget: Budget) -> None:
        require_function(problem, budget)
        if not only_numbers(problem.domain().space):
            raise Refused(
                "SciPy searches only Float and Int, and this space has other kinds of parameter. Use auto."
            )

    def search(self, run: Run) -> StopReason:
        cube = Cube(run, run.start)
        cube.begin(run.starts)
        return self.search_in(cube)

    def search_in(self, cube: Cube) -> StopReason:
        if not cube.dimensions:
            return StopReason.EXHAUSTED
        run, best = cube.run, cube.best
        others = [x for x in map(cube.position, run.starts) if not np.array_equal(x, best)]
        starts = itertools.chain([best], others, (cube.random() for _ in itertools.count()))
        seeds = (int(run.rng.integers(2**32)) for _ in itertools.count())
        searches = (
            partial(self._search_once, cube, start, seed) for start, seed in zip(starts, seeds, strict=True)
        )
        _side_by_side(cube, searches if self.restart else itertools.islice(searches, 1))
        return StopReason.DONE

    def _search_once(self, cube: Cube, start: Position, seed: int, loss: Loss) -> None:
        from scipy import optimize

        bounds = [(0.0, 1.0)] * len(start)
        locally = partial(optimize.minimize, loss, start, method=self.optimizer, bounds=bounds)
        warnings.filterwarnings("ignore", module=r"(scipy|cobyqa|numpy)\b")  # The coroutine's own filters.
        match self.optimizer:
            case "cobyqa" if cube.run.problem.shape.constraints:
                measured_cobyqa(cube, loss, start)
            case "cobyqa":
                cobyqa(loss, start)
            case "cobyla":
                locally(tol=LAST_STEP, options={"rhobeg": FIRST_STEP, "maxiter": 1000 * len(start)})
            case "nelder-mead":
                corners = start + np.diag(np.where(start > 0.5, -FIRST_STEP, FIRST_STEP))
                shape = {"initial_simplex": np.vstack([start, corners]), "adaptive": len(start) > 2}
                locally(options={"xatol": LAST_STEP, "fatol": np.inf, "maxiter": 1000 * len(start), **shape})
            case "powell":
                locally(options={"xtol": LAST_STEP**0.5})
            case "annealing":
                optimize.dual_annealing(loss, bounds, seed=seed, x0=start)
            case "evolution":
                optimize.differential_evolution(loss, bounds, seed=seed, x0=start)


def require_function(problem: Problem, budget: Budget) -> None:
    if not isinstance(problem, FunctionProblem):
        raise Refused("This method needs a function to minimize or maximize. For prompts, use race.")
    require_queries(budget, len(problem.examples), "scoring one point")


def _side_by_side(cube: Cube, searches: Iterator[Callable[[Loss], None]]) -> None:
    """Run a batch of searches in step. The next search takes the place of one that ends."""
    asking: dict[Coroutine, Position] = {}

    def resume(search: Coroutine, loss: float | None) -> None:
        asking[search] = search.resume(loss)
        if search.ended:
            del asking[search]

    with ExitStack() as started:
        while True:
            while len(asking) < cube.run.batch_size and (body := next(searches, None)):
                resume(started.enter_context(closing(Coroutine(body))), None)
            if not asking:
                return
            for search, loss in zip(list(asking), cube.losses(asking.values()), strict=True):
                resume(search, loss)
