"""Times `label_logprobs` and a peer in turn, in one process.

python -m optikit.benchmarks.scoring DATA                          # needs optikit[benchmark]
python -m optikit.benchmarks.scoring DATA --peer plain --batch 8 --rows gpt2
python -m optikit.benchmarks.scoring DATA --peer none --prompts 1000

DATA holds natural-instructions/ and tables/banking77_test.csv.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from optikit.benchmarks.scoring.jobs import ROWS, Job, Row, alone, job_of, our_model, timed
from optikit.benchmarks.scoring.limit import Multiplier, operations
from optikit.benchmarks.scoring.peers import PEERS

TOLERANCE = 1e-3


def best_batch(peer: Any, job: Job) -> int:
    """Doubles until two sizes in a row are slower than the best."""
    half, seconds = Job(job.prompts[: len(job.prompts) // 2], job.labels), {}
    for batch in (2**power for power in range(9)):
        seconds[batch], _ = timed(peer, half, batch)
        best = min(seconds, key=seconds.__getitem__)
        if batch >= min(4 * best, len(half.prompts) * len(half.labels)):
            break
    return best


def race(row: Row, multiplier: Multiplier, given: argparse.Namespace) -> None:
    model, peer = our_model(row), PEERS[given.peer](row.model)
    jobs = {task: job_of(row, task, given.data) for task in row.tasks}
    batch = given.batch or best_batch(peer, jobs[row.tasks[0]])
    ratios, shares = [], []
    for task, job in jobs.items():
        rounds, work, difference = [], operations(model, job), 0.0
        for _ in range(given.rounds):
            before = multiplier.sustained()
            ours, scores = timed(model.label_logprobs, job)
            machine = (before + multiplier.sustained()) / 2
            theirs, expected = timed(peer, job, batch)
            difference = np.abs(scores - expected).max(initial=difference)
            if not difference <= TOLERANCE:
                raise SystemExit(f"On {task} our scores differ from {given.peer}'s by {difference:.1e}.")
            rounds.append(
                (row.prompts / ours, row.prompts / theirs, theirs / ours, work / ours / machine, machine)
            )
        rate, their_rate, ratio, share, machine = map(median, zip(*rounds, strict=True))
        ratios.append(ratio)
        shares.append(share)
        print(
            f"  {task}: {rate:.1f} prompts/s against {their_rate:.2f}, {ratio:.2f} times, "
            f"{share:.0%} of {machine / 1e9:.0f} GFLOPS, scores within {difference:.0e}",
            flush=True,
        )
    print(
        f"  Geometric mean: {geometric_mean(ratios):.2f} times {given.peer} at batch {batch}, "
        f"{geometric_mean(shares):.0%} of the limit",
        flush=True,
    )


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA")
    flags.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    flags.add_argument("--peer", choices=[*PEERS, "none"], default="lm-eval")
    flags.add_argument("--batch", type=int, help="the peer's; by default its best on a row's first task")
    flags.add_argument("--prompts", type=int, help="for each task")
    flags.add_argument("--rounds", type=int, default=3)
    given = flags.parse_args()
    rows = {name: ROWS[name]._replace(prompts=given.prompts or ROWS[name].prompts) for name in given.rows}
    # First, and each in a new process, so that no other model counts towards the peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, row in rows.items():
            seconds, peak = pool.submit(alone, row, given.data).result()
            print(
                f"{name} alone, {row.prompts:,} prompts a task: {seconds:.1f} s, {peak:,.0f} MB", flush=True
            )
    if given.peer != "none":
        multiplier = Multiplier()
        print(f"This machine's fastest single product ran at {multiplier.burst / 1e9:.0f} GFLOPS.")
        for name, row in rows.items():
            print(name)
            race(row, multiplier, given)


if __name__ == "__main__":
    main()
