"""How well a confidence tells right answers from wrong ones. Each row counts by its weight."""

import numpy as np

from optikit.results.findings import Coverage

BINS = 10
SHARES_ANSWERED = (1.0, 0.9, 0.75, 0.5, 0.25)
DECIMALS = 4
"""Confidences are rounded to these, so that a stated threshold picks the same rows from a file."""


def calibration_error(confidences: np.ndarray, right: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean distance between confidence and accuracy, over ten bins of equal width."""
    bins = np.minimum((confidences * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, weights * (right - confidences))).sum() / weights.sum())


def coverage(confidences: np.ndarray, right: np.ndarray, weights: np.ndarray) -> tuple[Coverage, ...]:
    """Return the accuracy for several shares of the surest rows. Rows that tie are answered together."""
    confidences, weights = confidences.round(DECIMALS), weights / weights.sum()
    order = np.argsort(-confidences)
    lasts = np.searchsorted(weights[order].cumsum(), np.array(SHARES_ANSWERED) - 1e-9)
    found = []
    for least in dict.fromkeys(confidences[order][lasts].tolist()):
        answered = weights * (confidences >= least)
        found.append(
            Coverage(least, 100 * float(answered.sum()), 100 * float(answered @ right / answered.sum()))
        )
    return tuple(found)
