"""Progress and warnings, on standard error."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.spinner import Spinner

from optikit.core.disk.secrets import hidden
from optikit.core.meter import Bill, Meter
from optikit.core.run import Progress
from optikit.core.runtime.tally import Tally
from optikit.prompts.programs.program import Program
from optikit.prompts.prompt import Prompt
from optikit.report.numbers import duration, money
from optikit.report.run.candidates import describe_step, show_candidate
from optikit.report.text import console, plain

OWN_SCORE = "the same prompt, by the method's own measure"
STARTING, SECONDS_BETWEEN_LINES = "Getting ready", 30

Line = tuple[str, Callable[[], Bill]]
"""The status of a piece of work, and a function that gives what it has spent by now."""


class LiveLine(logging.Handler):
    """One line that is redrawn in a terminal, and printed every half minute anywhere else.

    Unless it is `quiet`, each new best gets a line that stays.
    """

    def __init__(self, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet
        self.console = console(stderr=True)
        self._latest: tuple[str, Progress] | None = None
        self._running: dict[str, Progress] = {}
        self._heading = ""
        self._spinner = Spinner("dots", STARTING)
        self._began = time.monotonic()
        self._for_log: list[Line] = [(STARTING, Bill)]

    def __call__(self, title: str, progress: Progress) -> None:
        if not self._quiet:
            self._show_news(title, progress)
        self._latest, self._running[title] = (title, progress), progress
        if progress.ended:
            del self._running[title]
        runs = self._running or {title: progress}
        lines = [f"{name}: {_status(now)}" for name, now in runs.items()]
        self._for_log = [(line, _spending(now)) for line, now in zip(lines, runs.values(), strict=True)]
        if self._quiet or len(self._running) > 1:
            self._spinner.update(text=plain("\n  ".join(lines)))
        else:
            self._spinner.update(text=plain(_status(next(iter(self._running.values()), progress))))

    def _show_news(self, title: str, progress: Progress) -> None:
        previous, best = self._running.get(title), progress.incumbent
        # A function's run can improve hundreds of times in a second.
        shows = isinstance(best.candidate, Prompt | Program) and progress.score is not None
        improved = shows and (previous is None or previous.incumbent != best)
        # Runs on several workers take turns.
        if previous is None or (improved and title != self._heading):
            self._heading = title
            self.console.print(plain(title, "bold"), soft_wrap=True)
        if improved:
            places = 3 if 0 < abs(progress.score or 0) < 1 else 1
            line = f"  {progress.spent.queries:>6,} queries  score {progress.score:.{places}f}"
            # GrIPS, for one, adds a bonus to the score of the prompt that it starts from.
            same = previous and previous.score is not None and previous.incumbent.candidate == best.candidate
            change = [OWN_SCORE] if same else [describe_step(x, rows=False) for x in hidden(best.steps[-1:])]
            if not (same and previous and f"{previous.score:.{places}f}" == f"{progress.score:.{places}f}"):
                self.console.print(plain("  ".join([line, *change])), soft_wrap=True)

    def count_rows(self, done: int, total: int) -> None:
        left = (time.monotonic() - self._began) / done * (total - done)
        status, meter = f"{done:,} of {total:,} inputs · about {duration(left)} left", Meter.current()
        self._for_log = [(status, lambda: meter.total)]
        self._spinner.update(text=status)

    def _log_progress(self, has_ended: threading.Event) -> None:
        """It has its own thread, so that a line also comes while a long request is awaited."""
        while not has_ended.wait(SECONDS_BETWEEN_LINES):
            minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
            for status, spending in _with_batch(self._for_log):
                spent = f" · spent {bill.in_words()}" if any(bill := spending()) else ""
                self.console.print(plain(f"[{minutes}:{seconds:02}] {status}{spent}"), soft_wrap=True)

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        self.console.print(plain(hidden(record.getMessage()), style), soft_wrap=True)

    @contextmanager
    def shown(self) -> Iterator["LiveLine"]:
        log = logging.getLogger("optikit")
        level = log.level
        log.addHandler(self)
        log.setLevel(logging.INFO)
        live = Live(self._spinner, console=self.console, transient=True, redirect_stdout=False)
        has_ended = threading.Event()
        try:
            if self.console.is_interactive:
                live.start()
            else:
                threading.Thread(target=self._log_progress, args=[has_ended], daemon=True).start()
            yield self
        except KeyboardInterrupt as interruption:
            # Only work that can resume leaves a note.
            if notes := getattr(interruption, "__notes__", ()):
                self._show_best()
                self.console.print(plain(f"\n{' '.join(notes)}"), soft_wrap=True)
            raise
        finally:
            has_ended.set()
            live.stop()
            log.removeHandler(self)
            log.setLevel(level)

    def _show_best(self) -> None:
        if self._latest:
            title, progress = self._latest
            score = "" if progress.score is None else f", with a score of {progress.score:.4g}"
            summary = (
                f"\nInterrupted {title} after {progress.spent.queries:,} queries. The best so far{score}:"
            )
            self.console.print(plain(summary, "bold"))
            best = hidden(progress.incumbent)
            show_candidate(self.console, best.candidate, best.steps)


def _with_batch(lines: list[Line]) -> list[Line]:
    """Add how far the running batch has got, which is all that is known of a test or a probe."""
    if not (tally := Tally.latest) or len(lines) > 1:
        return lines
    [(status, _)], left = lines, tally.seconds_left
    rows = f"row {tally.done + 1:,} of {tally.total:,}"
    if left is not None and " left" not in status:
        rows += f", about {duration(left)} left for these"
    return [(f"{'Answering' if status == STARTING else status} · {rows}", lambda: tally.meter.total)]


def _spending(progress: Progress) -> Callable[[], Bill]:
    """A run in this process has its meter here, which also sees its test. A worker only sends progress."""
    meter, spent = Meter.current(), progress.spent
    return lambda: meter.total if any(meter.total) else Bill(spent.money, spent.tokens)


def _status(progress: Progress) -> str:
    """Show progress towards the cap that is nearest."""
    spent, budget = progress.spent, progress.budget
    if progress.ended:
        return "Testing on unseen examples"
    caps = {
        unit: cap for unit, cap in budget.caps().items() if unit in ("queries", "tokens", "money") and cap
    }
    unit = max(caps, key=lambda x: getattr(spent, x) / caps[x], default="queries")
    used, cap = getattr(spent, unit), getattr(budget, unit)
    parts = [f"{money(used)} of {money(cap)} in money" if unit == "money" else f"{used:,} of {cap:,} {unit}"]
    if progress.score is not None:
        parts.append(f"best score {progress.score:.4g}")
    if spent.queries and used:
        left = spent.seconds / used * (cap - used)
        parts.append(
            f"up to {duration(max(0, min(left, (budget.seconds or math.inf) - spent.seconds)))} left"
        )
    return " · ".join(parts)
