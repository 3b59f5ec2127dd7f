"""What the methods share in which a helper model writes the instruction."""

from dataclasses import replace

from optikit.core.budget import Budget
from optikit.core.errors import Refused
from optikit.core.evaluator import Helper
from optikit.prompts.method import PromptMethod, require_queries
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt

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

    def helper(self, problem: PromptProblem) -> Helper:
        """It may write a quarter of what the task's model reads, and always a little more than the start."""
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
