"""A score test of a weighted mean of bounded differences, which holds for rare labels and small test sets.

A bootstrap or a t-test takes the spread from the examples as they fell, so three examples that happen to
agree look certain. A score test takes it from the likeliest population in which the hypothesis is true, and
that population may hold a loss that the test set missed. For one group of hits and misses it is McNemar's
test with Tango's interval.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# Tilts are searched by their logarithm. At these ends the population is the sample, or is all losses.
LEAST_TILT, MOST_TILT = -25.0, 25.0
NEWTON_STEPS = 50


class Stratum(NamedTuple):
    """Examples that were sampled together."""

    weight: float
    values: np.ndarray
    reach: float
    """No value of the population is further than this from zero."""


class ScoreTest:
    """Asks how far below the observed mean the true mean could be. Negate the values to ask how far above."""

    def __init__(self, strata: Sequence[Stratum], design_effect: float = 1.0, at_once: float = 1.0) -> None:
        """The last two are for examples that come in groups.

        Args:
            design_effect: How many times the groups multiply the variance that the sample shows.
            at_once: How many examples a loss that the sample missed may strike together.
        """
        kinds = [np.unique(x.values / x.reach, return_counts=True) for x in strata]
        self._stratum = np.repeat(np.arange(len(strata)), [len(counts) for _, counts in kinds])
        self._counts = np.concatenate([counts for _, counts in kinds])
        # Each value as its height above the worst loss, in reaches: from 0 to 2.
        self._heights = np.concatenate([values for values, _ in kinds]) + 1
        self._weights = np.array([x.weight * x.reach for x in strata])
        self._sizes = self._sums(self._counts)
        self.mean = float(sum(x.weight * x.values.mean() for x in strata))
        self._design_effect, self._at_once = design_effect, max(at_once, design_effect)
        self._own_variance = self._moments(LEAST_TILT)[1]

    def error_at_zero(self) -> float:
        """Return the standard error that the observed mean, a positive one, has if the true mean is zero."""
        return self._population_where(lambda mean, _: mean)[1]

    def lower_bound(self, z: float) -> float:
        """Return the true mean that lies `z` of its own standard errors below the observed mean."""
        # The margin leads the search past the observed mean, where values that all agree have no error.
        margin = 1e-9 * self._weights.sum()
        return self._population_where(lambda mean, error: mean + z * error - self.mean + margin)[0]

    def _population_where(self, excess: Callable[[float, float], float]) -> tuple[float, float]:
        from scipy.optimize import brentq

        def at(tilt: float) -> float:
            return excess(*self._population(tilt))

        if at(LEAST_TILT) <= 0 or at(MOST_TILT) >= 0:  # The observed mean is as low as the search can go.
            return self._population(LEAST_TILT)
        return self._population(brentq(at, LEAST_TILT, MOST_TILT, xtol=1e-8))

    def _population(self, tilt: float) -> tuple[float, float]:
        """Return a population's mean and the standard error of a sample from it."""
        mean, variance = self._moments(tilt)
        shown = min(variance, self._own_variance)
        return mean, (self._design_effect * shown + self._at_once * (variance - shown)) ** 0.5

    def _moments(self, tilt: float) -> tuple[float, float]:
        """Return the mean and its variance in the likeliest population under a Lagrange multiplier.

        In it a value has the share `count / (floor + tilt * weight * height)`. Each stratum's floor makes its
        shares add up to one. Where no floor of zero or more can, the rest goes to the worst loss.
        """
        pulls = (np.exp(tilt) * self._weights / self._weights.sum())[self._stratum] * self._heights
        floors = np.full(len(self._sizes), 1e-100)
        for _ in range(NEWTON_STEPS):
            shares = self._counts / (floors[self._stratum] + pulls)
            totals = self._sums(shares)
            if totals.max() < 1 + 1e-12:
                break
            # Newton's step for 1 / total, which is concave and nearly straight, so it never overshoots.
            floors += np.maximum(totals - 1, 0) * totals / self._sums(shares**2 / self._counts)
        means = self._sums(shares * self._heights)
        variances = np.maximum(self._sums(shares * self._heights**2) - means**2, 0)
        # Bessel's correction, which one value borrows from two, up to the most that bounded values can vary.
        variances = np.minimum(variances * (1 + 1 / np.maximum(self._sizes - 1, 1)), 1)
        return float(self._weights @ (means - 1)), float(self._weights**2 @ (variances / self._sizes))

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._stratum, values)
