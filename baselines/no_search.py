"""The row that every other is measured against."""

from optikit.core.run import Run
from optikit.prompts.method import PromptMethod


class NoSearch(PromptMethod):
    """Returns the starting prompt, and spends nothing."""

    needs = "any problem"
    takes_functions = True

    def search(self, run: Run) -> None:
        run.recommend(run.problem.start)
