"""Optuna and Nevergrad under our ledger, beside the bare libraries."""

import nevergrad as ng
import numpy as np
import optuna
import pytest
from optuna import samplers

import optikit
from optikit import Choice, Float, InputError, Int, Params
from optikit.benchmarks import functions
from optikit.strategies.with_optuna import Optuna

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

SPACE = Params(x=Float(-5, 5), rate=Float(1e-3, 1, log=True), n=Int(1, 9), kind=Choice(["a", "b"]))
SEED, BUDGET = 7, 24


def bowl(point):
    return (point["x"] - 1) ** 2 + point["rate"] + abs(point["n"] - 3) + (point["kind"] == "a")


def visited(method, budget=BUDGET):
    points = []
    optikit.minimize(lambda p: points.append(p) or bowl(p), SPACE, method, budget=budget, seed=SEED)
    return points


@pytest.mark.parametrize(
    ("method", "sampler"),
    [
        ("optuna", lambda: samplers.TPESampler(seed=SEED, multivariate=True, constant_liar=True)),
        ("optuna:sampler=cmaes", lambda: samplers.CmaEsSampler(seed=SEED)),
        ("optuna:sampler=qmc", lambda: samplers.QMCSampler(seed=SEED, scramble=True)),
        ("optuna:sampler=random", lambda: samplers.RandomSampler(seed=SEED)),
        ("optuna:sampler=gp", lambda: samplers.GPSampler(seed=SEED)),
        (Optuna(sampler=samplers.TPESampler(seed=1)), lambda: samplers.TPESampler(seed=1)),
    ],
)
def test_optuna_visits_what_the_bare_library_visits(method, sampler):
    def objective(trial):
        trial.suggest_float("x", -5, 5)
        trial.suggest_float("rate", 1e-3, 1, log=True)
        trial.suggest_int("n", 1, 9)
        trial.suggest_categorical("kind", ["a", "b"])
        return bowl(trial.params)

    budget = 12 if method == "optuna:sampler=gp" else BUDGET
    study = optuna.create_study(sampler=sampler())
    study.optimize(objective, n_trials=budget)
    assert visited(method, budget) == [trial.params for trial in study.trials]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["DiagonalCMA", "OnePlusOne", "TwoPointsDE"])
def test_nevergrad_visits_what_the_bare_library_visits(name):
    parameters = ng.p.Dict(
        x=ng.p.Scalar(lower=-5, upper=5),
        rate=ng.p.Log(lower=1e-3, upper=1),
        n=ng.p.Scalar(lower=1, upper=9).set_integer_casting(),
        kind=ng.p.Choice(["a", "b"], deterministic=True),
    )
    parameters.random_state = np.random.RandomState(SEED)
    optimizer, points = ng.optimizers.registry[name](parameters, budget=BUDGET), []
    while len(points) < BUDGET:
        candidate = optimizer.ask()
        optimizer.tell(candidate, bowl(candidate.value))
        points += [candidate.value] * (candidate.value not in points)
    assert visited(f"nevergrad:optimizer={name}") == points


@pytest.mark.parametrize("budget", [1, 7, 60])
@pytest.mark.parametrize(
    "space", [Params(x=Float(0, 1)), Params(x=Int(1, 99)), Params(x=Choice([1, 2, 3]), y=Choice([4, 5]))]
)
def test_nevergrads_default_needs_no_other_package(space, budget):
    result = optikit.minimize(lambda p: sum(p.values()), space, "nevergrad", budget=budget)
    assert result.stop_reason in ("budget", "exhausted"), result.message


def test_nevergrads_meta_model_runs_under_our_numpy():
    space = Params(x=Float(-5, 5), y=Float(-5, 5))
    result = optikit.minimize(
        lambda p: (p["x"] - 1) ** 2 + p["y"] ** 2, space, "nevergrad:optimizer=MetaModel"
    )
    assert result.stop_reason != "failed" and result.value < 1e-6


def test_a_grid_sampler_ends_as_exhausted():
    method = Optuna(sampler=samplers.GridSampler({"x": [0.0, 0.5, 1.0]}, seed=0))
    result = optikit.maximize(lambda p: p["x"], Params(x=Float(0, 1)), method)
    assert (result.stop_reason, result.queries, result.value) == ("exhausted", 3, 1)


@pytest.mark.parametrize("stored", [False, True])
def test_any_run_exports_as_an_optuna_study(stored, tmp_path):
    for _ in range(1 + stored):
        result = optikit.minimize(
            lambda p: bowl(p) / (p["n"] < 8), SPACE, "random", budget=30, out=tmp_path, on_error="continue"
        )
    storage = f"sqlite:///{tmp_path}/runs.db"
    study = optuna.load_study(study_name=optikit.to_optuna(result, storage).study_name, storage=storage)
    assert (study.best_params, study.best_value, len(study.trials)) == (result.best, result.value, 30)
    assert all((trial.state.name == "FAIL") == (trial.params["n"] >= 8) for trial in study.trials)
    with pytest.raises(InputError, match="Give another name"):
        optikit.to_optuna(result, storage)


def test_the_suite_is_lowest_at_its_shifted_optima():
    optimum = dict(zip(functions.BOX.parts, functions.OPTIMUM, strict=True))
    for task in functions.SPHERE, functions.ROSENBROCK, functions.RASTRIGIN, functions.ACKLEY:
        assert task.function(optimum) == pytest.approx(0, abs=1e-12)
        assert task.function(dict.fromkeys(optimum, 0.0)) > 5
    assert functions.mixed(dict(rate=2e-3, optimizer="adam", layers=9, width=192, dropout=0.15)) == 0
    assert 0.8 < np.std([functions.noisy(optimum, seed) for seed in range(200)]) < 1.2


@pytest.mark.parametrize("workers", [1, 4])
def test_a_design_of_nevergrads_gets_all_its_points_and_does_not_fail(workers):
    search = optikit.AskTell(Float(0, 1), "nevergrad:optimizer=HammersleySearch", budget=10, workers=workers)
    while not search.done:
        for trial in search.ask():
            search.tell(trial, trial.point)
    assert (search.result().queries, search.result().stop_reason) == (10, "budget")
