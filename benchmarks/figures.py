"""The per-run figures behind docs/results.md, in one small file that outlasts the runs' folders.

    python -m optikit.benchmarks.figures [DIR...]

adds the finished runs in those folders to the file, and prints the tables.
"""

import csv
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

import optikit
from optikit.analysis.statistics import Sample, paired
from optikit.models.base import DEFAULT_MODEL
from optikit.report.sheets import short_names
from optikit.study.study_file import read_study_file

FILE = Path(__file__).with_name("figures.csv")
MAIN = FILE.with_name("studies") / "main.toml"
GROUPS = {"confirming": ["050", "363", "517", "575"], "tuning": ["109", "195", "429", "843"]}
KEY = ("task", "method", "budget", "seed")
SPENT = ("queries", "tokens", "helper_calls")
BUDGET, PAPER_BUDGET = "1275", "5100"

Figures = dict[tuple[str, ...], dict[str, str]]


def row_of(run: optikit.Result) -> dict[str, str]:
    """`hits` has a group for each label: a 1 and then a bit for each test example, in hexadecimal."""
    pairs = list(zip(run.test_labels, run.test_predictions, strict=True))
    groups = (
        "".join(str(int(a == b)) for a, b in pairs if a == label) for label in sorted({*run.test_labels})
    )
    return {
        "task": short_names([run.task])[0],
        **{name: str(getattr(run, name)) for name in (*KEY[1:], "uses", *SPENT)},
        "test_value": f"{run.test_value:.2f}",
        "hits": " ".join(f"{int('1' + bits, 2):x}" for bits in groups),
    }


def sample(rows: Sequence[dict[str, str]]) -> Sample:
    seeds = [[f"{int(group, 16):b}"[1:] for group in row["hits"].split()] for row in rows]
    labels = [str(label) for label, bits in enumerate(seeds[0]) for _ in bits]
    return Sample.balanced(100.0 * np.array([list(map(int, "".join(groups))) for groups in seeds]), labels)


def runs_of(figures: Figures, task: str, method: str, budget: str = BUDGET) -> list[dict[str, str]]:
    return [row for key, row in sorted(figures.items()) if key[:3] == (task, method, budget)]


def contrast(figures: Figures, tasks: Sequence[str], weights: dict[tuple[str, str], int], seeds: int) -> str:
    """A weighted sum of methods' test values, with its paired 95% interval."""
    sums = []
    for task in tasks:
        parts = [(x, sample(runs_of(figures, task, *entry)[:seeds])) for entry, x in weights.items()]
        sums.append(replace(parts[0][1], values=np.sum([x * part.values for x, part in parts], axis=0)))
    found, _ = paired(sums)
    return f"{found.value:+z.1f}" + (
        "" if found.low is None else f" ({found.low:+z.1f} to {found.high:+z.1f})"
    )


def print_table(figures: Figures, tasks: Sequence[str], entries: Sequence[tuple[str, str]]) -> None:
    """Over the seeds that every method has on every task."""
    seeds = min(len(runs_of(figures, task, *entry)) for task in tasks for entry in entries)
    print(f"\nSeeds: {seeds}\n\n| Method | Uses |", *(f"{task} |" for task in tasks), end=" ")
    print("Mean | Gain (95% interval) | Queries | Tokens | Helper calls |")
    for method, budget in entries if seeds else ():
        cells = [runs_of(figures, task, method, budget)[:seeds] for task in tasks]
        values, rows = [sample(cell).seed_means.mean() for cell in cells], [x for cell in cells for x in cell]
        gain = {(method, budget): 1, ("no-search", BUDGET): -1}
        columns = [
            f"`{method}`" + f" at {int(budget):,}" * (budget != BUDGET),
            ", ".join(sorted({row["uses"] for row in rows})),
            *(f"{value:.1f}" for value in [*values, fmean(values)]),
            contrast(figures, tasks, gain, seeds) if len(gain) > 1 else "",
            *(f"{fmean(int(row[unit]) for row in rows):,.0f}" for unit in SPENT),
        ]
        print("|", " | ".join(columns), "|")


def print_target(figures: Figures, tasks: Sequence[str]) -> None:
    race, none, offsets, readout = (
        (x, BUDGET) for x in ("race:revision=1", "no-search", "calibrate", "calibrate:fit=readout")
    )
    grips = "grips", PAPER_BUDGET
    print_table(figures, tasks, [none, grips, offsets, readout, race])
    print(
        "\nrace's gain less twice that of grips:", contrast(figures, tasks, {race: 1, grips: -2, none: 1}, 3)
    )
    for other in offsets, readout:
        print(f"race less {other[0]}:", contrast(figures, tasks, {race: 1, other: -1}, 3))
    for task in tasks:
        print(f"race less no-search on {task}:", contrast(figures, [task], {race: 1, none: -1}, 3))


def main(folders: Sequence[str]) -> None:
    rows = list(csv.DictReader(FILE.read_text(encoding="utf-8").splitlines()))
    for folder in folders:
        rows += [
            row_of(run) for run in optikit.load_results(folder) if run.finished and run.model == DEFAULT_MODEL
        ]
    figures = {tuple(row[name] for name in KEY): row for row in rows}
    with FILE.open("w", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for _, row in sorted(figures.items()))
    methods = read_study_file(MAIN).options["methods"]
    print_table(figures, GROUPS["confirming"], [(spec, BUDGET) for _, spec in methods])
    for tasks in GROUPS.values():
        print_target(figures, tasks)


if __name__ == "__main__":
    main(sys.argv[1:])
