"""How soon runs come near a function's known optimum, by BBOB's measure."""

from collections.abc import Sequence

import numpy as np

from optikit.results.result import Result

TARGETS = np.logspace(2, -8, 51)
"""Distances from the optimum, five to a factor of ten."""


def has_optimum(run: Result) -> bool:
    return "optimum" in run.figures


def share_reached(runs: Sequence[Result], calls: np.ndarray) -> np.ndarray:
    """Return the share of all the runs' targets that had been reached after each number of calls."""
    reached = np.zeros(len(calls))
    for run in runs:
        queries, values = np.array(run.curve).reshape(-1, 2).T
        regrets = (values - run.figures["optimum"]) * (1 if run.lower_is_better else -1)
        # The margin keeps a regret that equals a target from missing it by a rounding error.
        counts = [0, *(np.minimum.accumulate(regrets)[:, None] <= TARGETS * (1 + 1e-9)).sum(axis=1)]
        reached += np.array(counts)[np.searchsorted(queries, calls, side="right")]
    return reached / (len(runs) * len(TARGETS))
