"""Small problems that count how often they are really evaluated."""

import re
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optikit.core.disk.storage import Json
from optikit.core.runtime.generators import global_generators_kept
from optikit.data.task import Task
from optikit.editing.proposer import PROPOSER_PATIENCE
from optikit.functions.calls import Call, Caller
from optikit.functions.task import FunctionTask
from optikit.metrics.score import Score
from optikit.models.messages import TopTokens
from optikit.models.protocol import LanguageModel
from optikit.prompts.programs.task import ProgramTask
from optikit.spaces.params import Params
from optikit.spaces.scalars import Choice, Float, Int
from optikit.study.prepared import PreparedTask, prepare_task
from optikit.study.settings import Settings

SPACE = Params(x=Float(-5, 5), y=Float(0.01, 10, log=True), n=Int(1, 9), kind=Choice(["a", "b", "c"]))
NUMBERS = Params(x=SPACE.parts["x"], y=SPACE.parts["y"])
INSTRUCTION = "Read the note. Think about the weather, and about the season. Say if it is good or bad."
ROWS = [
    (f"{word} on day {n}", label) for n in range(24) for word, label in [("sun", "good"), ("rain", "bad")]
]


@dataclass
class CallCounter:
    calls: int = 0


class StandInModel:
    """Leans to the right label, with noise that depends on the whole prompt."""

    name = identity = "stand-in"

    def __init__(self, counter: CallCounter) -> None:
        self._counter = counter

    def prepare(self) -> None:
        pass

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        return [len(prompt.split()) for prompt in prompts]

    def room(self, labels: Sequence[str], reply_tokens: int = 0) -> int:
        return 512

    def label_logprobs(self, prompts: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        self._counter.calls += len(prompts)
        logits = np.array(
            [np.random.default_rng(zlib.crc32(p.encode())).normal(size=len(labels)) for p in prompts]
        )
        logits[:, -1] += [0.5 if prompt.rfind("sun") > prompt.rfind("rain") else -0.5 for prompt in prompts]
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def label_and_top_logprobs(
        self, prompts: Sequence[str], labels: Sequence[str], count: int
    ) -> tuple[np.ndarray, list[TopTokens]]:
        rows = self.label_logprobs(prompts, labels)
        return rows, [dict(zip(labels, row, strict=True)) for row in rows.tolist()]


class StandInParaphraser:
    identity, samples, patience = "stand-in", False, np.inf

    def reply(self, request: Json, seed: int) -> Json:
        return [f"{word} {request}" for word in ("please", "now", "just")]


class StandInProposer:
    identity, samples, patience = "stand-in proposer", True, PROPOSER_PATIENCE

    def reply(self, request: Json, seed: int) -> Json:
        return in_form_of(str(request), f"Say if the weather is good or bad, by rule {seed % 1000}.")


def in_form_of(request: str, proposal: str) -> str:
    """Return a helper's reply that gives the proposal in the form that the request asks for."""
    if name := re.search(r'<prompt name="(\w+)">', request):
        return f"{name[0]}<rule>{proposal}</rule></prompt>"
    if tag := re.search("<(rule|INS|prompt)>", request):
        return f"{tag[0]}{proposal}</{tag[1]}>"
    return f"```\n{proposal}\n```" if "```" in request else proposal


@dataclass
class StandInWorkers:
    """Makes a whole batch of calls before it gives any output, as workers may."""

    caller: Caller
    order: int
    count: int = 4

    def start(self) -> None:
        pass

    def outputs(self, calls: dict[str, Call]) -> Iterator[tuple[str, Json]]:
        with global_generators_kept():
            return iter([(key, self.caller.in_worker(calls[key])) for key in list(calls)[:: self.order]])


def small_tasks(model: LanguageModel | None, programs: bool) -> Iterator[tuple[PreparedTask, CallCounter]]:
    counter = CallCounter()

    def bowl(point: dict[str, Any], seed: int | None = None) -> float:
        counter.calls += 1
        noise = 0.0 if seed is None else np.random.default_rng(seed).normal() * point["x"]
        x, y, n, kind = point["x"], point["y"], point.get("n", 3), point.get("kind", "b")
        return (x - 1) ** 2 + abs(y - 2) + abs(n - 3) + (kind != "b") + noise

    def bounded(point: dict[str, Any]) -> Score:
        return Score(bowl(point), constraints=[2 - point["x"]])

    def two(point: dict[str, Any]) -> tuple[float, float]:
        return bowl(point), abs(point["x"] + 1)

    settings = Settings(model=model or StandInModel(counter), score_size=10, test_size=4, cache=False)
    for name, noisy in ("function", False), ("noisy function", True):
        for space in SPACE, NUMBERS:
            yield prepare_task(FunctionTask(name, bowl, space, noisy=noisy, repeats=3), settings), counter
    known = [({"x": 4.0, "y": 1.0}, Score(10.0, constraints=[-2.0]))]
    yield (
        prepare_task(FunctionTask("function with a constraint", bounded, NUMBERS, known=known), settings),
        counter,
    )
    yield prepare_task(FunctionTask("function with two objectives", two, NUMBERS), settings), counter
    yield prepare_task(Task.from_rows("labelled task", ROWS, INSTRUCTION), settings), counter
    if programs:
        yield _program(counter), counter


def _program(counter: CallCounter) -> PreparedTask:
    def model(prompts: list[str]) -> list[str]:
        return ["good" if zlib.crc32(prompt.encode()) % 3 else "bad" for prompt in prompts]

    def forecast(row: Sequence[str], llm: Callable[..., str]) -> str:
        with counting:
            counter.calls += 1
        return llm("decide", f"{row[0]}: {llm('guess', row[0])}")

    counting, prompts = threading.Lock(), {"guess": INSTRUCTION, "decide": f"Check the guess. {INSTRUCTION}"}
    task = ProgramTask(
        forecast, ROWS, prompts=prompts, metric=lambda said, row: said == row[1], name="program"
    )
    return prepare_task(task, Settings(model=model, score_size=8, test_size=4, cache=False))
