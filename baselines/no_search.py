"""The baseline that does no search, which other methods are measured against."""

from typing import Any

from optikit.core.budget import Budget
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.prompts.method import PromptMethod
from optikit.prompts.programs.problem import ProgramProblem


class NoSearch(PromptMethod):
    """Returns the starting prompt, program or point, and spends nothing.

    Put it in a comparison to show how well you do with no optimization.
    """

    needs = "any problem"
    takes_functions = takes_programs = takes_several_objectives = True

    def check(self, problem: Problem, budget: Budget) -> None:
        if isinstance(problem, ProgramProblem):
            self.require_own_start(shows_examples=False)

    def estimate(self, problem: Problem, budget: Budget) -> tuple[int, Any]:
        return 0, problem.start

    def search(self, run: Run) -> None:
        run.recommend(run.problem.start)
