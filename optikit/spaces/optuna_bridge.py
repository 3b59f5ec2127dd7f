"""Converts our scalars to Optuna's distributions, for the `optuna` method and for `to_optuna`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from optikit.core.disk.storage import Json

if TYPE_CHECKING:
    import optuna


def distribution(scalar: Json) -> Any:
    """Return the Optuna distribution for a scalar, given the JSON from its `describe`."""
    from optuna import distributions

    if scalar["kind"] == "Choice":
        return distributions.CategoricalDistribution(scalar["options"])
    low, high, log, step = (scalar[key] for key in ("low", "high", "log", "step"))
    if scalar["kind"] == "Int":
        return distributions.IntDistribution(int(low), int(high), log, int(step))
    return distributions.FloatDistribution(low, high, log, step)


def named_constraints(constraints: Sequence[float]) -> dict[str, float]:
    return {str(position): value for position, value in enumerate(constraints)}


def new_study(name: str, directions: Sequence[Any], **options: Any) -> "optuna.Study":
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(study_name=name, directions=directions, **options)
    finally:
        optuna.logging.set_verbosity(verbosity)
