import re
import threading

import pytest

import optikit
from optikit.cli import live
from optikit.cli.live import LiveLine, _status
from optikit.core.budget import Budget, Spend
from optikit.core.run import Incumbent, Progress


@pytest.mark.parametrize(
    ("budget", "shown"),
    [
        (Budget(400, tokens=10**6), "100 of 400 queries · up to 30 s left"),
        (Budget(tokens=10_000), "5,000 of 10,000 tokens · up to 10 s left"),
        (Budget(tokens=10**6, money=0.75), "0.25 of 0.75 in money · up to 20 s left"),
    ],
)
def test_the_progress_line_follows_the_nearest_cap(budget, shown):
    spent = Spend(queries=100, tokens=5000, seconds=10, money=0.25)
    assert _status(Progress(spent, budget, Incumbent(None), None, ended=False)) == shown


def test_a_batch_of_rows_gives_its_count_its_time_left_and_its_bill():
    seen = []

    def model(messages):
        seen.extend((text, spent()) for text, spent in live._with_batch([(live.STARTING, None)]))
        return "good"

    rows = [{"text": f"day {n}", "label": ("good", "bad")[n % 2]} for n in range(40)]
    optikit.evaluate(rows, instruction="Is it good?", model=model, all_rows=True, concurrency=1, cache=False)
    text, bill = seen[-1]
    assert re.fullmatch(r"Answering · row 40 of 40, about \d+ s left for these", text) and bill.tokens


def test_a_pipe_gets_lines_of_progress_while_a_request_is_awaited(monkeypatch):
    monkeypatch.setattr(live, "SECONDS_BETWEEN_LINES", 0.001)
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)
    line, printed, has_printed = LiveLine(quiet=True), [], threading.Semaphore(0)
    line.console.print = lambda text, **_: (printed.append(str(text)), has_printed.release())

    def model(prompts):
        while has_printed.acquire(blocking=False):
            pass
        assert all(has_printed.acquire(timeout=60) for _ in range(2))
        return ["good"] * len(prompts)

    rows = [{"text": f"day {n}", "label": ("good", "bad")[n % 2]} for n in range(500)]
    options = dict(instruction="Read it. Be brief. Is it good?", score_size=10, test_size=10, cache=False)
    with line.shown():
        result = optikit.optimize(rows, "grips:edits=del", model=model, budget=40, monitor=line, **options)
        optikit.predict(result, rows, model=model, progress=line.count_rows)
    spent = r" · spent [\d,]+ tokens$"
    for status in (
        r"grips.*: 10 of 40 queries · best score [\d.]+ · up to \d+ s left",
        "grips.*: Testing on unseen examples",
        r"200 of 500 inputs · about \d+ s left",
    ):
        assert any(re.match(rf"\[\d+:\d\d\] {status}{spent}", text) for text in printed), status
