"""Values that the user has measured before the search."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from optikit.core.disk.storage import Json
from optikit.core.errors import InputError
from optikit.core.measurement import Measurement
from optikit.core.space import Space
from optikit.functions.outputs import require_same_objectives, told_output

Pair = tuple[Any, Any]
"""A point, and what the function returned there."""

MAX_KNOWN = 100_000


def checked_pairs(given: Iterable[Any]) -> list[Pair]:
    if not isinstance(given, Iterable):
        raise InputError(
            f"known is {given!r:.60}. Give a FunctionTask pairs, as in known=[(point, value), ...]."
        )
    pairs = []
    for pair in given:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InputError(f"known holds {pair!r:.60}. Give pairs, as in known=[(point, value), ...].")
        pairs.append((pair[0], pair[1]))
        if len(pairs) > MAX_KNOWN:
            raise InputError(f"known is over the limit of {MAX_KNOWN:,} values. Give only the best of them.")
    return pairs


def known_outputs(pairs: Iterable[Pair], space: Space, sign: int) -> tuple[tuple[Any, Json], ...]:
    found = []
    for point, value in checked_pairs(pairs):
        try:
            valid = space.validate(point)
        except InputError as error:
            raise InputError(f"A known point is outside the space: {error}. Change one of them.") from None
        found.append((valid, told_output(value, sign)))
    require_same_objectives(output for _, output in found)
    return tuple(found)


def plainest(outputs: Iterable[Json]) -> Measurement | None:
    """Return the measurement that has the fewest constraints."""
    found = filter(None, map(Measurement.from_json, outputs))
    return min(found, key=lambda one: len(one.constraints), default=None)


def mismatch_with_known(call: Measurement, known: Measurement | None) -> str | None:
    """A known point that lacks a constraint would count as meeting it, and so could be the result."""
    if known and len(known.values) != len(call.values):
        return (
            f"The function has {len(call.values)} value(s), and the known points have {len(known.values)}. "
            "Give each known point one value for every objective."
        )
    if known and len(known.constraints) < len(call.constraints):
        return (
            f"The function has {len(call.constraints)} constraint(s), and a known point has "
            f"{len(known.constraints)}. Give each known value as Score(value, constraints=[...]), or give "
            "the best points as start, so that they are measured again."
        )
    return None


def merged(known: Sequence[tuple[Any, Json]], space: Space) -> tuple[tuple[Any, Json], ...]:
    """Return each point once, with the mean of its values. It has failed only if all its calls have."""
    by_point = defaultdict(list)
    for point, output in known:
        by_point[json.dumps(space.to_json(point))].append((point, Measurement.from_json(output)))

    def mean(calls: list[Measurement]) -> Json:
        return Measurement.mean(calls).to_json() if calls else None

    return tuple((same[0][0], mean([call for _, call in same if call])) for same in by_point.values())
