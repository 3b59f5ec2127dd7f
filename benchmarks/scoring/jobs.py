"""The work that is timed."""

import random
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import optikit
from optikit.benchmarks.timing import megabytes

GPT2, SMOL, T5 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
LONG_INSTRUCTIONS = ("task019", "task021", "task069", "task137")
BANKING = "Read this message to a bank, and say what the customer is asking about."


class Row(NamedTuple):
    model: str
    tasks: tuple[str, ...]
    shots: int = 0
    prompts: int = 60


ROWS = {
    "gpt2": Row(GPT2, LONG_INSTRUCTIONS),
    "smollm2": Row(SMOL, LONG_INSTRUCTIONS),
    "gpt2-examples": Row(GPT2, ("task109", "task195"), shots=4),
    "t5": Row(T5, ("task109", "task195", "task429", "task843")),
    "t5-banking": Row(T5, ("banking77",), prompts=10),
}


class Job(NamedTuple):
    prompts: list[str]
    labels: tuple[str, ...]


def job_of(row: Row, name: str, data: Path) -> Job:
    """A seeded draw of the task's examples. A small task's are numbered, so that no prompt repeats."""
    if name == "banking77":
        task = optikit.load_task(data / "tables" / "banking77_test.csv", instruction=BANKING)
    else:
        task = optikit.load_task(name, data_dir=data / "natural-instructions")
    examples = random.Random(0).sample(task.examples, len(task.examples))
    prompt = optikit.Prompt(task.instruction or "", task.labels, tuple(examples[: row.shots]))
    inputs = [example.input for example in examples[row.shots :]]
    texts = [f"({i}) " * (i >= len(inputs)) + inputs[i % len(inputs)] for i in range(row.prompts)]
    return Job(list(map(prompt.render, texts)), task.labels)


def our_model(row: Row) -> Any:
    return optikit.load_model(row.model, "cpu", "float32")


def timed(score: Callable[..., np.ndarray], job: Job, *more: Any) -> tuple[float, np.ndarray]:
    # This warms the scorer up, and takes the place of anything that it has kept from its last call.
    score(["Warm up:"], job.labels[:2], *more)
    began = time.perf_counter()
    scores = score(*job, *more)
    return time.perf_counter() - began, scores


def alone(row: Row, data: Path) -> tuple[float, float]:
    """Our seconds for the row's tasks, and the peak memory of this process in MB."""
    model = our_model(row)
    seconds = sum(timed(model.label_logprobs, job_of(row, task, data))[0] for task in row.tasks)
    return seconds, megabytes(resource.getrusage(resource.RUSAGE_SELF))
