"""What the methods share in which a helper model writes the instruction."""

import logging
from abc import abstractmethod
from dataclasses import replace

from optikit.core.budget import Budget
from optikit.core.errors import Refused
from optikit.core.evaluator import Helper
from optikit.core.run import Run
from optikit.prompts.method import PromptMethod, require_queries
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt

log = logging.getLogger(__name__)

# Of an input or a reply, so that a few of them fit a small helper's context.
SHOWN_CHARACTERS = 1000
MAX_PROPOSAL_TOKENS = 1024


class Proposing(PromptMethod):
    needs = "a labelled task with an instruction, and a model that proposes"

    proposer: str | None = None
    """A model by name or folder, a served one as openai:NAME, or file.py:function. Unless told, the study's
    model if it is served or a function, and else HuggingFaceTB/SmolLM2-360M-Instruct."""

    def check(self, problem: PromptProblem, budget: Budget) -> None:
        require_queries(budget, 2 * len(problem.examples), "scoring the start and one candidate")
        if not problem.start.instruction:
            raise Refused("mode=examples leaves no instruction to rewrite. Change mode.")

    def search(self, run: Run) -> None:
        try:
            self.propose(run, self._helper(run.problem))
        finally:
            if run.spent.helper_calls and run.spent.queries == len(run.problem.examples):
                log.warning("No proposal was new and fitted the model, so none was scored. Change proposer.")

    @abstractmethod
    def propose(self, run: Run, helper: Helper) -> None:
        """Until the budget or the helper's calls end. The best prompt on the score set is the result."""

    def _helper(self, problem: PromptProblem) -> Helper:
        """It may write a quarter of what the task's model reads, or as much as the start if that is more."""
        [own] = problem.count_tokens(problem.start)
        return problem.proposer(self.proposer, min(max(problem.room // 4, own), MAX_PROPOSAL_TOKENS))


def rewritten(problem: PromptProblem, instruction: str) -> Prompt | None:
    """The start with this instruction, and the locked text that it left out. `None` if it is of no use."""
    start = problem.start
    dropped = [part for part in start.locked if part not in instruction]
    prompt = replace(start, instruction=" ".join([instruction, *dropped]))
    return prompt if instruction and problem.fits(prompt) else None


def excerpt(text: str) -> str:
    return text[:SHOWN_CHARACTERS] + "…" * (len(text) > SHOWN_CHARACTERS)
