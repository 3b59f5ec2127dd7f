"""Means and paired differences, with their uncertainty. docs/statistics.md gives the reasons.

The tasks are fixed. What is taken to be drawn by chance are each task's seeds and its test examples.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Test = Literal["t", "bootstrap"]

LEVEL = 0.05
POWER = 0.8
PAPER_DRAWS = 100_000
ONE_SEED_DRAWS = 10_000


@dataclass(frozen=True)
class Sample:
    """One task's values, or paired differences, as an array [seeds, examples]."""

    values: np.ndarray
    strata: Sequence[tuple[float, np.ndarray]]
    """The weight and the columns of each group of examples that was drawn apart."""

    @classmethod
    def balanced(cls, values: np.ndarray, labels: Sequence[str]) -> "Sample":
        """Each label weighs the same. Those with one example pool, since one shows no spread."""
        _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        strata = [(1 / len(counts), np.flatnonzero(codes == code)) for code in np.flatnonzero(counts > 1)]
        if len(lone := np.flatnonzero(counts[codes] == 1)):
            strata.append((len(lone) / len(counts), lone))
        return cls(values, strata)

    @property
    def seed_means(self) -> np.ndarray:
        return np.sum([weight * self.values[:, group].mean(axis=1) for weight, group in self.strata], axis=0)


class Spread(NamedTuple):
    error: float
    """A standard error."""
    freedom: float


@dataclass(frozen=True)
class Interval:
    value: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    """Two-sided, against zero. These three are `None` where nothing varies that could show the chance."""
    spreads: tuple[Spread, ...] = ()

    def detectable(self, level: float) -> float | None:
        """The true difference that a test at this level would find four times in five."""
        from scipy.stats import t

        sizes = [x.error * (t.isf(level / 2, x.freedom) + t.ppf(POWER, x.freedom)) for x in self.spreads]
        return float(max(sizes)) if sizes else None


def paired(samples: Sequence[Sample], test: Test = "t") -> tuple[Interval, list[Interval]]:
    """The mean difference over the tasks, and each task's own."""
    seeds, examples = samples[0].values.shape
    if (test == "t" and seeds > 1) or seeds == examples == 1:
        return t_interval(samples), [t_interval([sample]) for sample in samples]
    rng = np.random.default_rng(0)
    draws = [
        _resampled(sample, PAPER_DRAWS if test == "bootstrap" else ONE_SEED_DRAWS, rng) for sample in samples
    ]
    values = [float(sample.seed_means.mean()) for sample in samples]
    return _percentiles(float(np.mean(values)), np.mean(draws, axis=0)), list(
        map(_percentiles, values, draws)
    )


def t_interval(samples: Sequence[Sample]) -> Interval:
    """The more cautious of two t-tests: one over seeds, and one on seed plus example variance."""
    from scipy.special import stdtr, stdtrit

    value = _level(float(np.mean([sample.seed_means.mean() for sample in samples])))
    share = 1 / len(samples)
    seeds = [part for sample in samples for part in _variance(sample.seed_means, share)]
    examples = [
        part
        for sample in samples
        for weight, group in sample.strata
        for part in _variance(sample.values[:, group].mean(axis=0), share * weight)
    ]
    if not seeds + examples:
        return Interval(value)
    spreads = tuple(filter(None, [_satterthwaite(seeds), _satterthwaite(seeds + examples)]))
    half = float(max((x.error * stdtrit(x.freedom, 1 - LEVEL / 2) for x in spreads), default=0))
    p = max((2 * stdtr(x.freedom, -abs(value) / x.error) for x in spreads), default=not value)
    return Interval(value, value - half, value + half, float(p), spreads)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is the level's."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _level(value: float) -> float:
    """Wins and losses that cancel leave a rounding error, which would count as a difference."""
    return 0.0 if abs(value) < 1e-12 else value


def _variance(values: np.ndarray, weight: float) -> list[tuple[float, int]]:
    """That of the weighted mean, with its degrees of freedom. One value has none."""
    count = len(values)
    return [(weight**2 * float(values.var(ddof=1)) / count, count - 1)] if count > 1 else []


def _satterthwaite(parts: list[tuple[float, int]]) -> Spread | None:
    total = sum(variance for variance, _ in parts)
    if not _level(total**0.5):
        return None
    return Spread(total**0.5, 1 / sum((variance / total) ** 2 / freedom for variance, freedom in parts))


def _resampled(sample: Sample, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Examples with the same values are drawn as one kind, so the cost does not grow with their number."""
    seeds = len(sample.values)
    seed_shares = rng.multinomial(seeds, np.full(seeds, 1 / seeds), draws) / seeds
    means = np.zeros(draws)
    for weight, group in sample.strata:
        kinds, counts = np.unique(sample.values[:, group], axis=1, return_counts=True)
        drawn = rng.multinomial(len(group), counts / len(group), draws)
        means += weight / len(group) * (drawn @ kinds.T * seed_shares).sum(axis=1)
    return means


def _percentiles(value: float, draws: np.ndarray) -> Interval:
    draws = draws.round(12)
    low, high = np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
    beyond = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    spreads = (Spread(error, np.inf),) if (error := _level(float(draws.std()))) else ()
    return Interval(_level(value), low, high, min(1.0, 2 * (int(beyond) + 1) / (len(draws) + 1)), spreads)
