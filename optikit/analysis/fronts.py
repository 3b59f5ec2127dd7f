"""The front of a function with several objectives, and the hypervolume by which fronts are compared."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from optikit.results.result import Result

HYPERVOLUME = "hypervolume"
# The volume is measured up to this far beyond the worst values, so that the ends of a front count too.
MARGIN = 0.1


def front_of(values: Sequence[tuple[float, ...]], sign: int) -> list[int]:
    """Return the positions of the values that no others beat in every objective, in order of the first."""
    import moocore

    losses = -sign * np.array(values)
    return sorted(np.flatnonzero(moocore.is_nondominated(losses)).tolist(), key=lambda n: losses[n].tolist())


def by_hypervolume(runs: Sequence[Result]) -> list[Result]:
    """Return the runs, where those on a function with several objectives have a hypervolume as their value.

    Each objective is scaled to run from the best to the worst value on any of the task's fronts. The
    hypervolume is the share of that box, with its margin, that a run's front beats.
    """
    losses = {
        n: (1 if x.lower_is_better else -1) * np.array(x.front_values)
        for n, x in enumerate(runs)
        if x.front_values
    }
    if not losses:
        return list(runs)
    import moocore

    changed = list(runs)
    for task in {runs[n].task for n in losses}:
        own = [n for n, run in enumerate(runs) if run.task == task]
        together = np.vstack([losses[n] for n in own if n in losses])
        best, spans, count = together.min(axis=0), np.ptp(together, axis=0), together.shape[1]
        for n in own:
            share = 0.0 if runs[n].finished else None
            if n in losses and runs[n].finished:
                scaled = (losses[n] - best) / np.where(spans > 0, spans, 1) / (1 + MARGIN)
                share = float(moocore.hypervolume(scaled, ref=np.ones(count)))
            changed[n] = replace(
                runs[n], metric=HYPERVOLUME, lower_is_better=False, test_value=share, curve=()
            )
    return changed
