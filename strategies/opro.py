"""OPRO (Yang et al. 2023): a helper model reads the scored instructions, and writes a better one."""

import re

from pydantic import NonNegativeInt, PositiveInt

from optikit.core.evaluator import Helper
from optikit.core.run import Run
from optikit.prompts.problem import PromptProblem
from optikit.prompts.proposals import what_to_keep

from .proposing import Proposing, excerpt, rewritten
from .shuffling import permuted

REQUEST = """I am looking for the best instruction to give a language model for a task.

These are examples of the task:

{examples}

These instructions have been tried. They are in order of their scores, and a higher score is better:

{history}{keep}

Write one new instruction that differs from these and will score higher. It must work for any example of \
the task. Put it between <INS> and </INS>, and write nothing else."""


class Opro(Proposing):
    """Has a helper model write new instructions, given the earlier ones and their scores.

    This is OPRO (Yang et al. 2023). Each proposal is scored on the whole score set, and the best one is the
    result. Use it when you have a strong helper model and the whole instruction may be rewritten.
    """

    shown_instructions: PositiveInt = 20
    """The number of instructions that the helper is shown with their scores. They are the best so far."""
    shown_examples: NonNegativeInt = 3
    """The number of the task's examples that the helper is shown. They are drawn again at each step."""
    candidates: PositiveInt = 1
    """The number of proposals in each step. The paper uses 8, which needs far more than the default of 20
    helper calls.
    """

    def propose(self, run: Run, helper: Helper) -> None:
        problem: PromptProblem = run.problem
        prompts, scores = [problem.start], {}
        while True:
            for prompt, outputs in zip(prompts, run.evaluate(prompts), strict=True):
                scores[prompt.instruction] = problem.score(prompt, problem.examples, outputs)
            request = self._request(run, scores)
            proposals = (_instruction(run.ask(helper, request)) for _ in range(self.candidates))
            prompts = [new for text in proposals if (new := rewritten(problem, text))]

    def _request(self, run: Run, scores: dict[str, float]) -> str:
        start, examples = run.problem.start, run.problem.examples
        shown = permuted(examples, run.rng)[: self.shown_examples]
        best = sorted(scores, key=scores.__getitem__)[-self.shown_instructions :]
        return REQUEST.format(
            examples="\n\n".join(
                f"Input: {excerpt(x.input)}" + f"\nRight output: {excerpt(x.label)}" * bool(x.label)
                for x in shown
            ),
            history="\n\n".join(f"<INS>{text}</INS>\nScore: {scores[text]:.3g}" for text in best),
            keep=what_to_keep(start.instruction, start.locked),
        )


def _instruction(reply: str) -> str:
    """Extract the instruction from a reply. A small model often leaves out one tag, or both."""
    after_opening = re.split(r"(?i)<INS>", reply, maxsplit=1)[-1]
    return re.split(r"(?i)</?INS>|\nScore:", after_opening)[0].strip()
