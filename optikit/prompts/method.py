"""The options that every prompt method has."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import NonNegativeInt, model_validator

from optikit.core.budget import Budget
from optikit.core.errors import InputError, Refused
from optikit.core.method import Method
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.split import balanced, shuffled

Mode = Literal["instruction", "instruction+examples", "examples"]

PAPER_SHOTS = 4
AGNOSTIC = "You will be given a task. Read and understand the task carefully, and appropriately answer {}."


class PromptMethod(Method):
    mode: Mode | None = None
    """What the prompt holds. Unless told, the instruction, with examples if `shots` asks for some."""
    shots: NonNegativeInt | None = None
    """How many examples the prompt shows: 4 in the modes with examples, unless told."""
    start: Literal["task", "agnostic"] = "task"
    """The task's own instruction, or the paper's sentence that only lists the labels."""

    @model_validator(mode="after")
    def _mode_agrees(self) -> Self:
        if self.mode == "instruction" and self.shots:
            raise ValueError(
                "mode=instruction shows no examples. Drop shots, or use mode=instruction+examples"
            )
        if self.mode == "examples" and self.start == "agnostic":
            raise ValueError(
                "mode=examples shows no instruction. Drop start, or use mode=instruction+examples"
            )
        return self

    @property
    def own_model(self) -> str | None:
        """The model that answers in place of the study's, if the method brings one."""
        return None

    def pose(self, problem: PromptProblem, seed: int) -> PromptProblem:
        """Examples that are shown leave the score set, since the prompt holds their answers."""
        shots = (
            self.shots if self.shots is not None else 0 if self.mode in (None, "instruction") else PAPER_SHOTS
        )
        require_shots(problem, shots)
        drawn = balanced(shuffled(problem.examples, f"shots {seed}"), shots)
        shown = tuple(shuffled(drawn, f"order {seed}"))
        start = replace(problem.start, instruction=self.starting_instruction(problem), examples=shown)
        return replace(problem, start=start, examples=tuple(e for e in problem.examples if e not in shown))

    def starting_instruction(self, problem: PromptProblem) -> str:
        if self.mode == "examples":
            return ""
        if self.start == "agnostic":
            *others, last = (f"'{label}'" for label in problem.labels)
            return AGNOSTIC.format(f"{', '.join(others)} or {last}")
        return require_instruction(problem)


def require_instruction(problem: PromptProblem) -> str:
    if not problem.start.instruction:
        raise InputError(f"{problem.task} has no instruction. Give --instruction or --instruction-file.")
    return problem.start.instruction


def require_shots(problem: PromptProblem, shots: int) -> None:
    if shots > len(problem.examples) // 2:
        raise Refused(
            f"{shots} examples are more than half of the score set's {len(problem.examples)}. "
            "Lower shots, or raise --score-size."
        )


def require_queries(budget: Budget, needed: int, step: str) -> None:
    if budget.queries < needed:
        raise Refused(
            f"A budget of {budget.queries:,} queries is too small for one step: {step} takes {needed:,}. "
            "Raise --budget, or lower --score-size."
        )


def require_room(problem: PromptProblem, prompt: Prompt) -> None:
    if not problem.fits(prompt):
        fix = "Lower shots" if prompt.examples else "Shorten the instruction"
        raise Refused(
            f"The prompt takes {problem.count_tokens(prompt)[0]:,} tokens before any input, and the model "
            f"reads {problem.room:,}. {fix}, or choose a model with a longer context."
        )
