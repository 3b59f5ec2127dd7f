"""The uncertainty of a mean over rows that come in groups, such as one customer's, and so are alike."""

from collections.abc import Sequence

import numpy as np

Strata = Sequence[tuple[float, np.ndarray]]


def group_variance(values: np.ndarray, strata: Strata, groups: np.ndarray) -> list[tuple[float, float]]:
    """Return the variance of the weighted mean and its degrees of freedom, or nothing for one group.

    It is the sum of the squared changes in the mean as each group is left out. That errs a little on the
    large side, which few or uneven groups need.
    """
    if (count := int(groups.max()) + 1) < 2:
        return []
    errors, weights = np.zeros(count), np.zeros(count)
    for weight, rows in strata:
        shares = np.bincount(groups[rows], minlength=count) / len(rows)
        residuals = np.bincount(groups[rows], values[rows] - values[rows].mean(), count) / len(rows)
        errors += weight * residuals / np.maximum(1 - shares, 1e-9)
        weights += weight * shares
    return [(float(errors @ errors), degrees_of_freedom(weights))]


def design_effect(values: np.ndarray, strata: Strata, groups: np.ndarray) -> float:
    """Return how many rows tell as much as one would if they were independent."""
    grouped, alone = (
        sum(variance for variance, _ in group_variance(values, strata, x))
        for x in (groups, np.arange(len(values)))
    )
    return max(grouped / alone, 1.0) if alone else 1.0


def degrees_of_freedom(weights: np.ndarray) -> float:
    """Groups of unequal weight tell as little as fewer groups of equal weight would."""
    return max(float(weights.sum() ** 2 / (weights @ weights)) - 1, 1.0)
