"""Progress and warnings, on standard error."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.spinner import Spinner

from optikit.core.run import Progress
from optikit.prompts.prompt import Prompt
from optikit.report.single import describe_step
from optikit.report.text import console, duration, plain


class LiveLine(logging.Handler):
    """One line that is redrawn in a terminal. In a pipe, a line for each new best."""

    def __init__(self) -> None:
        super().__init__()
        self.console = console(stderr=True)
        self.latest: tuple[str, Progress] | None = None
        self._spinner = Spinner("dots", "Getting ready")

    def __call__(self, title: str, progress: Progress) -> None:
        previous, self.latest = self.latest, (title, progress)
        if previous is None or previous[0] != title:
            self.console.print(plain(title, "bold"), soft_wrap=True)
        self._spinner.update(text=plain(_status(progress)))
        improved = previous is None or previous[1].incumbent is not progress.incumbent
        # A function's run can improve hundreds of times in a second.
        if improved and progress.score is not None and isinstance(progress.incumbent.candidate, Prompt):
            edits = [describe_step(step) for step in progress.incumbent.steps[-1:]]
            line = f"  {progress.spent.queries:>6,} queries  score {progress.score:.1f}"
            self.console.print(plain("  ".join([line, *edits])), soft_wrap=True)

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        self.console.print(plain(record.getMessage(), style), soft_wrap=True)

    @contextmanager
    def shown(self) -> Iterator["LiveLine"]:
        log = logging.getLogger("optikit")
        level = log.level
        log.addHandler(self)
        log.setLevel(logging.INFO)
        live = Live(self._spinner, console=self.console, transient=True, redirect_stdout=False)
        try:
            if self.console.is_terminal:
                live.start()
            yield self
        finally:
            live.stop()
            log.removeHandler(self)
            log.setLevel(level)


def _status(progress: Progress) -> str:
    spent, budget = progress.spent, progress.budget
    if progress.ended:
        return "Testing on unseen examples"
    parts = [f"{spent.queries:,} of {budget.queries:,} queries"]
    if progress.score is not None:
        parts.append(f"best score {progress.score:.4g}")
    if spent.queries:
        left = spent.seconds / spent.queries * (budget.queries - spent.queries)
        parts.append(
            f"up to {duration(max(0, min(left, (budget.seconds or math.inf) - spent.seconds)))} left"
        )
    return " · ".join(parts)
