"""A plain function, made ready for runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from optikit.analysis.fronts import front_of
from optikit.core.budget import StopReason
from optikit.core.disk.storage import Json, digest
from optikit.core.disk.weights import WeightStore
from optikit.core.driver import Outcome
from optikit.core.journal import Record
from optikit.core.measurement import Measurement
from optikit.core.method import Method
from optikit.core.user_code.fingerprint import Fingerprint
from optikit.core.user_code.sources import code_hash
from optikit.functions.calls import FunctionEvaluator
from optikit.functions.known import merged
from optikit.functions.problem import FunctionProblem
from optikit.functions.task import DelegatedTask, FunctionTask
from optikit.results.migrations import start_in_data_hash
from optikit.results.result import Result
from optikit.spaces.params import item_lists
from optikit.study.prepared.base import Fields, PreparedTask
from optikit.study.settings import Settings

# A search's noise seeds lie below this, and the test's from it on.
FIRST_TEST_SEED = 2**30
BROKEN_IN_TEST = (
    "The best point met the constraints in the search, but breaks one on average in the test, whose values "
    "`constraints` has. Raise repeats, or leave a margin in that constraint."
)


class PreparedFunctionTask(PreparedTask):
    def __init__(self, task: FunctionTask, settings: Settings) -> None:
        self.name, self.settings, self.fingerprint, self._task = task.name, settings, {"model": None}, task
        noise = [task.repeats, task.test_repeats] if task.noisy else None
        starts = [start_in_data_hash(task.space, task.space.to_json(point)) for point in task.starts]
        known = [[task.space.to_json(point), output] for point, output in task.known_outputs]
        self.content = digest(task.space.describe(), task.direction, starts, noise, *known)
        self.code = code_hash(self.sources["the function"])
        # `content` knows these options only by position, and stored runs are found by it, so it stays.
        if unnamed := [items.fingerprint for items in item_lists(task.space) if items.by_position]:
            self.options = Fingerprint.of_all(unnamed)
        self._sign = task.sign

    @property
    def functions(self) -> dict[str, Any]:
        return {"the function": self._task.function}

    def problem(self, seed: int) -> FunctionProblem:
        task, rng = self._task, np.random.default_rng([seed, 1])
        start = task.starts[0] if task.starts else task.space.sample(rng)
        seeds = rng.choice(FIRST_TEST_SEED, task.repeats, replace=False).tolist() if task.noisy else [0]
        known = merged(
            [*task.known_outputs, *(task.told if isinstance(task, DelegatedTask) else ())], task.space
        )
        stops = task.on_error == "stop"
        return FunctionProblem(
            start, tuple(seeds), task.space, task.starts, stops, task.noisy, known, sign=task.sign
        )

    def evaluator(self, weights: WeightStore, problem: FunctionProblem) -> FunctionEvaluator:
        workers = self._task.workers if isinstance(self._task, DelegatedTask) else None
        if workers:
            workers.start()
        return FunctionEvaluator(self._task.caller(), workers, problem.stops_on_error)

    def paid_elsewhere(self) -> Sequence[Record]:
        return self._task.paid if isinstance(self._task, DelegatedTask) else ()

    def error_in(self, evaluator: FunctionEvaluator) -> BaseException | None:
        return evaluator.error

    def about(self, method: Method | None) -> Fields:
        return {"model": None, "metric": "value", "lower_is_better": self._sign < 0}

    def found(self, evaluator: FunctionEvaluator, problem: FunctionProblem, outcome: Outcome) -> Fields:
        figures = outcome.figures | ({"known": len(problem.known)} if problem.known else {})
        optimum = {} if self._task.optimum is None else {"optimum": float(self._task.optimum)}
        notes = {"remarks": outcome.remarks, "figures": figures | optimum}
        return notes | self._point(evaluator, problem, outcome) | _front(evaluator, problem, outcome)

    def _point(self, evaluator: FunctionEvaluator, problem: FunctionProblem, outcome: Outcome) -> Fields:
        """Return the method's point, or the best evaluated one if that is unevaluated or cannot be used."""
        evaluations, nearest = outcome.evaluations, None
        for point in [outcome.best.candidate, *([evaluations.best.candidate] if evaluations.best else [])]:
            if found := evaluations.measured(evaluator.candidate_key(point), point):
                if not found.violation:
                    return _best(evaluator.encode(point), found, problem)
                nearest = point, found
        if nearest:
            return _infeasible(*nearest, outcome.remarks)
        if outcome.reason == StopReason.FAILED:
            return {}
        if not (outcome.spent.queries or problem.known):
            return {"point": evaluator.encode(problem.start)}
        return {
            "stop_reason": StopReason.FAILED,
            "message": "No call gave a finite number. Check the function.",
        }

    def best(self, result: Result) -> Any:
        return None if result.score is None else self._task.space.from_json(result.point)

    def front(self, result: Result) -> tuple[Any, ...]:
        return tuple(
            zip(map(self._task.space.from_json, result.front_points), result.front_values, strict=True)
        )

    def measure(self, evaluator: FunctionEvaluator, problem: FunctionProblem, result: Result) -> Fields:
        if result.feasible is False:
            return {}
        task, point, fields = self._task, self._task.space.from_json(result.point), Fields()

        def mean(seeds: Any) -> Measurement:
            outputs = evaluator.outputs(point, seeds)
            if not (found := problem.measure(point, seeds, outputs)):
                failed = next(
                    (x for x in outputs if not Measurement.from_json(x)), "another number of values"
                )
                raise ValueError(f"the function gave {failed}")
            return found

        if (value := result.score) is None:  # The method has spent nothing.
            if (found := mean(problem.examples)).violation:
                return _infeasible(point, found, result.remarks)
            fields, value = _best(result.point, found, problem), found.values[0]
            if found.values[1:]:
                fields |= {"front_points": (result.point,), "front_values": (found.values,)}
        if task.noisy and task.test_repeats and problem.objectives == 1:
            tested = mean(range(FIRST_TEST_SEED, FIRST_TEST_SEED + task.test_repeats))
            fields["constraints"], value = tested.constraints, tested.values[0]
            if tested.violation:
                fields["remarks"] = (*result.remarks, BROKEN_IN_TEST)
        return fields | {"test_value": value}


def _best(point: Json, found: Measurement, problem: FunctionProblem) -> Fields:
    feasible = True if problem.shape.constraints else None
    return {"point": point, "score": found.values[0], "constraints": found.constraints, "feasible": feasible}


def _infeasible(nearest: Any, found: Measurement, remarks: Sequence[str]) -> Fields:
    constraints = ", ".join(f"{x:.3g}" for x in found.constraints)
    remark = (
        f"No point met the constraints. The nearest was {nearest!r:.300}, where they are {constraints:.200}. "
        "Raise the budget, or give a start that meets them."
    )
    return {"point": None, "feasible": False, "remarks": (*remarks, remark)}


def _front(evaluator: FunctionEvaluator, problem: FunctionProblem, outcome: Outcome) -> Fields:
    if problem.objectives == 1:
        return {}
    evaluations, sign = outcome.evaluations, problem.sign
    allowed = [
        (one.candidate, found)
        for key, one in evaluations.by_key.items()
        if one.score is not None
        and (found := evaluations.measured(key, one.candidate))
        and not found.violation
    ]
    if not allowed:
        return {}
    front = [allowed[n] for n in front_of([found.values for _, found in allowed], sign)]
    points = tuple(evaluator.encode(point) for point, _ in front)
    return _best(points[0], front[0][1], problem) | {
        "front_points": points,
        "front_values": tuple(found.values for _, found in front),
    }
