"""Values that were measured before the search."""

import math

import numpy as np
import optuna
import pytest

import optikit
from optikit import Choice, Float, InputError, Int, Params, Score
from optikit.functions.known import MAX_KNOWN

SPACE = Params(x=Float(-5, 5), y=Float(-5, 5))
METHODS = ["auto", "optuna", "nevergrad", "scipy", "local", "random"]


def bowl(point):
    return (point["x"] - 3) ** 2 + (point["y"] + 2) ** 2


def pairs(*places):
    return [(point, bowl(point)) for point in ({"x": x, "y": y} for x, y in places)]


def calls_of(method="auto", space=SPACE, **options):
    calls = []
    result = optikit.minimize(lambda point: calls.append(point) or bowl(point), space, method, **options)
    return result, calls


@pytest.mark.parametrize("method", METHODS)
def test_known_values_cost_nothing_and_can_be_the_result(method):
    known = pairs((0.0, 0.0), (3.0, -2.0), (1.0, 4.0))
    result, calls = calls_of(method, known=known, budget=12)
    assert (result.best, result.value, result.queries, len(calls)) == (known[1][0], 0, 12, 12)
    assert not any(point in calls for point, _ in known)


@pytest.mark.parametrize("method", ["auto", "optuna", "scipy", "local"])
def test_a_method_searches_nearer_to_the_optimum_with_known_values(method):
    known = pairs(*((x + 0.3, y + 0.3) for x in range(-4, 5) for y in range(-4, 5)))

    def mean_loss(**options):
        runs = [calls_of(method, budget=8, seed=seed, **options)[1] for seed in range(4)]
        return sum(bowl(point) for calls in runs for point in calls)

    assert mean_loss(known=known) < 0.6 * mean_loss()


@pytest.mark.parametrize("stored", [False, True])
def test_a_result_is_known_in_a_wider_space(stored, tmp_path):
    narrow = Params(x=Float(-1, 1), y=Float(-1, 1))
    first, earlier = calls_of("random", narrow, budget=10, out=tmp_path)
    result, calls = calls_of(known=tmp_path if stored else first, budget=20)
    assert result.figures["known"] == 10 and result.value < 0.01 < first.value
    assert not any(point in earlier for point in calls)


def test_a_result_keeps_its_choices_when_options_are_added_before_them():
    first = optikit.minimize(lambda p: len(p["kind"]), Params(kind=Choice(["a", "bbb"])))
    wider, calls = Params(kind=Choice(["cc", "bbb", "a"])), []
    result = optikit.minimize(lambda p: calls.append(p) or len(p["kind"]), wider, known=first)
    assert (result.best, calls) == ({"kind": "a"}, [{"kind": "cc"}])


def test_an_optuna_study_is_known_with_its_constraints():
    def objective(trial):
        x = trial.suggest_int("x", 0, 4)
        trial.set_constraint("least", 2 - x)
        return x

    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"x": range(5)}))
    study.optimize(objective)
    calls = []

    def function(point):
        calls.append(point["x"])
        return Score(point["x"], constraints=[2 - point["x"]])

    result = optikit.minimize(function, Params(x=Int(0, 6)), known=study)
    assert (result.best, sorted(calls)) == ({"x": 2}, [5, 6])
    with pytest.raises(InputError, match="was to minimize, and this one is to maximize"):
        optikit.maximize(function, Params(x=Int(0, 6)), known=study)


def test_points_outside_the_space_are_left_out_with_a_warning(caplog):
    result, _ = calls_of(known=[({"x": 9.0, "y": 0.0}, -100), *pairs((1.0, 1.0))], budget=3)
    assert result.value >= 0 and "Known points left out: 1" in caplog.text


def test_a_failed_known_point_is_not_tried_again():
    result, calls = calls_of(known=[({"x": 0.0, "y": 0.0}, math.nan)], budget=10)
    assert result.finished and {"x": 0.0, "y": 0.0} not in calls


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ([{"x": 1, "y": 1}], "Give pairs"),
        ([({"x": 1}, 2.0)], "No known point lies in the space"),
        ([({"x": 1, "y": 1}, "2.0")], "is not a number"),
        ([({"x": 1, "y": 1}, 2.0), ({"x": 2, "y": 1}, (1, 2))], "1 and others 2 values"),
        ((({"x": 1, "y": 1}, 2.0) for _ in range(100 * MAX_KNOWN)), "over the limit of 100,000"),
    ],
)
def test_bad_known_values_are_refused_before_any_call(known, message):
    with pytest.raises(InputError, match=message):
        optikit.minimize(pytest.fail, SPACE, known=known)


def test_a_run_with_known_values_resumes_and_refuses_others(tmp_path):
    known = pairs((0.0, 1.0), (1.0, 4.0))
    whole, expected = calls_of(known=known, budget=30)
    calls = [x for budget in (10, 30) for x in calls_of(known=known, budget=budget, out=tmp_path)[1]]
    assert calls == expected and optikit.load_result(tmp_path).value == whole.value
    with pytest.raises(InputError, match="known values"):
        calls_of(known=known[:1], budget=30, out=tmp_path)


def test_ask_tell_learns_a_point_that_it_did_not_ask_for(tmp_path):
    search = optikit.AskTell(SPACE, budget=12, out=tmp_path, known=pairs((-4.0, 4.0)))
    [pending] = search.ask()
    search.tell({"x": 3.0, "y": -2.0}, 0.0)
    assert search.result().value == 0
    search.tell(point=pending.point, value=bowl(pending.point))
    search, asked = optikit.AskTell(SPACE, out=tmp_path, known=pairs((-4.0, 4.0))), []
    while not search.done:
        for trial in search.ask():
            asked.append(trial.point)
            search.tell(trial, bowl(trial.point))
    assert len(asked) == 11 and bowl(asked[0]) < 7
    result = search.result()
    assert (result.value, result.queries, result.figures["known"]) == (0, 12, 2)
    assert not any("libr" in remark for remark in result.remarks)
    search.tell(point={"x": 1.0, "y": 1.0}, value=-1)
    assert search.result().value == optikit.load_result(tmp_path).value == -1


def test_ask_tell_does_not_take_a_number_for_a_point():
    search = optikit.AskTell(Float(-5, 5))
    with pytest.raises(InputError, match=r"tell\(point=..., value=...\)"):
        search.tell(2.0, 1.0)
    with pytest.raises(InputError, match="outside the space"):
        search.tell(point=7.0, value=1.0)


def limited(point):
    return Score(bowl(point), constraints=[point["x"]])


def test_a_known_value_without_the_functions_constraints_is_never_taken_to_meet_them():
    with pytest.raises(optikit.RunFailed, match=r"1 constraint.*a known point has 0"):
        optikit.minimize(limited, SPACE, known=pairs((3.0, -2.0)))
    search = optikit.AskTell(SPACE)
    [trial] = search.ask()
    search.tell(trial, limited(trial.point))
    with pytest.raises(InputError, match="a known point has 0"):
        search.tell({"x": 3.0, "y": -2.0}, 0.0)


@pytest.mark.parametrize("first", [None, 99.0])
def test_telling_a_trials_point_again_corrects_it(first):
    search = optikit.AskTell(SPACE, budget=6)
    [trial] = search.ask()
    search.tell(trial, first)
    search.tell(point=trial.point, value=-1.0)
    while not search.done:
        for later in search.ask():
            search.tell(later, bowl(later.point))
    assert (search.result().best, search.result().value) == (trial.point, -1)


def test_equal_repeats_count_in_the_mean_and_a_second_process_adds_none(tmp_path):
    known = [(1.0, 1.0), (1.0, 1.0)]
    optikit.AskTell(Float(0, 2), known=known, out=tmp_path)
    search = optikit.AskTell(Float(0, 2), known=known, out=tmp_path)
    for value in 1.0, 0.0:
        search.tell(point=1.0, value=value)
    assert search.result().value == 0.75


def test_many_known_values_leave_the_whole_budget():
    rng, orders = np.random.default_rng(0), optikit.Permutation(range(8))
    for space, function in (orders, lambda order: order[0]), (SPACE, lambda p: (bowl(p), p["x"])):
        known = [(point, function(point)) for point in (space.sample(rng) for _ in range(1100))]
        assert optikit.minimize(function, space, known=known, budget=35).queries == 35


def test_an_optuna_study_with_branches_and_a_grid_is_known_whole():
    def objective(trial):
        if trial.suggest_categorical("model", ["svm", "tree"]) == "svm":
            return abs(trial.suggest_float("C", 0, 1, step=0.1) - 0.3)
        return trial.suggest_int("depth", 1, 3)

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=150)
    space = Params(model=optikit.Branch(svm=Params(C=Float(0, 1, step=0.1)), tree=Params(depth=Int(1, 3))))
    result = optikit.minimize(pytest.fail, space, known=study)
    assert result.figures["known"] == 14 and result.best == {"model": ("svm", {"C": pytest.approx(0.3)})}


def test_ask_tell_refuses_several_objectives_before_it_keeps_them():
    search = optikit.AskTell(SPACE, "scipy")
    [trial] = search.ask()
    with pytest.raises(InputError, match="takes one objective"):
        search.tell(trial, (1.0, 2.0))
    search.tell(trial, 1.0)
    assert search.result().value == 1
