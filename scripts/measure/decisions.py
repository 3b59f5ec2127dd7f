"""Simulates the intervals and verdicts of docs/decisions.md. benchmarks/README.md has the figures.

python -m scripts.measure.decisions mix groups margin gains
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from optikit.analysis.margins import worst_gain
from optikit.analysis.real_mix import at_real_mix
from optikit.analysis.samples import sample_at_mix
from optikit.analysis.statistics import Interval, Sample, paired, t_interval
from optikit.metrics.labels import AtMix
from optikit.metrics.positive import OfOneLabel
from optikit.metrics.registry import METRICS, Metric
from optikit.results.findings import Figure
from optikit.study.prepared.findings import difference_of
from scripts.measure.simulation import zipf

STUDIES, VERDICTS = 2000, 1000
MARGIN = 2.0
BALANCED = METRICS["balanced_accuracy"]


class Groups(NamedTuple):
    number: int
    alike: float = 0.5
    """The share of a row's luck that it has in common with its group."""
    uneven: float = 0.0
    """The standard deviation of the logarithm of a group's size."""

    def __str__(self) -> str:
        return f"{self.number}{' uneven' if self.uneven else ''} groups"

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        sizes = np.exp(self.uneven * rng.normal(size=self.number))
        return np.unique(rng.choice(self.number, rows, p=sizes / sizes.sum()), return_inverse=True)[1]


def luck(rows: int, groups: np.ndarray | None, alike: float, rng: np.random.Generator) -> np.ndarray:
    """Return a standard normal number for each row, of which its group's rows share a part."""
    own = rng.normal(size=rows)
    return own if groups is None else (1 - alike) ** 0.5 * own + alike**0.5 * rng.normal(size=rows)[groups]


def answers(gold: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> list[str]:
    """A wrong answer is any other label."""
    labels = gold.max() + 1
    return list(map(str, np.where(right, gold, (gold + rng.integers(1, labels, len(gold))) % labels)))


def two_prompts(
    rows: int, gain: float, changed: float, groups: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows each of two prompts gets right. They differ on the share `changed`."""
    change, usual = luck(rows, groups, 0.5, rng), luck(rows, groups, 0.5, rng) < ndtri(0.8)
    lost, won = change < ndtri((changed - gain / 100) / 2), change > -ndtri((changed + gain / 100) / 2)
    return (usual | lost) & ~won, (usual | won) & ~lost


def at_mix(name: str, rare: float = 0.5) -> Metric:
    """Return a metric for a file of two labels, of which the second has this share."""
    return Metric(name, AtMix(name, {"0": 1 - rare, "1": rare}))


def sample_of(gold: np.ndarray, said: list[str], metric: Metric, groups: Sequence[int] = ()) -> Sample:
    labels = list(map(str, gold))
    if isinstance(metric.of_set, AtMix):
        return sample_at_mix(metric.of_set, labels, [said], groups)
    parts = () if metric.name == "balanced_accuracy" else metric.parts(labels, said, groups)
    return Sample.of_runs(labels, [said], [parts], groups)


def covers(found: Figure | Interval, truth: float) -> bool:
    return found.low is not None and found.high is not None and found.low <= truth <= found.high


def mix_coverage(
    shares: Sequence[float],
    sizes: Sequence[int],
    recalls: Sequence[float],
    design: Groups | None,
    studies: int,
) -> np.ndarray:
    """Return the coverage for accuracy, macro-F1, and the last label's precision, recall and F1."""
    rng, gold, count = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes), len(sizes)
    hits, misses = np.multiply(shares, recalls), np.multiply(shares, np.subtract(1, recalls))
    flagged = hits + (misses.sum() - misses) / (count - 1)
    f1 = 2 * hits / (flagged + shares)
    truths = 100 * np.array([hits.sum(), f1.mean(), hits[-1] / flagged[-1], recalls[-1], f1[-1]])
    mix, covered = {str(n): share for n, share in enumerate(shares)}, []
    for _ in range(studies):
        groups = design.draw(len(gold), rng) if design else None
        right = luck(len(gold), groups, design.alike if design else 0, rng) < ndtri(recalls)[gold]
        numbers = [] if groups is None else groups.tolist()
        found = at_real_mix(list(map(str, gold)), answers(gold, right, rng), mix, numbers)
        last = found.labels[str(count - 1)]
        figures = found.accuracy, found.macro_f1, last.precision, last.recall, last.f1
        covered.append(list(map(covers, figures, truths)))
    return 100 * np.mean(covered, axis=0)


def group_coverage(design: Groups, metric: Metric, studies: int) -> np.ndarray:
    """Return the coverage of a value and of a gain of 3, and of the value if the groups are ignored."""
    rng, gold, covered = np.random.default_rng(0), np.arange(300) % 2, []
    value = 0.8 * 80 + (20 + 3) / 2  # The rows that the prompts agree on, and those that the new one wins.
    for _ in range(studies):
        groups = design.draw(len(gold), rng)
        said = [answers(gold, right, rng) for right in two_prompts(len(gold), 3, 0.2, groups, rng)]
        old, new = (sample_of(gold, one, metric, groups.tolist()) for one in said)
        gain, _ = paired([new.minus(old)])
        found = t_interval([new]), gain, t_interval([sample_of(gold, said[1], metric)])
        covered.append(list(map(covers, found, (value, 3, value))))
    return 100 * np.mean(covered, axis=0)


def passes(
    sizes: Sequence[int], changed: float, design: Groups | None, metric: Metric, gain: float, studies: int
) -> float:
    """Return how often a prompt with this true gain is established to be within the margin."""
    rng, gold, passed = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes), 0
    for _ in range(studies):
        gold = rng.permutation(gold)
        groups = design.draw(len(gold), rng) if design else None
        numbers = [] if groups is None else groups.tolist()
        both = two_prompts(len(gold), gain, changed, groups, rng)
        old, new = (sample_of(gold, answers(gold, right, rng), metric, numbers) for right in both)
        worst = worst_gain(old, new)
        passed += worst is not None and worst > -MARGIN
    return 100 * passed / studies


def mix() -> Iterator[str]:
    yield "| Design | Accuracy | Macro-F1 | Precision | Recall | F1 |"
    skewed = (0.7 ** np.arange(15) / (0.7 ** np.arange(15)).sum()).tolist()
    rare = [0.98, 0.02], [200, 100], [0.9, 0.85]
    designs: dict[str, tuple[Sequence[float], Sequence[int], Sequence[float], Groups | None]] = {
        "2% positive, 10% false alarms": (*rare, None),
        "2% positive, 2% false alarms": ([0.98, 0.02], [200, 100], [0.98, 0.85], None),
        "2% positive, 30 positive test rows": ([0.98, 0.02], [270, 30], [0.95, 0.8], None),
        "13% positive": ([0.87, 0.13], [150, 150], [0.8, 0.7], None),
        "3 labels": ([0.6, 0.3, 0.1], [100] * 3, [0.8, 0.6, 0.7], None),
        "15 labels": (skewed, [20] * 15, [0.7] * 15, None),
        "77 labels, the commonest on 20% of the rows": (zipf(77), [4] * 77, [0.7] * 77, None),
        "2% positive, 100 uneven groups": (*rare, Groups(100, uneven=1)),
        "2% positive, 30 groups": (*rare, Groups(30)),
        "13% positive, 10 groups": ([0.87, 0.13], [150, 150], [0.8, 0.7], Groups(10)),
    }
    for name, design in designs.items():
        is_slow = len(design[0]) > 15
        yield _line(name, *mix_coverage(*design, STUDIES // 10 if is_slow else STUDIES))


def groups() -> Iterator[str]:
    yield "| Design | Value | Gain | Value, ignoring groups |"
    for design in Groups(100), Groups(100, uneven=1), Groups(30), Groups(30, uneven=1), Groups(10):
        yield _line(str(design), *group_coverage(design, BALANCED, STUDIES))
    yield _line(f"{Groups(30)}, macro-F1", *group_coverage(Groups(30), at_mix("macro_f1"), STUDIES))


def margin() -> Iterator[str]:
    yield "| Design | Worse by the margin | Equal |"
    designs: dict[str, tuple[Sequence[int], float, Groups | None, Metric]] = {
        "150+150, 2% of answers differ": ([150, 150], 0.02, None, BALANCED),
        "150+150, 5% differ": ([150, 150], 0.05, None, BALANCED),
        "150+150, 20% differ": ([150, 150], 0.2, None, BALANCED),
        "500+500, 5% differ": ([500, 500], 0.05, None, BALANCED),
        "25+25, 2% differ": ([25, 25], 0.02, None, BALANCED),
        "290+10, 2% differ": ([290, 10], 0.02, None, BALANCED),
        "150+150, 2% differ, 30 groups": ([150, 150], 0.02, Groups(30), BALANCED),
        "150+150, 5% differ, 30 groups": ([150, 150], 0.05, Groups(30), BALANCED),
        "150+150, 2% differ, accuracy": ([150, 150], 0.02, None, at_mix("accuracy")),
        "150+150, 2% differ, accuracy at 5% positive": ([150, 150], 0.02, None, at_mix("accuracy", 0.05)),
        "150+150, 5% differ, macro-F1": ([150, 150], 0.05, None, at_mix("macro_f1")),
    }
    for name, (sizes, changed, design, metric) in designs.items():
        runs = (-MARGIN, VERDICTS), (0.0, VERDICTS // 10)
        yield _line(name, *(passes(sizes, changed, design, metric, *run) for run in runs))


def gains() -> Iterator[str]:
    """Two prompts have the same F1 at a mix of 2%, and differ in their mistakes."""
    yield "| Design | False gains | Within the margin, though worse by it |"
    rng, metric = np.random.default_rng(0), Metric("f1", OfOneLabel("f1", "1", {"0": 0.98, "1": 0.02}))
    gold = np.append(np.arange(200) % 2, np.zeros(100, int))
    for alarms in 0.1, 0.01:
        hit = 0.02 * 0.85
        f1 = 2 * hit / (0.02 + hit + 0.98 * alarms)
        more = (2 * hit / (f1 - MARGIN / 100) - 0.02 - hit) / 0.98
        false = passed = 0
        for _ in range(VERDICTS):
            shared = rng.normal(size=len(gold))
            old, equal, worse = (
                sample_of(
                    gold, answers(gold, 0.95 * shared + 0.312 * rng.normal(size=len(gold)) < x, rng), metric
                )
                for x in (ndtri([1 - rate, 0.85])[gold] for rate in (alarms, alarms, more))
            )
            false += difference_of(old, equal, old.values.shape[1]).is_gain
            passed += (worst_gain(old, worse) or 0) > -MARGIN
        yield _line(
            f"F1 at 2% positive, {alarms:.0%} false alarms", 100 * false / VERDICTS, 100 * passed / VERDICTS
        )


def _line(name: str, *percentages: float) -> str:
    return f"| {name} | {' | '.join(f'{x:.1f}%' for x in percentages)} |"


PARTS: dict[str, Callable[[], Iterator[str]]] = {
    "mix": mix,
    "groups": groups,
    "margin": margin,
    "gains": gains,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        for line in PARTS[part]():
            print(line, flush=True)
