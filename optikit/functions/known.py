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


def merged(known: Sequence[tuple[Any, Json]], space: Space) -> tuple[tuple[Any, Json], ...]:
    """Return each point once, with the mean of its values. It has failed only if all its calls have."""
    by_point = defaultdict(list)
    for point, output in known:
        by_point[json.dumps(space.to_json(point))].append((point, Measurement.from_json(output)))

    def mean(calls: list[Measurement]) -> Json:
        return Measurement.mean(calls).to_json() if calls else None

    return tuple((same[0][0], mean([call for _, call in same if call])) for same in by_point.values())
