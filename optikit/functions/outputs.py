"""Turns what a function returns into the output that a run stores.

An output is the JSON of a `Measurement`, `None` if a value is infinitely bad, or `{"error": ...}`.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from optikit.core.disk.secrets import hidden
from optikit.core.disk.storage import Json
from optikit.core.errors import InputError
from optikit.core.measurement import Measurement
from optikit.metrics.score import Score

# The work for a hypervolume grows steeply with the number of objectives.
MAX_OBJECTIVES = 8


def output_of(returned: Any, sign: int) -> Json:
    """Raise `TypeError` for what is no value at all, and `ValueError` for one that says the call failed."""
    found = returned if isinstance(returned, Measurement) else _measurement_of(returned)
    values = found.values
    if len(values) > MAX_OBJECTIVES:
        raise TypeError(f"it returned {len(values):,} values, and the limit is {MAX_OBJECTIVES} objectives")
    if failed := [value for value in values if not sign * value < math.inf]:
        raise ValueError(f"it returned {failed[0]}")
    return found.to_json() if all(map(math.isfinite, (*values, *found.constraints))) else None


def _measurement_of(returned: Any) -> Measurement:
    is_several = isinstance(returned, tuple | list) or (
        isinstance(returned, np.ndarray) and returned.ndim == 1
    )
    parts = returned if is_several else [returned]
    if not len(parts) or not all(hasattr(part, "__float__") for part in parts):
        raise TypeError(f"it returned {hidden(repr(returned)):.40}, not a number")
    values, constraints = list[float](), list[float]()
    for part in parts:
        values += part.values if isinstance(part, Score) else [float(part)]
        constraints += part.constraints if isinstance(part, Score) else []
    return Measurement(tuple(values), tuple(constraints))


def told_output(value: Any, sign: int) -> Json:
    """Return the output for a value that was measured elsewhere. `None` or NaN says that the call failed."""
    try:
        return output_of(math.nan if value is None else value, sign)
    except ValueError:
        return failure("a trial that was told as failed")
    except TypeError:
        raise InputError(
            f"{hidden(repr(value)):.40} is not a number. Give one, a tuple of up to {MAX_OBJECTIVES}, "
            "a Score, or None if the call failed."
        ) from None


def failure(cause: str) -> dict[str, str]:
    return {"error": hidden(cause)[:200]}


def require_same_objectives(outputs: Iterable[Json]) -> None:
    if len(counts := {len(found.values) for found in map(Measurement.from_json, outputs) if found}) > 1:
        raise InputError(
            f"Some points have {min(counts)} and others {max(counts)} values. Give each point one value for "
            "every objective."
        )
