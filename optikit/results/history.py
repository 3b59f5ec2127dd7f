"""All that a run tried. It can be long, so it is kept apart from the result."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from optikit.core.disk.storage import Json
from optikit.core.driver import Outcome
from optikit.core.errors import Refused
from optikit.core.evaluator import Evaluator
from optikit.core.measurement import Measurement
from optikit.core.problem import Problem
from optikit.core.space import Space
from optikit.prompts.prompt import Prompt
from optikit.spaces.params import item_lists
from optikit.spaces.scalars import Flat, Parameter

State = Literal["complete", "partial", "failed"]


class Trial(NamedTuple):
    """One candidate that a run tried, as it is stored."""

    candidate: Json
    params: Flat
    """Empty unless the method searched a space of parameters."""
    value: float | None
    state: State
    """A partial value rests on a part of the score set."""
    queries: int
    """The queries that the run had spent by then."""
    other_values: tuple[float, ...] = ()
    """The values of the objectives after the first."""
    constraints: tuple[float, ...] = ()

    @property
    def measurement(self) -> Measurement | None:
        return None if self.value is None else Measurement((self.value, *self.other_values), self.constraints)

    def to_json(self) -> Json:
        return {name: x for name, x in self._asdict().items() if x or name not in self._field_defaults}


@dataclass(frozen=True)
class History:
    parameters: dict[str, Json]
    """The range of each of the trials' `params`."""
    trials: list[Trial]
    """One for each distinct candidate, in order."""
    incumbents: list[tuple[int, Json]]
    """Each candidate that the run would have returned, with the queries spent by then."""
    options: list[str] = field(default_factory=list)
    """A hash of each list of objects that the points name only by position."""


def unnamed_options(space: Space) -> list[str]:
    return [items.fingerprint.hash for items in item_lists(space) if items.names is not items.items]


def history_of(outcome: Outcome, problem: Problem, evaluator: Evaluator) -> History:
    scored = list(outcome.evaluations.scored())
    space = _parameters(problem) if any(one.point is not None for one, _ in scored) else None
    trials = []
    for one, score in scored:
        candidate = evaluator.encode(one.candidate)
        params = space.flatten(one.point) if space and one.point is not None else {}
        if problem.candidates_are_points:
            found = outcome.evaluations.measured(evaluator.candidate_key(one.candidate), one.candidate)
        else:  # A prompt has only its score, and a metric can be slow to give that again.
            found = Measurement((score,)) if math.isfinite(score) else None
        if found:
            state: State = "partial" if one.score is None else "complete"
            trials.append(
                Trial(
                    candidate,
                    params,
                    found.values[0],
                    state,
                    one.queries,
                    found.values[1:],
                    found.constraints,
                )
            )
        else:
            trials.append(Trial(candidate, params, None, "failed", one.queries))
    return History(
        {name: scalar.describe() for name, scalar in space.scalars().items()} if space else {},
        trials,
        [(queries, evaluator.encode(best.candidate)) for queries, best in outcome.incumbents],
        unnamed_options(problem.domain().space) if problem.candidates_are_points else [],
    )


def curve_fields(outcome: Outcome, problem: Problem, evaluator: Evaluator) -> dict[str, Any]:
    """Return the best score by what was spent. It is the task's metric, since methods' objectives differ.

    A prompt with offsets or a readout would flatter itself on the rows that it was fitted to. It keeps the
    score that its method gave it, which is cross-validated.
    """
    curve, costs = {}, {}
    for queries, best in outcome.incumbents:
        candidate, known = best.candidate, None
        if best.score is None or not (isinstance(candidate, Prompt) and candidate.is_fitted):
            known = outcome.evaluations.known_score(evaluator.candidate_key(candidate), candidate)
        score = best.score if known is None else known
        if score is not None and (value := problem.value_of(score)) is not None:
            curve[queries], costs[queries] = value, best.spent
    by_unit = {
        unit: tuple(getattr(x, unit) for x in costs.values()) for unit in ("tokens", "money", "seconds")
    }
    return {"curve": tuple(curve.items()), "curve_costs": {unit: x for unit, x in by_unit.items() if any(x)}}


def _parameters(problem: Problem) -> Parameter | None:
    try:
        space = problem.domain().space
        return space if isinstance(space, Parameter) and space.scalars() else None
    except Refused:
        return None
