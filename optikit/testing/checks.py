"""The rules that every method must keep."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from optikit.core.errors import Refused
from optikit.testing.rig import BUDGET, Played, Rig


def runs(rig: Rig) -> None:
    _ = rig.usual


def keeps_the_cap(rig: Rig) -> None:
    _require_charged(rig.usual, BUDGET)


def repeats_from_its_seed(rig: Rig) -> None:
    _require(
        rig.play().story == rig.usual.story,
        "two runs from one seed differ. Draw only from run.rng, and keep nothing between runs.",
    )


def resumes(rig: Rig) -> None:
    with TemporaryDirectory() as folder:
        journal = Path(folder) / "journal.jsonl"
        whole = rig.play(journal=journal)
        text = journal.read_bytes()
        # Training cannot be replayed, so it starts again.
        replays = b'"event": "charge"' not in text
        journal.write_bytes(text[: len(text) // 2])
        _require(
            rig.play(journal=journal).story == whole.story and not (replays and _restarted(journal)),
            "a run that was cut in half does not carry on as before. Decide by outputs and run.rng alone.",
        )
        if not whole.outcome.planned_by_budget:
            _require(
                rig.play(BUDGET + 20, journal).story == rig.play(BUDGET + 20).story
                and not (replays and _restarted(journal)),
                "a larger budget does not carry the run on. Read the budget from run.remaining alone.",
            )


def survives_a_budget_of_one(rig: Rig) -> None:
    with suppress(Refused):
        played = rig.play(1)
        _require_charged(played, 1)
        _require_paid(played)


def returns_what_it_paid_for(rig: Rig) -> None:
    _require_paid(rig.usual)


CHECKS: dict[str, Callable[[Rig], None]] = {
    "runs": runs,
    "cap": keeps_the_cap,
    "seed": repeats_from_its_seed,
    "resume": resumes,
    "budget of 1": survives_a_budget_of_one,
    "paid result": returns_what_it_paid_for,
}


def _require_charged(played: Played, budget: int) -> None:
    queries = played.outcome.spent.queries
    _require(
        played.calls <= queries <= budget,
        f"it made {played.calls} calls and paid for {queries}, of a budget of {budget}. Ask only the run.",
    )


def _require_paid(played: Played) -> None:
    _require(
        played.at_start or played.paid, "it recommends a candidate that it never evaluated. Score it first."
    )


def _restarted(journal: Path) -> bool:
    return len(list(journal.parent.iterdir())) > 1


def _require(holds: bool, fault: str) -> None:
    """Not `assert`, which `python -O` drops."""
    if not holds:
        raise AssertionError(fault)
