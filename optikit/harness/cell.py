"""One run of a study: a task, a method and a seed."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

from optikit.core.budget import StopReason
from optikit.core.driver import run_method
from optikit.core.errors import Refused
from optikit.core.method import Method
from optikit.core.run import Progress
from optikit.harness.examiner import Examiner
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.harness.store import JOURNAL
from optikit.prompts.evaluator import PromptEvaluator
from optikit.prompts.method import require_room
from optikit.prompts.problem import PromptProblem
from optikit.tasks.split import Split
from optikit.tasks.task import Task

Monitor = Callable[[str, Progress], None]
"""Called with the run's title after each request."""


@dataclass(frozen=True)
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

    def refusal(self) -> Result | None:
        """Checked before the weights load. Only the last step needs even the tokenizer."""
        try:
            self.method.check(self.problem, self.settings.caps)
            require_room(self.problem, self.problem.start)
        except Refused as why:
            return self._result(stop_reason=StopReason.REFUSED, message=str(why))
        return None

    def run(self, examiner: Examiner, folder: Path | None, monitor: Monitor | None) -> Result:
        settings = self.settings
        try:
            outcome = run_method(
                self.method,
                self.problem,
                PromptEvaluator(settings.language_model),
                settings.caps,
                self.seed,
                journal=folder and folder / JOURNAL,
                cache=settings.shared_cache,
                watch=monitor and partial(monitor, f"{self.spec} · {self.task.name} · seed {self.seed}"),
            )
        except Refused as why:
            return self._result(stop_reason=StopReason.REFUSED, message=str(why))
        # The model may be what failed, and half a search is no result of the method.
        failed = outcome.reason == StopReason.FAILED
        return self._result(
            stop_reason=outcome.reason,
            message=outcome.message,
            planned_by_budget=outcome.planned_by_budget,
            start=self.problem.start,
            prompt=outcome.best.candidate,
            steps=outcome.best.steps,
            folder=folder and str(folder),
            **asdict(outcome.spent),
            **({} if failed else examiner.measure(self.problem, outcome.best.candidate)),
        )

    @property
    def _result(self) -> Callable[..., Result]:
        model, caps = self.settings.language_model.name, self.settings.caps
        return partial(Result, task=self.task.name, model=model, method=self.spec, seed=self.seed, caps=caps)
