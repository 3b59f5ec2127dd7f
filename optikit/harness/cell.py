"""One run of a study: a task, a method and a seed."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from optikit.core.budget import StopReason
from optikit.core.driver import run_method
from optikit.core.errors import InputError, Refused
from optikit.core.method import Method
from optikit.core.run import Progress
from optikit.core.weights import WeightStore, weight_store
from optikit.harness.examiner import Examiner
from optikit.harness.result import WEIGHTS, Result
from optikit.harness.settings import Settings
from optikit.harness.store import JOURNAL
from optikit.prompts.evaluator import PromptEvaluator
from optikit.prompts.method import PromptMethod, require_room
from optikit.prompts.problem import PromptProblem
from optikit.tasks.split import Split
from optikit.tasks.task import Task

log = logging.getLogger(__name__)

Monitor = Callable[[str, Progress], None]
"""Called with the run's title after each request."""


@dataclass(frozen=True, eq=False)
class Cell:
    settings: Settings
    task: Task
    split: Split
    spec: str
    method: Method
    seed: int

    @cached_property
    def problem(self) -> PromptProblem:
        return self.method.pose(self.settings.problem(self.task, self.split, self.seed), self.seed)

    def refused(self, why: object) -> Result:
        return self._result(stop_reason=StopReason.REFUSED, message=str(why))

    def run(self, examiner: Examiner, folder: Path | None, monitor: Monitor | None) -> Result:
        with weight_store(folder and folder / WEIGHTS) as weights:
            result = self._run(examiner, folder, weights, monitor)
            weights.keep_only(result.prompt.weights if result.prompt else None)
        return result

    def _run(
        self, examiner: Examiner, folder: Path | None, weights: WeightStore, monitor: Monitor | None
    ) -> Result:
        settings = self.settings
        evaluator = PromptEvaluator(settings.language_model, weights)
        try:
            outcome = run_method(
                self.method,
                self.problem,
                evaluator,
                settings.caps,
                self.seed,
                journal=folder and folder / JOURNAL,
                cache=settings.shared_cache,
                watch=monitor and partial(monitor, f"{self.spec} · {self.task.name} · seed {self.seed}"),
                weights=weights,
            )
        except Refused as why:
            return self.refused(why)
        if outcome.reason == StopReason.BUDGET and not outcome.spent.queries:
            return self.refused(f"The budget is too small for one step. {outcome.message} Raise that cap.")
        untested = self._result(
            stop_reason=outcome.reason,
            message=outcome.message,
            planned_by_budget=outcome.planned_by_budget,
            start=self.problem.start,
            prompt=outcome.best.candidate,
            steps=outcome.best.steps,
            folder=folder and str(folder),
            **asdict(outcome.spent),
        )
        if outcome.reason == StopReason.FAILED:
            return untested  # The model may be what failed, and half a search is no result of the method.
        try:
            return replace(untested, **examiner.measure(evaluator, self.problem, outcome.best.candidate))
        except InputError:
            raise
        except Exception as error:
            log.debug("The test failed.", exc_info=True)
            message = f"While testing, {type(error).__name__}: {error}"
            return replace(untested, stop_reason=StopReason.FAILED, message=message)

    @property
    def _result(self) -> Callable[..., Result]:
        shared = self.settings.language_model.name
        model = (isinstance(self.method, PromptMethod) and self.method.own_model) or shared
        return partial(
            Result,
            task=self.task.name,
            model=model,
            in_place_of=None if model == shared else shared,
            method=self.spec,
            seed=self.seed,
            caps=self.settings.caps,
        )


def refusals(cells: Sequence[Cell]) -> dict[Cell, Result]:
    """Needs no weights. Each check covers all cells before the next, and the tokenizer's comes last."""
    checks: list[Callable[[Cell], object]] = [
        lambda cell: cell.problem,
        lambda cell: cell.method.check(cell.problem, cell.settings.caps),
        lambda cell: require_room(cell.problem, cell.problem.start),
    ]
    refused: dict[Cell, Result] = {}
    for check in checks:
        for cell in cells:
            try:
                if cell not in refused:
                    check(cell)
            except Refused as why:
                refused[cell] = cell.refused(why)
    return refused
