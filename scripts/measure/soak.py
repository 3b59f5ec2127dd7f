"""Seeded mixes of kills, signals, refusals, outages and rate limits, checked against the server's own bill.

python -m scripts.measure.soak --mixes 200
python -m scripts.measure.soak --mixes 200 --program
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from optikit.benchmarks.mock_server import MODEL, Body, Error, MockServer
from optikit.cli.main import main as command
from optikit.core.meter import Meter
from optikit.results.folder import BILL, RESULT
from optikit.testing.problems import in_form_of

INPUT_PRICE, OUTPUT_PRICE = 1.0, 4.0
TEST_ROWS = 20
INSTRUCTION = "Read the note and the weather then say good or bad"
METHODS = (
    "grips:level=word,edits=del+swap+par",
    "opro",
    "race:moves=template+propose",
    "calibrate",
    "random:level=word",
)
PROGRAM_METHODS = ("race", "gepa", "opro", "grips:level=word,edits=del", "example-search:shots=2")
PROGRAM = f"""
import optikit

def forecast(row, llm):
    return llm("check", f"{{row['text']}} {{llm('guess', row['text'])}}")

prompts = {{"guess": "{INSTRUCTION}", "check": "Check the guess and say good or bad"}}
task = optikit.ProgramTask(forecast, "notes.csv", prompts=prompts, metric="judge:rubric.txt")
"""
SIGNALS = {"kill": signal.SIGKILL, "term": signal.SIGTERM, "interrupt": signal.SIGINT}
# What a run may differ in from an undisturbed one.
SPEND = (
    "seconds",
    "test_seconds",
    "money",
    "test_money",
    "helper_money",
    "tokens_read",
    "tokens_written",
    "curve_costs",
    "made_at",
)
MAX_STARTS = 20
SLOW_IMPORTS = [
    "openai",
    "optikit.api.optimize",
    "optikit.cli.commands",
    "optikit.editing.phrases.levels",
    "scipy.optimize",
    "scipy.stats",
]


def replies(prompt: str) -> dict[str, float]:
    if "Is ice cold" in prompt:
        return {"Yes": 0.9, "No": 0.1}
    if "by this rubric" in prompt:
        judged = json.loads(prompt[prompt.index("{") :])
        return {f"Grade: {5 if judged['reply'] == judged['input']['label'] else 1}": 1.0}
    if any(words in prompt for words in ("other ways", "<INS>", "<rule>", "<prompt name=", "```")):
        return {in_form_of(prompt, f"Judge the sky by rule {len(prompt)}."): 1.0}
    sunny = prompt.rfind("sun ") > prompt.rfind("rain ")
    return {"good": 0.8, "bad": 0.2} if sunny or len(prompt) % 3 == 0 else {"good": 0.3, "bad": 0.7}


class Mix:
    """One command, and all that goes wrong while it is run again and again."""

    def __init__(self, seed: int, folder: Path, server: MockServer, context: Any, program: bool) -> None:
        self._draw = draw = random.Random(seed)
        self._folder, self._server, self._context = folder, server, context
        server.gives = draw.choice([("top-k",), ("top-k",), ("echo", "top-k"), ()])
        server.thinking, server.delay = draw.choice([0, 0, 300]), 0.002
        fixed, self._refused = draw.choice([1, 4, None]), f"rain {draw.randrange(60)};"
        self.concurrency = fixed or TEST_ROWS  # No batch is larger.
        rows = (
            f"{word} {n};,{label}" for n in range(30) for word, label in [("sun", "good"), ("rain", "bad")]
        )
        (folder / "notes.csv").write_text("\n".join(["text,label", *rows]))
        (folder / "app.py").write_text(PROGRAM)
        (folder / "rubric.txt").write_text("The reply is the row's label.")
        task = ["app.py:task"] if program else ["notes.csv", "--instruction", INSTRUCTION]
        methods = PROGRAM_METHODS if program else [x for x in METHODS if server.gives or x != "calibrate"]
        self._flags = [
            *("optimize", *task, "--method", draw.choice(methods)),
            *("--model", MODEL, "--base-url", server.url, *(["--concurrency", str(fixed)] if fixed else [])),
            *("--input-price", str(INPUT_PRICE), "--output-price", str(OUTPUT_PRICE), "--max-wait", "1"),
            *(
                "--budget",
                "70",
                "--score-size",
                "10",
                "--test-size",
                str(TEST_ROWS),
                "--max-helper-calls",
                "5",
            ),
            draw.choice(["--cache", "--no-cache"]),
        ]
        self._events: dict[int, str] = {}
        self._errors: list[Error] = []
        self.happened: Counter[str] = Counter()
        server.fault = self._fault

    @property
    def bill(self) -> float:
        return (self._server.read * INPUT_PRICE + self._server.written * OUTPUT_PRICE) / 1e6

    def check(self) -> None:
        """Raise `AssertionError` if a promise is broken."""
        draw, server = self._draw, self._server
        assert self._start("undisturbed") == 0, "the undisturbed run failed"
        expected, needed, requests = self._result("undisturbed"), self._paid_rows(), len(server.requests)
        cap = round(self.bill * draw.uniform(0.8, 2.5), 6) if draw.random() < 0.5 else None
        kinds = [*SIGNALS, "outage", "fault", "rate limit", "long rate limit"]
        self._events = {draw.randint(1, requests): draw.choice(kinds) for _ in range(draw.randint(2, 6))}
        server.requests, server.answered = [], []
        server.read = server.written = 0
        for _ in range(MAX_STARTS):
            before, began = len(self._events), time.time_ns()
            status = self._start("disturbed", *(["--max-money", str(cap)] if cap is not None else []))
            assert cap is None or self.bill <= cap, f"the bill of {self.bill} passed the cap of {cap}"
            assert self._reported(began) >= self.bill - 1e-12, f"the bill of {self.bill} was not reported"
            if status == 0 or (cap is not None and len(self._events) == before):
                break
        self.happened["capped" if cap else "uncapped"] += 1
        self.happened["finished"] += status == 0
        if cap is None:
            assert status == 0 and self._result("disturbed") == expected, "the result changed"
            stops = sum(self.happened[kind] for kind in (*SIGNALS, "outage", "long rate limit"))
            per_row = 2 if "echo" in server.gives else 1
            twice = self._paid_rows() - needed
            assert twice <= stops * self.concurrency * per_row, f"{twice} requests were paid twice"

    def _fault(self, number: int, body: Body) -> Error | None:
        match kind := self._events.pop(number, None):
            case "outage":
                self._errors = [Error(503)] * 7 * self.concurrency
            case "fault":
                self._errors = [Error(500)]
            case "rate limit":
                self._errors = [Error(429, header=("Retry-After-Ms", "20"))] * self._draw.randint(1, 8)
            case "long rate limit":
                self._errors = [Error(429, header=("Retry-After", "3600"))]
            case str():
                os.kill(self._process.pid, SIGNALS[kind])
        self.happened.update([kind] if kind else [])
        if self._errors:
            return self._errors.pop()
        if self._refused in json.dumps(body):
            self.happened["refusal"] += 1
            return Error(400, "The prompt was filtered")
        return None

    def _start(self, out: str, *more: str) -> int:
        self._errors = []
        self._process = self._context.Process(target=_run, args=(self._folder, out, [*self._flags, *more]))
        self._process.start()
        self._process.join()
        while self._server.in_flight:  # The server bills a request even if its client is gone.
            time.sleep(0.005)
        return self._process.exitcode

    def _paid_rows(self) -> int:
        return sum("Is ice cold" not in json.dumps(body) for body in self._server.answered)

    def _stored(self, out: str, name: str) -> Path | None:
        return next(self._folder.glob(f"{out}/runs/*/*/seed-0/{name}"), None)

    def _result(self, out: str) -> dict[str, Any]:
        file = self._stored(out, RESULT)
        return {key: x for key, x in json.loads(file.read_text()).items() if key not in SPEND} if file else {}

    def _reported(self, began: int) -> float:
        """A command that ends with a result reports in it. Any other leaves its bill for the next."""
        result, bill = self._stored("disturbed", RESULT), self._stored("disturbed", BILL)
        if result and (result.stat().st_mtime_ns > began or not bill):
            stored = json.loads(result.read_text())
            return stored["money"] + stored["test_money"]
        return Meter(file=bill).total.money


def _run(folder: Path, out: str, flags: list[str]) -> None:
    os.chdir(folder)
    os.environ.update(OPTIKIT_CACHE=f"cache-{out}", NO_PROXY="127.0.0.1", OPENAI_API_KEY="none")
    # The mock speaks plain HTTP, so each client is spared reading hundreds of certificates.
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_DIR"] = str(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    sys.stdout = sys.stderr = Path("output.txt").open("a", buffering=1)  # noqa: SIM115
    sys.exit(command([*flags, "--out", out]))


def soak(seed: int, context: Any, program: bool = False) -> Counter[str]:
    """Run one mix, in processes of this multiprocessing context. Return how often each thing happened."""
    with TemporaryDirectory() as folder, MockServer(replies) as server:
        mix = Mix(seed, Path(folder), server, context, program)
        try:
            mix.check()
        except AssertionError as broken:
            raise AssertionError(
                f"Mix {seed}: {broken}\n{Path(folder, 'output.txt').read_text()[-2000:]}"
            ) from None
        return mix.happened


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--mixes", type=int, default=200)
    flags.add_argument("--first", type=int, default=0, help="the first mix's seed")
    flags.add_argument("--program", action="store_true", help="search a program of two steps, with a judge")
    given, context = flags.parse_args(), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SLOW_IMPORTS)
    happened: Counter[str] = Counter()
    for seed in range(given.first, given.first + given.mixes):
        try:
            happened += soak(seed, context, given.program)
        except AssertionError as broken:
            happened["broken"] += 1
            print(broken, flush=True)
    print(dict(happened))
    sys.exit(bool(happened["broken"]))


if __name__ == "__main__":
    main()
