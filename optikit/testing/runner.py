"""Runs one method on one small problem, for the checks to look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from optikit.core.budget import Budget, StopReason
from optikit.core.disk.storage import Json
from optikit.core.disk.weights import weight_store
from optikit.core.driver import Outcome, run_method
from optikit.core.evaluations import Evaluation
from optikit.core.evaluator import Helper
from optikit.core.method import Method
from optikit.core.run import Run
from optikit.editing.paraphrase import Paraphraser, ServedParaphraser
from optikit.editing.proposer import Proposer
from optikit.functions.calls import FunctionEvaluator
from optikit.prompts.method import set_up_for
from optikit.prompts.programs.turns import fitted_to
from optikit.study.prepared import PreparedTask
from optikit.testing.problems import CallCounter, StandInParaphraser, StandInProposer, StandInWorkers

SEED = 3
# A prime, so that no score set divides it.
BUDGET = 53


@dataclass(frozen=True)
class CheckedRun:
    outcome: Outcome
    calls: int
    """The number of calls that reached the function or the model."""
    at_start: bool
    paid: bool
    """Whether the result has outputs, or weights, that the run paid for."""
    has_recommended: bool
    others: list[Evaluation]
    """The candidates that it paid for, apart from the start."""
    trace: Json
    """The same for two runs that went the same way."""


@dataclass(frozen=True)
class Runner:
    method: Method
    task: PreparedTask
    counter: CallCounter

    @cached_property
    def usual(self) -> CheckedRun:
        return self.run()

    def run(self, budget: int = BUDGET, journal: Path | None = None, order: int | None = None) -> CheckedRun:
        """With `order`, a function has workers, whose calls end in the order asked (1) or in reverse (-1)."""
        before = self.counter.calls
        problem = set_up_for(self.method, self.task.problem(SEED), SEED)
        method = fitted_to(problem, self.method)
        method.check(problem, Budget(budget))
        with weight_store(None) as weights:
            evaluator = self.task.evaluator(weights, problem)
            if order and isinstance(evaluator, FunctionEvaluator):
                evaluator = FunctionEvaluator(evaluator.caller, StandInWorkers(evaluator.caller, order))
            method = _WithStandIns(method=method)
            outcome = run_method(
                method, problem, evaluator, Budget(budget), SEED, journal=journal, weights=weights
            )
        if outcome.reason == StopReason.FAILED:
            raise AssertionError(f"with a budget of {budget} it failed. {outcome.message}") from outcome.error
        best, evaluations = outcome.best.candidate, outcome.evaluations.by_key
        evaluation = evaluations.get(evaluator.candidate_key(best))
        start_key = evaluator.candidate_key(problem.start)
        tried = [(key, list(one.outputs)) for key, one in evaluations.items() if one.outputs]
        return CheckedRun(
            outcome,
            calls=self.counter.calls - before,
            at_start=evaluator.encode(best) == evaluator.encode(problem.start),
            paid=bool(
                (evaluation and evaluation.outputs)
                or (getattr(best, "weights", None) and outcome.spent.queries)
            ),
            has_recommended=bool(method.recommended),
            others=[one for key, one in evaluations.items() if one.outputs and key != start_key],
            trace=[evaluator.encode(best), outcome.spent.queries, outcome.reason, tried],
        )


class _WithStandIns(Method):
    """The method, with stand-ins for its helpers, and a record of what it recommends."""

    method: Any
    recommended: list[Any] = Field(default_factory=list)

    def search(self, run: Run) -> StopReason | None:
        ask, recommend = run.ask, run.recommend

        def noted(candidate: Any, score: float | None = None, steps: Sequence[Json] = ()) -> None:
            self.recommended.append(candidate)
            recommend(candidate, score, steps)

        def offline(helper: Helper, request: Json) -> Json:
            if isinstance(helper, Paraphraser | ServedParaphraser):
                return ask(StandInParaphraser(), request)
            return ask(StandInProposer() if isinstance(helper, Proposer) else helper, request)

        run.ask, run.recommend = offline, noted  # type: ignore[method-assign]
        return self.method.search(run)
