"""The methods `auto` and `scipy`, and which of them `minimize` uses."""

import json
import logging
import math
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from scipy import optimize

import optikit
from optikit import Branch, Choice, Float, InputError, Int, Params, Permutation
from optikit.benchmarks import functions
from optikit.strategies.with_scipy import Scipy

BOX = Params(x=Float(-5, 5), y=Float(1e-3, 1e3, log=True))


def bowl(point):
    return (point["x"] - 1) ** 2 + 10 * (math.log10(point["y"]) + point["x"]) ** 2


class Coin(optikit.Space):
    def sample(self, rng):
        return rng.random()


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        (BOX, {}, "COBYQA and then CMA-ES"),
        (Params(x=Float(0, 1), n=Int(0, 10**6), fixed=Choice(["a"])), {}, "COBYQA and then CMA-ES"),
        (Params(**{f"x{n}": Float(0, 1) for n in range(51)}), {}, "COBYQA and then CMA-ES"),
        (BOX, dict(noisy=True, repeats=1), "CMA-ES on single calls"),
        (Float(0, 1), {}, "one number"),
        (Params(x=Float(0, 1), n=Int(1, 9)), {}, "TPE in turn"),
        (Branch(a=BOX, b=None), dict(noisy=True, repeats=2), "TPE, because"),
        (Params(x=Float(0, 1), order=Permutation([1, 2, 3])), {}, "local search"),
        (Coin(), {}, "random search"),
    ],
)
def test_the_default_says_what_it_chose(space, options, words):
    result = optikit.minimize(lambda point: len(str(point)), space, budget=12, **options)
    assert (result.method, result.queries) == ("auto", 12) and words in result.remarks[0]


@pytest.mark.parametrize("scale", [1, 1e-15, 1e15])
def test_it_solves_a_narrow_valley_at_any_scale(scale):
    result = optikit.minimize(lambda p: scale * (bowl(p) + bowl(p) ** 2), BOX, budget=130)
    assert result.value / scale < 1e-7


def test_it_refines_the_numbers_of_the_best_branch():
    space = Branch(poor=Float(0, 1), good=BOX, none=None)
    result = optikit.minimize(lambda p: bowl(p[1]) if p[0] == "good" else 1e4, space, budget=60)
    assert result.best[0] == "good" and result.value < 1e-6


def test_it_leaves_a_function_with_plateaus_to_tpe():
    space = Params(x=Float(-5, 5), kind=Choice([0, 1]))
    ours, theirs = (
        optikit.minimize(lambda p: round(abs(p["x"])) + p["kind"], space, method, budget=44).history.trials
        for method in ("auto", "optuna")
    )
    assert ours == theirs


@pytest.mark.parametrize("method", ["auto", "scipy"])
@pytest.mark.parametrize(
    "function",
    [
        lambda p: 1.0,
        lambda p: p["x"] + p["y"],
        lambda p: math.nan if p["x"] < 1 else bowl(p),
        lambda p: 1e300 * p["x"],
    ],
    ids=["flat", "corner", "fails at the centre", "huge"],
)
@pytest.mark.filterwarnings("error")
def test_an_awkward_function_gets_its_whole_budget_without_a_warning(method, function):
    result = optikit.minimize(function, BOX, method, budget=70, on_error="continue")
    assert (result.stop_reason, result.queries) == ("budget", 70), result.message


def test_a_fine_grid_gets_its_whole_budget(monkeypatch):
    monkeypatch.setattr(optikit.Run, "_max_free_in_a_row", 40)  # To reach 1,000 takes many seconds.
    space = Params(x=Int(-1000, 1000), y=Int(-1000, 1000))
    result = optikit.minimize(lambda p: (p["x"] - 1) ** 2 + (p["y"] + 2) ** 2, space, budget=80)
    assert (result.stop_reason, result.queries, result.best) == ("budget", 80, {"x": 1, "y": -2})


def test_a_larger_budget_goes_on_from_the_paid_calls(tmp_path):
    calls = []
    for budget in 30, 50:
        optikit.minimize(lambda p: calls.append(p) or abs(bowl(p) - 9), BOX, budget=budget, out=tmp_path)
    assert len(calls) == 50


@pytest.mark.parametrize("name", get_args(Scipy.model_fields["optimizer"].annotation))
def test_each_of_scipys_optimizers_descends_under_the_cap(name):
    calls = []
    result = optikit.minimize(lambda p: calls.append(p) or bowl(p), BOX, Scipy(optimizer=name), budget=90)
    assert len(calls) == result.queries == 90 and result.value < 0.9 * bowl(calls[0])


def test_cobyqa_visits_what_scipy_visits_and_without_restarts_ends_by_itself():
    def valley(x, y):
        return (x - 0.3) ** 4 + (y - x) ** 2

    ours, theirs = [], []
    space = Params(x=Float(0, 1), y=Float(0, 1))
    result = optikit.minimize(
        lambda p: ours.append([*p.values()]) or valley(**p), space, "scipy:restart=false", budget=500
    )
    options = {"initial_tr_radius": 0.25, "maxfev": 12}
    optimize.minimize(
        lambda x: theirs.append(list(x)) or valley(*x),
        [0.5, 0.5],
        method="COBYQA",
        bounds=[(0, 1)] * 2,
        options=options,
    )
    assert np.allclose(ours[:12], theirs) and result.stop_reason == "done"


def test_a_function_may_itself_call_minimize():
    def outer(a):
        return optikit.minimize(lambda x: (x - a) ** 2 + a**2, Float(-2, 2), budget=4).value

    assert optikit.minimize(outer, Float(-1, 2), budget=5).value == pytest.approx(0, abs=1e-9)


def test_scipy_refuses_choices():
    with pytest.raises(InputError, match="Use auto"):
        optikit.minimize(len, Params(x=Float(0, 1), kind=Choice([1, 2])), "scipy")


@pytest.mark.parametrize(("folder", "spec"), [("optuna-a0eb584d", "optuna"), ("random", "random")])
def test_a_folder_of_version_0_1_0_keeps_its_method(folder, spec, tmp_path):
    release = Path(__file__).parents[1] / "releases/0.1.0/functions"
    shutil.copytree(release / "runs/mixed" / folder, tmp_path / "runs/function" / folder)
    index = json.loads((release / "study.json").read_text())
    index |= {"tasks": {"function": index["tasks"]["mixed"]}, "methods": {folder: index["methods"][folder]}}
    (tmp_path / "study.json").write_text(json.dumps(index))
    calls = []
    result = optikit.minimize(
        lambda p: calls.append(p) or functions.mixed(p), functions.MIXED.space, budget=13, out=tmp_path
    )
    assert (result.method, result.queries, len(calls)) == (spec, 13, 3)


def test_a_folder_whose_method_is_not_installed_asks_for_it(tmp_path):
    class Once(optikit.Method):
        def search(self, run):
            run.score(run.start)

    optikit.minimize(bowl, BOX, Once, out=tmp_path)
    with pytest.raises(InputError, match=r"holds runs of Once\. Pass the method"):
        optikit.minimize(bowl, BOX, out=tmp_path)


def test_optuna_is_quiet_about_the_parameters_that_it_draws_at_random(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("optuna"), "handlers", [caplog.handler])
    space = Params(x=Float(0, 1), y=Float(0, 1), kind=Branch(a=BOX, b=None))
    optikit.minimize(lambda point: point["x"], space, "optuna:sampler=cmaes", budget=12)
    assert "independent" not in caplog.text.lower()


@pytest.mark.parametrize("workers", [1, 4])
def test_a_bowl_is_found_in_a_plateau(workers):
    space = optikit.Params(x=optikit.Float(-5, 5), y=optikit.Float(-5, 5))
    for seed in range(10):
        search = optikit.AskTell(space, budget=30, seed=seed, workers=workers)
        while not search.done:
            for trial in search.ask():
                search.tell(trial, min(1, math.dist(trial.point.values(), (3, -2.5)) / 2))
        assert search.result().value < 1


@pytest.mark.parametrize("dimensions", [50, 51, 65])
def test_a_quadratic_is_solved_on_both_sides_of_cobyqas_limit(dimensions):
    space = optikit.Params(**{f"x{n}": optikit.Float(-5, 5) for n in range(dimensions)})
    result = optikit.minimize(lambda p: sum((x - 2) ** 2 for x in p.values()), space, budget=200)
    assert result.value < 1e-4


def test_every_way_to_search_a_function_has_the_same_default():
    task = optikit.FunctionTask("line", abs, optikit.Float(-1, 2))
    runs = optikit.minimize(task.function, task.space), optikit.optimize(task), optikit.compare(task)[-1]
    assert {(run.method, run.budget) for run in (*runs, optikit.optimize("sphere"))} == {("auto", 100)}
