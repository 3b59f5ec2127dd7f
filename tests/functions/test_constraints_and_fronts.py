"""Functions with constraints, and with several objectives."""

import math

import pytest

import optikit
from optikit import Choice, Float, InputError, Params, Permutation, Score

SPACE = Params(x=Float(-2, 2), y=Float(-2, 2))
MIXED = Params(**SPACE.parts, kind=Choice(["a", "b"]))
TAKE_SEVERAL = ["auto", "optuna", "optuna:sampler=nsga2", "nevergrad", "random"]


def in_disc(point):
    x, y = point["x"], point["y"]
    return Score(x + y + (point.get("kind") == "a"), constraints=[(x - 0.5) ** 2 + y**2 - 1])


def two_bowls(point):
    return (point["x"] - 1) ** 2 + point["y"] ** 2, (point["x"] + 1) ** 2 + (point["y"] - 1) ** 2


def told(function, space, **options):
    search = optikit.AskTell(space, **options)
    while not search.done:
        for trial in search.ask():
            search.tell(trial, function(trial.point))
    return search.result()


def noting(function, calls):
    return lambda point: calls.append(function(point)) or calls[-1]


def unbeaten(values):
    return sorted({x for x in values if not any(y != x and all(map(float.__le__, y, x)) for y in values)})


@pytest.mark.parametrize(
    "method", ["auto", "scipy", "scipy:optimizer=powell", "optuna", "nevergrad", "local"]
)
def test_the_result_is_the_best_call_that_meets_the_constraints(method):
    calls = []
    result = optikit.minimize(noting(in_disc, calls), SPACE, method, budget=60)
    assert result.value == min(x for x in calls if x.constraints[0] <= 0) > min(calls)
    assert result.feasible and result.constraints == in_disc(result.best).constraints
    assert all(value >= result.value for _, value in result.curve)


@pytest.mark.parametrize(("space", "budget"), [(SPACE, 40), (MIXED, 100)])
def test_auto_reaches_an_optimum_that_lies_on_a_constraint(space, budget):
    result = optikit.minimize(in_disc, space, budget=budget)
    assert result.value == pytest.approx(0.5 - math.sqrt(2), abs=1e-3)


@pytest.mark.parametrize("method", ["auto", "optuna", "nevergrad", "local"])
def test_a_method_follows_the_violation_into_a_small_feasible_region(method):
    def function(point):
        return Score(point["x"], constraints=[math.dist(point.values(), (1.5, -1.5)) - 0.1])

    assert optikit.maximize(function, SPACE, method, budget=150).feasible


def test_a_result_says_that_no_point_meets_the_constraints(tmp_path):
    optikit.minimize(lambda x: Score(x, constraints=[1 + x**2]), Float(-1, 1), budget=20, out=tmp_path)
    result = optikit.load_result(tmp_path)
    assert (result.feasible, result.best, result.value) == (False, None, None)
    assert "No point met the constraints" in optikit.to_html(result) and "infeasible" in repr(result)


@pytest.mark.parametrize("constraints", [[True], [math.nan], 1.0, {"weight": 1.0}, iter(int, 1)])
def test_a_constraint_must_be_a_list_of_numbers(constraints):
    with pytest.raises(ValueError, match="onstraint"):
        Score(1.0, constraints=constraints)


@pytest.mark.parametrize("space", [SPACE, MIXED])
@pytest.mark.parametrize("method", TAKE_SEVERAL)
def test_the_front_has_every_call_that_no_other_beats(method, space):
    calls = []
    result = optikit.minimize(noting(two_bowls, calls), space, method, budget=40)
    assert sorted({values for _, values in result.front}) == unbeaten(calls)
    assert all(two_bowls(point) == values for point, values in result.front)
    assert result.best == result.front[0][0]


@pytest.mark.parametrize("method", TAKE_SEVERAL)
def test_the_first_calls_of_several_objectives_may_fail(method):
    calls = []

    def function(point):
        calls.append(point)
        return math.nan if len(calls) <= 3 else two_bowls(point)

    result = optikit.minimize(function, SPACE, method, budget=25, on_error="continue")
    assert result.queries == 25 and [x for _, x in result.front] == unbeaten(list(map(two_bowls, calls[3:])))


def test_a_front_is_maximized_under_constraints():
    result = optikit.maximize(lambda p: Score((p["x"], p["y"]), constraints=in_disc(p).constraints), SPACE)
    assert all(in_disc(point).constraints[0] <= 0 for point, _ in result.front)
    assert result.front[0][1][0] > 1.45 and result.front[-1][1][1] > 0.95


def test_auto_finds_a_front_of_orders():
    result = optikit.minimize(lambda order: (order[0], -order[0]), Permutation(range(3)), budget=30)
    assert {values for _, values in result.front} == {(0, 0), (1, -1), (2, -2)}


@pytest.mark.parametrize("method", ["local", "scipy", "optuna:sampler=cmaes"])
def test_a_method_that_takes_one_objective_is_refused_after_one_call(method):
    calls = []
    with pytest.raises((InputError, optikit.Refused), match=r"objectives.* Use .*optuna"):
        optikit.minimize(noting(two_bowls, calls), SPACE, method)
    assert len(calls) == 1


def test_the_number_of_objectives_must_not_change():
    with pytest.raises(optikit.RunFailed, match="went from 2 to 3"):
        optikit.minimize(lambda x: (x, x) if x == 0 else (x, x, x), Float(-1, 1))


@pytest.mark.parametrize("function", [in_disc, two_bowls])
def test_resuming_and_ask_tell_give_the_same_result(function, tmp_path):
    whole = optikit.minimize(function, SPACE, budget=50)
    optikit.minimize(function, SPACE, budget=17, out=tmp_path / "run")
    optikit.minimize(function, SPACE, budget=50, out=tmp_path / "run")
    for other in (
        optikit.load_result(tmp_path / "run"),
        told(function, SPACE, budget=50, out=tmp_path / "told"),
    ):
        assert (other.best, other.constraints, other.front) == (whole.best, whole.constraints, whole.front)


def test_workers_give_a_front_under_constraints():
    def function(point):
        return Score(two_bowls(point), constraints=[-point["x"]])

    known = [({"x": 1, "y": 0}, function({"x": 1, "y": 0}))]
    result = optikit.minimize(function, SPACE, budget=24, workers=2, known=known)
    assert result.front == told(function, SPACE, budget=24, workers=2, known=known).front
    assert result.front[0][1] == (0, 5) and all(point["x"] >= 0 for point, _ in result.front)


def test_compare_ranks_by_hypervolume_and_draws_the_fronts(tmp_path):
    task = optikit.FunctionTask("bowls", two_bowls, SPACE)
    results = optikit.compare(task, ["no-search", "random", "auto", "local"], budget=40, seeds=2)
    [table] = optikit.summarise(results)
    none, random, auto, local = (row.values.get("bowls") for row in table.rows)
    assert 0 < none < random < auto < 1 and local is None
    assert "Best hypervolume" in optikit.render(results)
    assert any("front" in str(file) for file in optikit.save_plots(results, tmp_path))


def test_to_optuna_keeps_objectives_and_constraints():
    result = optikit.minimize(
        lambda p: Score(two_bowls(p), constraints=[-p["x"]]), SPACE, "random", budget=30
    )
    best = optikit.to_optuna(result).best_trials
    assert sorted(tuple(trial.values) for trial in best) == [values for _, values in result.front]


def test_a_negated_or_infinite_score_keeps_its_constraints():
    assert optikit.maximize(lambda point: -in_disc(point), SPACE).value == pytest.approx(0.914, abs=1e-3)
    result = optikit.minimize(lambda x: Score(x if x > -0.5 else math.inf, constraints=[x]), Float(-1, 1))
    assert -0.5 < result.value <= 0


def test_auto_finds_a_region_that_only_a_flag_marks():
    def function(point):
        return Score(point["x"], constraints=[float(math.dist(point.values(), (1.2, -1.2)) > 0.6)])

    assert sum(optikit.minimize(function, SPACE, budget=60, seed=seed).feasible for seed in range(10)) >= 8


def test_auto_meets_a_constraint_on_many_numbers_before_its_first_full_model():
    space = Params(**{f"x{n}": Float(-5, 5) for n in range(20)})

    def function(point):
        return Score(sum((x - 1) ** 2 for x in point.values()), constraints=[sum(point.values()) + 20])

    assert optikit.minimize(function, space, budget=40).feasible
