"""Chooses and chains other libraries' optimizers. docs/results.md has the measurements."""

import math
from collections.abc import Callable
from functools import partial

from optikit.core.budget import Budget, StopReason
from optikit.core.method import Method
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.spaces.params import Composite, spaces_in
from optikit.spaces.scalars import Parameter, Scalar

from ..cube import Cube, only_numbers
from ..local import Local, without_neighbours
from ..random_search import Random
from ..with_optuna import Optuna
from ..with_scipy import Scipy, require_function
from . import chains
from .descent import MOST_FOR_COBYQA

Choice = tuple[Callable[[], StopReason | None], str]
"""A search, and the words that say what it is and why it was chosen."""

# A number with this many values is searched as if it had all those between them too.
FINE_GRID = 1000


class Auto(Method):
    """Chooses optimizers for a function, and runs them one after another.

    It chooses among COBYQA, CMA-ES, TPE, local search and random search by the space, the noise, the
    constraints, the objectives and the number of workers, and `result.remarks` says what it chose and why.
    It is the default for every function. Use it unless you want a particular optimizer.
    """

    needs = "a function"
    takes_several_objectives = True

    def check(self, problem: Problem, budget: Budget) -> None:
        require_function(problem, budget)

    def search(self, run: Run) -> StopReason | None:
        search, words = _choose(run)
        run.remarks.append(f"auto chose {words}.")
        return search()


def _choose(run: Run) -> Choice:
    space = run.space
    if without_neighbours(space):
        return partial(Random().search, run), "random search, because the space has no `neighbour`"
    if not all(isinstance(part, Scalar | Composite) for part in spaces_in(space)):
        return _for_selections(run)
    numbers = list(Cube(run, run.start).numbers.values()) if only_numbers(space) else []
    if numbers and all(number.size >= FINE_GRID for number in numbers):
        return _for_numbers(run, len(numbers))
    if run.problem.noisy:
        return partial(
            Optuna().search, run
        ), "TPE, because the function is noisy and has choices or coarse steps"
    why = "the space has choices or coarse steps"
    return partial(chains.mixed, run), f"TPE in turn with a search of the numbers, because {why}"


def _for_selections(run: Run) -> Choice:
    """Only a call that succeeds shows how many objectives there are."""
    scores = run.score_many(run.starts or [run.start])
    while max(scores) == -math.inf:
        scores = run.score_many([run.space.sample(run.rng) for _ in range(run.batch_size)])
    if run.problem.objectives == 1:
        why = "the space has a Subset, a Permutation or a Space of your own"
        return partial(Local().search, run), f"local search, because {why}"
    if all(isinstance(part, Parameter) for part in spaces_in(run.space)):
        return partial(chains.several, run, [run.start]), "TPE, because there are several objectives"
    return partial(
        Random().search, run
    ), "random search, because the space is your own and objectives are several"


def _for_numbers(run: Run, dimensions: int) -> Choice:
    problem, cube = run.problem, Cube(run, run.start)
    if problem.noisy and dimensions == 1:
        return partial(Optuna().search, run), "TPE, because the function is noisy and has one number"
    cube.begin(run.starts)  # This shows the objectives and the constraints.
    is_modelled = not problem.noisy and dimensions <= MOST_FOR_COBYQA
    if problem.objectives > 1 and is_modelled and run.workers == 1:
        return partial(chains.smooth_front, cube), "COBYQA and then TPE, because there are several objectives"
    if problem.objectives > 1:
        return partial(chains.several, run, cube.points), "TPE, because there are several objectives"
    if problem.noisy:
        return partial(
            chains.noisy, cube
        ), "CMA-ES on single calls, because the function is noisy and has only numbers"
    if dimensions == 1:
        return partial(chains.line, cube), "COBYQA with restarts, because the function has one number"
    if problem.shape.constraints and is_modelled:
        return partial(Scipy().search_in, cube), "COBYQA with restarts, because the function has constraints"
    if run.workers > 1:
        return partial(chains.smooth, cube), "CMA-ES, because workers need several points at once"
    return partial(chains.smooth, cube), "COBYQA and then CMA-ES, as the space has only numbers"
