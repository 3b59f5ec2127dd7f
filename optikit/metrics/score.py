"""What a metric says of one output, and which rows it counts as failures."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, Self, SupportsFloat

import numpy as np

from optikit.core.disk.secrets import hidden
from optikit.core.disk.storage import Json

MAX_FEEDBACK, MAX_PARTS, MAX_CONSTRAINTS = 10_000, 1000, 1000
BUILT_IN_TOP = 100.0
"""What the built-in metrics and a judge's grades are out of."""
ROUNDING = 1e-9


class Score(float):
    """A score with feedback and named parts. A metric may return it in place of a plain number.

    So may a function that is minimized or maximized, to give its constraints.

    Args:
        value: The score, where higher is better. `True` counts as 1 out of 1. For a function, it is the
            function's value, or a tuple with the value of each objective.
        feedback: What was wrong, in words. `race` and `gepa` show it to the model that rewrites a prompt.
        parts: Named numbers beside the score. The report shows the mean of each.
        out_of: The highest score possible. With it, a row has failed if it scores less, and a search can end
            once no row fails. Without it, a row has failed if it scores below the best that was seen.
        constraints: For a function, numbers that must each be at most 0, such as `[weight - limit]`.

    Example:
        def grade(answer, right):
            return optikit.Score(answer == right, f"It should be {right}.", {"short": len(answer) < 20})

        score = grade("Lyon", "Paris")
        print(score.value, score.feedback, score.parts)
    """

    feedback: str
    """The feedback, cut to 10,000 characters."""
    parts: dict[str, float]
    """The named parts, as numbers."""
    out_of: float | None
    """The highest score possible, or `None` if the metric did not say."""
    values: tuple[float, ...]
    """The value of each objective. As a number, the score is the first of them."""
    constraints: tuple[float, ...]
    """A function's constraints, each of which is met if it is at most 0."""

    def __new__(
        cls,
        value: SupportsFloat | Sequence[SupportsFloat],
        feedback: str = "",
        parts: Mapping[str, SupportsFloat] | None = None,
        *,
        out_of: SupportsFloat | None = None,
        constraints: Iterable[SupportsFloat] = (),
    ) -> Self:
        if len(parts or ()) > MAX_PARTS:
            raise ValueError(f"A score is over the limit of {MAX_PARTS:,} parts.")
        is_several = isinstance(value, tuple | list | np.ndarray) and np.ndim(value) == 1 and len(value) > 0
        given: Any = value if is_several else [value]
        limits = _as_constraints(constraints)
        # A function, unlike a metric, may give infinity or NaN.
        values = tuple(map(float if is_several or limits else _as_number, given))
        made = super().__new__(cls, values[0])
        made.values, made.constraints = values, limits
        made.feedback = str(feedback or "")
        if len(made.feedback) > MAX_FEEDBACK:
            # Secrets are hidden when a score is saved, but the half of one would not be known there.
            made.feedback = hidden(made.feedback)[:MAX_FEEDBACK]
        made.parts = {str(name): _as_number(part) for name, part in (parts or {}).items()}
        if out_of is None and isinstance(value, bool | np.bool_):
            out_of = 1
        made.out_of = None if out_of is None else _as_number(out_of)
        if made.out_of is not None and made > made.out_of + ROUNDING:
            raise ValueError(
                f"The metric gave {made:g} out of {made.out_of:g}. Set out_of to the highest score possible."
            )
        return made

    def __neg__(self) -> float:
        """Keep a function's constraints and other objectives, which a plain number would lose."""
        if not (self.constraints or self.values[1:]):
            return -self.value
        return Score([-value for value in self.values], constraints=self.constraints)

    @property
    def value(self) -> float:
        """The score as a plain number."""
        return float(self)

    @classmethod
    def of(cls, returned: Any) -> "Score":
        """Return what a metric gave as a score, or raise `ValueError` if it is not a finite number."""
        if not isinstance(returned, Score):
            return cls(returned if isinstance(returned, bool | np.bool_) else _as_number(returned))
        if returned.constraints or returned.values[1:]:
            raise ValueError(
                "The metric gave constraints or several values, which only minimize and maximize take. "
                "Return one number, and name any others in the Score's parts."
            )
        return returned

    @property
    def is_top(self) -> bool:
        """Whether it is known that no score could be higher."""
        return self.out_of is not None and self >= self.out_of - ROUNDING

    def to_json(self) -> Json:
        if self.out_of is not None:
            return [self.value, self.feedback, self.parts, self.out_of]
        return [self.value, self.feedback, self.parts] if self.feedback or self.parts else self.value

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        if not isinstance(stored, list):
            return cls(stored)
        value, feedback, parts, *top = stored
        return cls(value, feedback, parts, out_of=top[0] if top else None)


def have_failed(scores: Collection[Score]) -> list[bool]:
    """Return whether each row scores below its top or, if it has none, below the best of these.

    Where rows without a top all score the same, that may be the worst grade, and so they all count as failed.
    """
    best, worst = max(scores, default=0.0), min(scores, default=0.0)

    def has_failed(score: Score) -> bool:
        if score.out_of is not None:
            return not score.is_top
        return score < best - ROUNDING or best == worst

    return list(map(has_failed, scores))


def top_of(scores: Collection[Score]) -> float | None:
    """Return the highest score that any of these rows could get, or `None` if the metric does not say."""
    top = max((score.out_of for score in scores if score.out_of is not None), default=None)
    # A metric may give `False` for a useless output, and numbers on a scale of its own for the others.
    return top if top is not None and max(scores) <= top + ROUNDING else None


def margin_in_units(points: float, top: float | None, scores: Collection[float]) -> float:
    """A point is a hundredth of the metric's top or, without one, of the largest score that was seen."""
    return points * (top or max(map(abs, scores), default=0.0)) / 100


def part_means(scores: Sequence[float | None]) -> dict[str, float]:
    """Return each part's mean over the scores that have it.

    `None` is a row that gave no output. It counts as 0 in each part that all the other rows have.
    """
    given = [Score.of(score).parts for score in scores if score is not None]
    values: dict[str, list[float]] = {}
    for name, value in (item for parts in given for item in parts.items()):
        values.setdefault(name, []).append(value)
    for of_part in values.values():
        if len(of_part) == len(given):
            of_part += [0.0] * (len(scores) - len(given))
    return {name: fmean(of_part) for name, of_part in sorted(values.items())}


def _as_constraints(given: Any) -> tuple[float, ...]:
    if isinstance(given, Mapping | str) or not isinstance(given, Iterable):
        raise ValueError(f"constraints is {given!r:.40}. Give a list of numbers, such as [weight - limit].")
    constraints = list(itertools.islice(given, MAX_CONSTRAINTS + 1))
    if len(constraints) > MAX_CONSTRAINTS:
        raise ValueError(f"A score is over the limit of {MAX_CONSTRAINTS:,} constraints.")
    for x in constraints:
        # True would count as 1, and so as broken, though it is mostly written to say that all is well.
        if isinstance(x, bool | np.bool_) or not (hasattr(x, "__float__") and math.isfinite(x)):
            raise ValueError(
                f"A constraint is {x!r:.40}. Give a finite number that is at most 0 where the constraint is "
                "met, such as weight - limit."
            )
    return tuple(map(float, constraints))


def _as_number(value: object) -> float:
    """NumPy's booleans and numbers count, as does anything else that converts itself to a float."""
    with suppress(TypeError, ValueError):
        if (
            not isinstance(value, str)
            and hasattr(value, "__float__")
            and math.isfinite(number := float(value))
        ):
            return number
    raise ValueError(
        f"The metric gave {hidden(repr(value)):.40}, which is not a finite number. "
        "Return a number, a bool or a Score."
    )
