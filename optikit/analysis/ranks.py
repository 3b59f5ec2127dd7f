"""Compares methods across functions, which share no scale, by their order on each (Demšar, 2006)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from optikit.analysis.statistics import holm

LEAST_TASKS = 3


class Ranking(NamedTuple):
    mean_ranks: dict[str, float]
    """The best method on a task has rank 1, and methods that tie share their ranks."""
    friedman_p: float
    """The p of Friedman's test that all the methods rank alike."""
    sign_p_holm: dict[str, float]
    """The p of a sign test of each method against the baseline, with Holm's correction."""


def ranking(losses: Mapping[str, Sequence[float]], baseline: str) -> Ranking | None:
    """Rank methods by their loss on each task, or return `None` if there are too few of either."""
    from scipy import stats

    table = np.array(list(losses.values()))
    if len(table) < 2 or table.shape[1] < LEAST_TASKS:
        return None
    ranks, (methods, tasks) = stats.rankdata(table, axis=0), table.shape
    # SciPy's own function needs three methods. This form of the statistic allows for ties.
    centred = ranks - (methods + 1) / 2
    statistic = (methods - 1) * (centred.sum(axis=1) ** 2).sum() / ((centred**2).sum() or 1)
    others = [name for name in losses if name != baseline and baseline in losses]
    return Ranking(
        dict(zip(losses, (ranks.sum(axis=1) / tasks).tolist(), strict=True)),
        float(stats.chi2.sf(statistic, methods - 1)),
        dict(zip(others, holm([sign_test(losses[x], losses[baseline])[1] for x in others]), strict=True)),
    )


def sign_test(losses: Sequence[float], other_losses: Sequence[float]) -> tuple[bool, float]:
    """Return whether the first method wins on more tasks than it loses on, and the two-sided p of that."""
    from scipy import stats

    signs = np.sign(np.subtract(other_losses, losses))
    wins, decided = int((signs > 0).sum()), int(np.count_nonzero(signs))
    return 2 * wins > decided, float(stats.binomtest(wins, decided).pvalue) if decided else 1.0
