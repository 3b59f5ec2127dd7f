"""A run's rows: each test row with its answers, and the rows of the score set that may be mislabelled."""

import logging
from collections.abc import Sequence
from typing import Any, Literal, get_args

from optikit.core.disk.storage import Json, rebuilt
from optikit.core.errors import InputError, choices
from optikit.metrics.score import ROUNDING, Score, have_failed

log = logging.getLogger(__name__)

ROWS = "rows.json"
WITHOUT_INPUTS = (
    f"That run has no {ROWS}, which releases up to 0.2.0 did not store. So it lacks its rows' inputs and "
    "feedback, and lists no row as mislabelled."
)

Record = dict[str, Any]
"""One row, as JSON values by their columns.

`row` counts the file's data rows from 1. `before` and `after` are the answers under the start and under the
result, and each has its score, feedback, whole reply and, for a program, the steps that led to it.
"""
Filter = Literal["mended", "broken", "wrong", "mislabelled"]

MISLABELLED = "possibly mislabelled"
OUTCOMES: dict[str, tuple[str, ...]] = {
    "mended": ("mended", "better"),
    "broken": ("broken", "worse"),
    "wrong": ("wrong", "better", "worse"),
    "mislabelled": (MISLABELLED,),
}
"""The outcomes that each filter lets through."""
TEST_COLUMNS = (
    *("row", "outcome", "input", "right", "before", "after"),
    *("score_before", "score_after", "feedback_before", "feedback_after"),
)
MISLABELLED_COLUMNS = ("row", "outcome", "input", "right", "answer", "agreeing", "candidates")
TYPES: dict[str, Any] = {"outcome": str | None} | dict.fromkeys(
    ["score_before", "score_after"], int | float | None
)


def stored_records(stored: Json) -> list[Record]:
    """Return the records of a run's file, or raise `ValueError` if one is not as it was written."""
    for record in rebuilt(stored.get("rows"), list[Record]):
        columns = MISLABELLED_COLUMNS if record.get("outcome") == MISLABELLED else TEST_COLUMNS
        if not all(name in record and isinstance(record[name], TYPES.get(name, object)) for name in columns):
            raise ValueError("A column is missing, or has another type.")
    if not filtered(stored["rows"], None):
        raise ValueError("It has no test rows.")
    return stored["rows"]


def filtered(records: Sequence[Record], only: str | Sequence[str] | None) -> list[Record]:
    """Return the records that any of the filters lets through, or without one those of the test rows."""
    names = [only] if isinstance(only, str) else only
    if not names:
        return [record for record in records if record["outcome"] != MISLABELLED]
    for name in names:
        if name not in OUTCOMES:
            raise InputError(f"There is no filter {name!r}. {choices(name, get_args(Filter))}")
    if not all(record["outcome"] for record in records):
        raise InputError(
            "That run was stored without a score for each row, so no filter applies. Drop --only."
        )
    outcomes = {outcome for name in names for outcome in OUTCOMES[name]}
    return [record for record in records if record["outcome"] in outcomes]


def from_answers_alone(
    right: Sequence[str], before: Sequence[str], after: Sequence[str], scored: Sequence[Record] | None
) -> list[Record]:
    """Return the records of a run that kept only its test answers, and perhaps their scores."""
    log.warning(WITHOUT_INPUTS)
    return [
        dict.fromkeys(TEST_COLUMNS) | {"right": label, "before": old, "after": new} | columns
        for label, old, new, columns in zip(right, before, after, scored or [{}] * len(right), strict=True)
    ]


def are_wrong(scores: Sequence[Score]) -> list[bool]:
    """Return whether each row has failed. With no known top, a positive score that all share is right."""
    is_uniform = len(set(scores)) == 1 and scores[0] > 0
    return [
        has_failed and not (is_uniform and score.out_of is None)
        for score, has_failed in zip(scores, have_failed(scores), strict=True)
    ]


def scored_columns(before: Sequence[Score], after: Sequence[Score]) -> list[Record]:
    """Return the columns that each row's two scores decide."""
    wrong = are_wrong([*before, *after])
    return [
        {
            "outcome": _outcome(was_wrong, is_wrong, new - old),
            "score_before": old.value,
            "score_after": new.value,
            "feedback_before": old.feedback,
            "feedback_after": new.feedback,
        }
        for old, new, was_wrong, is_wrong in zip(before, after, wrong, wrong[len(before) :], strict=False)
    ]


def label_scores(right: Sequence[str], answers: Sequence[str]) -> list[Score]:
    """A label is right or wrong, even where the metric only looks for another one."""
    return [Score(100 * (a == b), out_of=100) for a, b in zip(right, answers, strict=True)]


def _outcome(was_wrong: bool, is_wrong: bool, change: float) -> str:
    if not is_wrong:
        return "mended" if was_wrong else "right"
    if not was_wrong:
        return "broken"
    return "better" if change > ROUNDING else "worse" if change < -ROUNDING else "wrong"
