"""What a method is told of a program: its prompts and the score set, and never the function or a test row."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from optikit.core.problem import Problem
from optikit.core.storage import Json
from optikit.models.base import Model
from optikit.programs.program import Demo, Program
from optikit.programs.rows import row_of
from optikit.prompts.helpers import Helpers
from optikit.tasks.task import Example

# A run has succeeded if its score is within this share of the scores' range from the best.
NEAR_THE_BEST = 0.1


@dataclass(frozen=True)
class ProgramProblem(Problem[Program, Example]):
    task: str
    metric_name: str
    traced: bool
    """Whether the program calls `llm`. With a client of its own, no call is seen, and none can be shown."""
    _model: Model = field(repr=False)
    device: str = "auto"
    _helper_options: dict[str, float | None] = field(default_factory=dict, repr=False)
    max_prompt_tokens: int | None = field(default=None, kw_only=True)

    def score(self, candidate: Program, examples: Sequence[Example], outputs: Sequence[Json]) -> float:
        return round(fmean(output["score"] for output in outputs), 9)

    @property
    def helpers(self) -> Helpers:
        return Helpers(self._model, self.device, self._helper_options)

    @property
    def is_local(self) -> bool:
        return not self._model.proposes

    def demos(self, name: str, examples: Sequence[Example], outputs: Sequence[Json]) -> dict[Example, Demo]:
        """Return the last call of a prompt in each run that succeeded."""
        good = succeeded([output["score"] for output in outputs])
        return {
            example: Demo(call["input"], call["reply"], row_of(example).id)
            for example, output, ok in zip(examples, outputs, good, strict=True)
            if ok and not output.keys() & {"error", "cut"}
            for call in output["calls"]
            if call["prompt"] == name and call["reply"]
        }


def succeeded(scores: Collection[float]) -> list[bool]:
    """A user's metric has no known scale, so the best of these scores shows what success is."""
    low, high = min(scores), max(scores)
    return [score >= high - NEAR_THE_BEST * (high - low) and (low < high or high > 0) for score in scores]


def full_marks(scores: Collection[float]) -> float:
    """Return the score that cannot be beaten if these show a usual scale, and otherwise infinity.

    Where every score is 1, that may as well be the worst grade.
    """
    return max(scores) if max(scores) == 100 or max(scores) == 1 > min(scores) else math.inf
