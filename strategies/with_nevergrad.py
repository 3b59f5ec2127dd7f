"""Nevergrad's optimizers, by ask and tell."""

import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any

import numpy as np

from optikit.core.budget import Budget, StopReason
from optikit.core.errors import InputError
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.functions.problem import INFEASIBLE
from optikit.prompts.method import SpaceMethod
from optikit.spaces.params import as_parameter
from optikit.spaces.scalars import Choice, Flat, Int, Number, Parameter, Scalar

# The loss of a failed point. Nevergrad clips losses a little above it, and infinity breaks some optimizers.
WORST_LOSS = 1e20
# Nevergrad takes milliseconds over each known point, so it is told only the best.
MOST_TOLD = 1000


class Nevergrad(SpaceMethod):
    """Searches with one of Nevergrad's optimizers.

    Use it to try an optimizer from that library's large registry. Some of them plan by the budget, so another
    budget gives another search. On a prompt, it searches what `vary` names.
    """

    needs = "a space made of Params, or a labelled task"
    takes_several_objectives = True

    optimizer: str | None = None
    """Any name in Nevergrad's registry, such as `OnePlusOne`, `TwoPointsDE`, `NelderMead` or `NGOpt`. The
    default is `DiagonalCMA`. For a single number it is `OnePlusOne`, and for a space with only choices,
    subsets and orders it is `PortfolioDiscreteOnePlusOne`. Some CMA variants need the package `fcmaes`.
    """

    def check(self, problem: Problem, budget: Budget) -> None:
        import nevergrad as ng

        if self.optimizer and self.optimizer not in ng.optimizers.registry:
            near = get_close_matches(self.optimizer, ng.optimizers.registry) or ["OnePlusOne", "NGOpt"]
            raise InputError(f"Nevergrad has no optimizer {self.optimizer!r}. Try {', '.join(near)}.")
        super().check(problem, budget)
        as_parameter(problem.domain().space).scalars()

    def search(self, run: Run) -> StopReason:
        import nevergrad as ng

        space = as_parameter(run.space)
        free = {name: scalar for name, scalar in space.scalars().items() if scalar.size > 1}
        # These stand in for the scalars that cannot move, and for those of the branches that a start lacks.
        middle = {name: scalar.to_json(scalar.point_at(0.5)) for name, scalar in space.scalars().items()}
        starts = [_to_nevergrad(free, middle | space.flatten(point)) for point in run.starts]
        while not free:
            run.score(run.start)
        with nevergrad_workarounds() as threads:
            parameters = ng.p.Dict(**{name: _parameter(scalar) for name, scalar in free.items()})
            parameters.random_state = np.random.RandomState(run.seed)
            if starts:
                parameters.value = starts[0]
            kind = ng.optimizers.registry[self.optimizer or _default_optimizer(space, parameters.dimension)]
            budget = run.remaining // len(run.problem.examples)
            batch_size = 1 if kind.no_parallelization else min(run.batch_size, budget)
            optimizer = kind(parameters, budget=budget, num_workers=batch_size)
            # Nevergrad would round a start off, so each is scored as it was given.
            told = list(zip(starts, _losses(run, run.starts), strict=True))
            if len(told) > MOST_TOLD:
                told = sorted(told, key=lambda pair: pair[1])[:MOST_TOLD]
            for values, loss in told:
                with suppress(ng.errors.TellNotAskedNotSupportedError):
                    _tell(optimizer, parameters.spawn_child(new_value=values), loss)
            while True:
                # An optimizer that lays out its points in advance asserts that it is not asked for more.
                left = budget - optimizer.num_ask
                try:
                    batch = ask_batch(optimizer, left if 0 < left < batch_size else batch_size, threads)
                except AssertionError:
                    if left > 0:
                        raise
                    return StopReason.BUDGET
                points = [space.assemble(middle | _from_nevergrad(free, one.value)) for one in batch]
                losses = _losses(run, points)
                if optimizer.num_objectives not in (0, run.problem.objectives):
                    break  # All earlier calls failed, and were told as of one objective.
                for candidate, loss in zip(batch, losses, strict=True):
                    _tell(optimizer, candidate, loss)
        return self.search(run)


def _losses(run: Run, points: Sequence[Any]) -> list[list[float]]:
    """Return each point's loss in every objective. All that break a constraint come after all that do not."""
    scores, problem = run.score_many(points), run.problem

    def loss(point: Any, score: float) -> list[float]:
        if problem.value_of(score) is None:
            return [WORST_LOSS * (1 - INFEASIBLE / score / 2)] * problem.objectives
        found = run.measured(point) if problem.objectives > 1 else None
        return [min(-x, WORST_LOSS) for x in ([problem.sign * x for x in found.values] if found else [score])]

    return list(map(loss, points, scores))


def _tell(optimizer: Any, candidate: Any, loss: list[float]) -> None:
    optimizer.tell(candidate, loss if loss[1:] else loss[0])


def ask_batch(optimizer: Any, count: int, threads: set[Any]) -> list[Any]:
    """Ask for up to `count` candidates, and add to `threads` those that the optimizer starts for SciPy.

    An optimizer that has such a thread gives one candidate, since a second `ask` before `tell` would hang.
    """
    from nevergrad.optimization import recaster

    batch: list[Any] = []
    while not batch or (len(batch) < count and not any(thread.is_alive() for thread in threads)):
        before = set(threading.enumerate())
        try:
            batch.append(optimizer.ask())
        finally:
            started = set(threading.enumerate()) - before
            threads.update(thread for thread in started if isinstance(thread, recaster._MessagingThread))
    return batch


def _default_optimizer(space: Parameter, dimension: int) -> str:
    # On choices, subsets and orders alone, CMA's small steps seldom leave the start.
    if space.size < math.inf and not any(getattr(x, "step", None) for x in space.scalars().values()):
        return "PortfolioDiscreteOnePlusOne"
    # In one dimension every CMA needs fcmaes, which Nevergrad does not install.
    return "DiagonalCMA" if dimension > 1 else "OnePlusOne"


def _has_step(scalar: Scalar) -> bool:
    """Nevergrad's numbers have no step, so such a scalar is searched as a count of steps."""
    return (
        isinstance(scalar, Number)
        and scalar.step is not None
        and (scalar.step != 1 or type(scalar) is not Int)
    )


def _parameter(scalar: Any) -> Any:
    import nevergrad as ng

    if isinstance(scalar, Choice):
        return ng.p.Choice(scalar.options.names, deterministic=True)
    if _has_step(scalar):
        return ng.p.Scalar(lower=0, upper=scalar.size - 1).set_integer_casting()
    number = (ng.p.Log if scalar.log else ng.p.Scalar)(lower=scalar.low, upper=scalar.high)
    return number.set_integer_casting() if isinstance(scalar, Int) else number


def _to_nevergrad(scalars: dict[str, Any], flat: Flat) -> Flat:
    return {n: round((flat[n] - x.low) / x.step) if _has_step(x) else flat[n] for n, x in scalars.items()}


def _from_nevergrad(scalars: dict[str, Any], values: Flat) -> Flat:
    return {n: x.low + values[n] * x.step if _has_step(x) else values[n] for n, x in scalars.items()}


@contextmanager
def nevergrad_workarounds() -> Iterator[set[Any]]:
    """Yield a set for the optimizer's threads, which are stopped at the end."""
    from nevergrad.optimization import metamodel

    # NGOpt's meta-model calls `float` on a one-element array, which numpy 2.4 refuses. The replacement is
    # seen by that module alone, and stays, since a search in another thread may still need it.
    vars(metamodel)["float"] = lambda value: np.asarray(value).item()
    threads: set[Any] = set()
    try:
        with warnings.catch_warnings():
            # These warnings are about settings that Nevergrad chose and the user cannot change.
            warnings.filterwarnings("ignore", module=r"(nevergrad|cma|scipy\._lib\.pyprima)\b")
            yield threads
    finally:
        # SciPy's optimizers wait in a thread for the next value, and would keep Python from exiting.
        for thread in threads:
            thread.stop()
