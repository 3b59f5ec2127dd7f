"""Label scoring beside plain batches of 8, and its peak memory.

python -m optikit.benchmarks.scoring --data-dir DIR
python -m optikit.benchmarks.scoring --data-dir DIR --memory 1000
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
import transformers

import optikit

MODEL = "openai-community/gpt2"
TASKS = ("task019", "task021", "task069", "task137")
BATCH = 8

Scorer = Callable[[Sequence[str], Sequence[str]], np.ndarray]


def plain_scorer() -> Scorer:
    """The usual way to get exact scores: padded batches, with one pass for labels of a token each."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    @torch.inference_mode()
    def score(prompts: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        endings = [tokenizer.encode(f" {label}") for label in labels]
        scores = np.zeros((len(prompts), len(labels)))
        # Labels that differ in their last token alone share a pass, as anyone would have them do.
        for stem in {tuple(ending[:-1]) for ending in endings}:
            for first in range(0, len(prompts), BATCH):
                rows = [torch.tensor([*tokenizer.encode(p), *stem]) for p in prompts[first : first + BATCH]]
                logits = network(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)).logits
                for i, row in enumerate(rows):
                    read = logits[i, len(row) - len(stem) - 1 : len(row)].log_softmax(-1)
                    for j, ending in enumerate(endings):
                        if tuple(ending[:-1]) == stem:
                            scores[first + i, j] = read[range(len(ending)), ending].sum()
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    return score


def prompts_of(task: optikit.Task, count: int) -> list[str]:
    prompt = optikit.Prompt(task.instruction or "", task.labels)
    return [prompt.render(example.input) for example in islice(cycle(task.examples), count)]


def compare_speed(tasks: list[optikit.Task], count: int) -> None:
    scorers: list[Scorer] = [plain_scorer(), optikit.load_model(MODEL, "cpu").label_logprobs]
    ratios = []
    print(f"{'task':8} {'plain/s':>8} {'ours/s':>8} {'ratio':>6} {'largest difference':>19}")
    for task in tasks:
        rates, scores = [], []
        for score in scorers:
            score(["Warm up:"] * 2, task.labels)
            began = time.perf_counter()
            scores.append(score(prompts_of(task, count), task.labels))
            rates.append(count / (time.perf_counter() - began))
        ratios.append(rates[1] / rates[0])
        difference = np.abs(scores[0] - scores[1]).max()
        print(
            f"{task.name[:7]:8} {rates[0]:8.1f} {rates[1]:8.1f} {ratios[-1]:6.1f} {difference:19.1e}",
            flush=True,
        )
    print(f"Geometric mean of the ratios: {geometric_mean(ratios):.1f}")


def peak_memory(tasks: list[optikit.Task], count: int) -> None:
    model = optikit.load_model(MODEL, "cpu")
    for task in tasks:
        model.label_logprobs(prompts_of(task, count), task.labels)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory at {count:,} examples a task: {peak / 1e9:.2f} GB")


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("tasks", nargs="*", default=TASKS)
    flags.add_argument("--data-dir")
    flags.add_argument("--examples", type=int, default=100)
    flags.add_argument("--memory", type=int, metavar="EXAMPLES", help="measure our peak memory alone")
    given = flags.parse_args()
    tasks = [optikit.load_task(name, data_dir=given.data_dir) for name in given.tasks]
    if given.memory:
        peak_memory(tasks, given.memory)
    else:
        compare_speed(tasks, given.examples)


if __name__ == "__main__":
    main()
