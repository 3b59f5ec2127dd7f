"""Reads the option `known`: pairs, a stored result or an Optuna study."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from typing import Any

from optikit.core.disk.storage import Json
from optikit.core.errors import InputError
from optikit.core.measurement import Measurement
from optikit.core.space import Space
from optikit.functions.known import Pair, checked_pairs
from optikit.functions.task import Direction
from optikit.results.folder import read_history
from optikit.results.history import unnamed_options
from optikit.results.loading import load_result
from optikit.results.result import Result
from optikit.spaces.params import as_parameter
from optikit.spaces.scalars import Scalar

log = logging.getLogger(__name__)

Entry = tuple[Callable[[], Any], Any]
"""What makes a point of the space or raises `InputError`, and the point's value."""


def known_pairs(known: Any, space: Space, direction: Direction) -> list[Pair]:
    """Return the known points that lie in the space, with their values."""
    if known is None:
        return []
    is_list = isinstance(known, Iterable) and not isinstance(known, Mapping | str)
    entries = (x for source in (known if is_list else [known]) for x in _entries(source, space, direction))
    pairs, reasons = [], []
    for point_of, value in checked_pairs(entries):
        try:
            pairs.append((point_of(), value))
        except InputError as why:
            reasons.append(why)
    if reasons and not pairs:
        raise InputError(
            f"No known point lies in the space. The first is outside because {reasons[0]}. Give pairs of a "
            "point and its value, where each point has every parameter of the space."
        )
    if reasons:
        log.warning("Known points left out: %d. The first is outside because %s.", len(reasons), reasons[0])
    return pairs


def _entries(source: Any, space: Space, direction: Direction) -> Iterator[Entry]:
    if isinstance(source, Result | str | PathLike):
        yield from _of_result(
            load_result(source) if not isinstance(source, Result) else source, space, direction
        )
    elif hasattr(source, "get_trials"):
        yield from _of_study(source, space, direction)
    else:
        [(point, value)] = checked_pairs([source])
        yield partial(space.validate, point), value


def _of_result(result: Result, space: Space, direction: Direction) -> Iterator[Entry]:
    if result.model is not None:
        raise InputError("known is the result of a search for a prompt. Give one of minimize or maximize.")
    _require_direction(["minimize" if result.lower_is_better else "maximize"], direction)
    history = read_history(result)
    if history.options != unnamed_options(space):
        raise InputError(
            "The known result stores the objects of a Choice, Subset or Permutation by their positions, and "
            "they may be others now. Give known as pairs of a point and its value."
        )
    count = max((len(trial.constraints) for trial in history.trials), default=0)
    for trial in history.trials:
        if trial.state == "complete" and (found := trial.measurement):
            rebuilt = partial(_rebuilt, space, trial.candidate, space.from_json, space.to_json)
            yield rebuilt, found._replace(constraints=found.padded(count))


def _of_study(study: Any, space: Space, direction: Direction) -> Iterator[Entry]:
    from optuna.trial import TrialState

    _require_direction([one.name.lower() for one in study.directions], direction)
    parameter = as_parameter(space)
    names = list(parameter.scalars())

    def their_name(name: str, params: Json) -> str:
        """Optuna's names do not say which branch they are in, and a space of one value has no name for it."""
        if len(names) == len(params) == 1 and isinstance(space, Scalar):
            return next(iter(params))
        return name if name in params else name.rpartition(".")[2]

    def read(params: Json) -> Any:
        return parameter.assemble({x: params[own] for x in names if (own := their_name(x, params)) in params})

    def write(params: Json, point: Any) -> Json:
        return {their_name(name, params): value for name, value in parameter.flatten(point).items()}

    for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
        found = Measurement(tuple(trial.values), tuple(trial.constraints.values()))
        yield partial(_rebuilt, space, trial.params, read, partial(write, trial.params)), found


def _rebuilt(space: Space, stored: Json, read: Callable[[Json], Any], write: Callable[[Any], Json]) -> Any:
    """Reading moves a number to the nearest that the space has, and its value was not measured there."""
    try:
        if _is_close(write(point := read(stored)), stored):
            return space.validate(point)
    except (LookupError, TypeError):
        pass
    raise InputError(f"the space has no point {stored!r:.200}")


def _is_close(one: Json, other: Json) -> bool:
    """Libraries round the points of a grid differently."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_close(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-15)
    return bool(one == other)


def _require_direction(theirs: list[str], direction: Direction) -> None:
    if set(theirs) != {direction}:
        raise InputError(
            f"The known values are from a search that was to {' and '.join(theirs)}, and this one is to "
            f"{direction}. Give known as pairs of a point and the value that this function has there."
        )
