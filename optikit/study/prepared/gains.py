"""What a test shows of the difference between a run's start and its result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from optikit.analysis.statistics import LEVEL, Sample, paired
from optikit.results.result import Change
from optikit.study.prepared.base import Fields

# Of the examples that got better, and of those that got worse.
CHANGES_SHOWN = 2
SHOWN_CHARACTERS = 200


def gain_of(old: Sample, new: Sample) -> Fields:
    """Return the gain's interval and its verdict, by a paired test over the test examples."""
    gain, _ = paired([replace(new, values=new.values - old.values)])
    return {
        "gain_interval": None if gain.low is None else (gain.low, gain.high),
        "gain_established": gain.value > 0 and gain.p is not None and gain.p < LEVEL,
    }


def largest_changes(moves: Iterable[tuple[float, Sequence[str]]]) -> tuple[Change, ...]:
    """Pick from each example's change of score, with the texts of its `Change`."""
    ordered = sorted(moves, key=lambda x: -x[0])
    better = [texts for move, texts in ordered[:CHANGES_SHOWN] if move > 0]
    worse = [texts for move, texts in ordered[-CHANGES_SHOWN:] if move < 0]
    return tuple(
        Change._make(x[:SHOWN_CHARACTERS] + "…" * (len(x) > SHOWN_CHARACTERS) for x in texts)
        for texts in better + worse
    )
