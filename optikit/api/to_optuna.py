"""A run as an Optuna study, for Optuna's dashboard and plots."""

from typing import TYPE_CHECKING, Any

from optikit.core.errors import InputError
from optikit.results.folder import read_history
from optikit.results.result import Result
from optikit.spaces.optuna_bridge import distribution, named_constraints, new_study

if TYPE_CHECKING:
    import optuna


def to_optuna(result: Result, storage: Any = None, name: str | None = None) -> "optuna.Study":
    """Convert a run of any method to an Optuna study, for Optuna's plots and dashboard.

    Args:
        result: The run to convert.
        storage: An Optuna storage or URL, such as "sqlite:///runs.db", for `optuna-dashboard` to open.
            By default the study is kept in memory.
        name: The study's name. The default is made from the method, the task and the seed.

    Returns:
        A study with one trial for each candidate that the run scored.

    Example:
        result = optikit.minimize(abs, optikit.Float(-1, 1), "random", budget=20)
        print(optikit.to_optuna(result).best_value)
    """
    import optuna
    from optuna.trial import TrialState, create_trial

    history = read_history(result)
    name = name or f"{result.method} on {result.task}, seed {result.seed}"
    objectives = max((1 + len(trial.other_values) for trial in history.trials), default=1)
    direction = "minimize" if result.lower_is_better else "maximize"
    try:
        study = new_study(name, [direction] * objectives, storage=storage)
    except optuna.exceptions.DuplicatedStudyError:
        raise InputError(f"That storage holds a study named {name!r}. Give another name.") from None
    distributions = {key: distribution(scalar) for key, scalar in history.parameters.items()}
    # Example-set search leaves out what it shows, so there a partial value is the only kind.
    pruned = any(trial.state == "complete" for trial in history.trials)
    states = {
        "complete": TrialState.COMPLETE,
        "partial": TrialState.PRUNED if pruned else TrialState.COMPLETE,
        "failed": TrialState.FAIL,
    }
    study.add_trials(
        create_trial(
            state=states[trial.state],
            values=None if trial.value is None else [trial.value, *trial.other_values],
            constraints=named_constraints(trial.constraints),
            params=trial.params,
            distributions={key: distributions[key] for key in trial.params},
            user_attrs={"candidate": trial.candidate, "queries": trial.queries},
        )
        for trial in history.trials
    )
    return study
