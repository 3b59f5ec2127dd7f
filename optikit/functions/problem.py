"""A plain function as a problem. Its candidates are points, and its examples are noise seeds."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from optikit.core.disk.storage import Json
from optikit.core.errors import Refused
from optikit.core.measurement import Measurement
from optikit.core.problem import Ask, Domain, Problem
from optikit.core.registry import methods_that
from optikit.core.space import Space
from optikit.functions.known import mismatch_with_known, plainest
from optikit.spaces.branch import Branch
from optikit.spaces.params import Params
from optikit.spaces.scalars import Float

# Numbers within this share of their range are the same. A library amplifies a processor's rounding errors.
ROUNDING = 1e-8
# Points that break a constraint score below this, so any method that ranks points prefers those that do not.
INFEASIBLE = -1e100


@dataclass
class Shape:
    """What the function's calls have shown so far, since it declares nothing."""

    objectives: int = 0
    constraints: int = 0


@dataclass(frozen=True)
class FunctionProblem(Problem[Any, int]):
    """The problem of optimizing a function. It omits the function, which only the run may call."""

    space: Space
    starts: tuple[Any, ...]
    stops_on_error: bool
    noisy: bool = False
    known_outputs: tuple[tuple[Any, Json], ...] = ()
    allows_several_objectives: bool = False
    shape: Shape = field(default_factory=Shape, compare=False)

    candidates_are_points = True

    def score(self, candidate: Any, examples: Sequence[int], outputs: Sequence[Json]) -> float:
        """Return the signed mean of the first objective, or minus infinity if any call failed."""
        if not (found := self.measure(candidate, examples, outputs)):
            return -math.inf
        if not found.constraints:
            return self.sign * found.values[0]
        if found.violation:
            return INFEASIBLE * (1 + math.log1p(min(found.violation, 1e300)))
        return max(self.sign * found.values[0], INFEASIBLE / 2)

    def measure(self, candidate: Any, examples: Sequence[int], outputs: Sequence[Json]) -> Measurement | None:
        calls = [x for x in map(self._read, outputs) if x and len(x.values) == self.shape.objectives]
        return Measurement.mean(calls) if len(calls) == len(outputs) else None

    def value_of(self, score: float) -> float | None:
        return None if self.shape.constraints and score <= INFEASIBLE else super().value_of(score)

    @property
    def objectives(self) -> int:
        return self.shape.objectives or 1

    @property
    def known(self) -> Sequence[tuple[Any, Json]]:
        return self.known_outputs

    def domain(self, ask: Ask | None = None) -> Domain:
        return Domain(self.space, self.start, self.starts)

    @property
    def size(self) -> float:
        return self.space.size

    def from_json(self, stored: Json) -> Any:
        return self.space.from_json(stored)

    def differs_by_rounding(self, one: Json, other: Json) -> bool:
        return is_same_point(self.space, one, other)

    def starting_from(self, candidate: Any, scored: Sequence[Any] = ()) -> "FunctionProblem":
        # The user's other starts may not have been tried yet. Those that were are free.
        starts = {json.dumps(self.space.to_json(x)): x for x in (candidate, *scored, *self.starts)}
        return replace(self, start=candidate, starts=tuple(starts.values()))

    def allowing_several_objectives(self) -> "FunctionProblem":
        return replace(self, allows_several_objectives=True)

    def fault(self, outputs: Sequence[Json]) -> str | None:
        for output in outputs:
            if self.stops_on_error and isinstance(output, dict):
                fix = 'Pass on_error="continue" to skip the points at which it fails.'
                return f"The function failed with {output['error']}. {fix}"
            if not (found := self._read(output)):
                continue
            if mismatch := mismatch_with_known(found, self._plainest_known):
                return mismatch
            if len(found.values) != self.shape.objectives:
                return (
                    f"The function's number of values went from {self.shape.objectives} to "
                    f"{len(found.values)}. Return one for each objective at every point."
                )
        return None

    @cached_property
    def _plainest_known(self) -> Measurement | None:
        return plainest(output for _, output in self.known_outputs)

    def _read(self, output: Json) -> Measurement | None:
        if found := Measurement.from_json(output):
            shape = self.shape
            shape.objectives = shape.objectives or len(found.values)
            shape.constraints = max(shape.constraints, len(found.constraints))
            if shape.objectives > 1 and not self.allows_several_objectives:
                *others, last = methods_that(lambda method: method.takes_several_objectives)
                raise Refused(
                    f"The function has {shape.objectives} objectives, and this method takes only one. "
                    f"Use {', '.join(others)} or {last}."
                )
        return found


def is_same_point(space: Space, one: Json, other: Json) -> bool:
    """Return whether two stored points of a space differ at most by rounding."""
    if isinstance(space, Params):
        return all(is_same_point(part, one[name], other[name]) for name, part in space.parts.items())
    if isinstance(space, Branch):
        return one[0] == other[0] and is_same_point(space.parts[one[0]], one[1], other[1])
    if not isinstance(space, Float):
        return json.dumps(one) == json.dumps(other)
    if space.log:
        return math.isclose(one, other, rel_tol=ROUNDING * math.log(space.high / space.low))
    return abs(one - other) <= ROUNDING * (space.high - space.low)
