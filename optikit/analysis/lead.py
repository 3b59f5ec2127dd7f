"""Whether the method that came first is really the best."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from optikit.analysis.statistics import LEVEL

# Means that agree to this many digits differ only by rounding.
DIGITS = 12


@dataclass(frozen=True)
class Lead:
    """The method that did best in a table, and how far it is ahead."""

    best: str
    """The name of the method with the best mean or, over several functions, the best mean rank."""
    runner_up: str
    """The name of the next best method."""
    value: float
    """The distance between the two, in the metric's units or, over several functions, in mean rank."""
    established: bool
    """Whether `best` beats every other method by more than chance."""
    unbeaten: str | None
    """The best of the methods that `best` does not beat by more than chance, if there is one."""


def lead_of(
    merits: Mapping[str, float], baseline: str, p_of: Callable[[str, str], float | None]
) -> Lead | None:
    """Return the lead of the method with the highest merit. The baseline wins a tie.

    The winner is known only after the test set has been seen, so it had many chances to be lucky. A false
    lead needs one of the other methods to beat the truly best one, and each p is multiplied by their number.

    Args:
        merits: A figure for each method, of which higher is better.
        baseline: The name of the table's baseline.
        p_of: Gives the two-sided p of one method's gain over another, or `None` if it shows no gain.
    """
    if len(merits) < 2:
        return None
    rounded = {name: float(f"{merit:.{DIGITS}g}") for name, merit in merits.items()}
    best, *others = sorted(rounded, key=lambda name: (-rounded[name], name != baseline))
    unbeaten = next((x for x in others if (p := p_of(best, x)) is None or p * len(others) >= LEVEL), None)
    return Lead(best, others[0], rounded[best] - rounded[others[0]], unbeaten is None, unbeaten)
