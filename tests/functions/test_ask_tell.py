import gc
import math
import random
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

import optikit
from optikit import AskTell, Choice, Float, InputError, Int, Params

SPACE = Params(x=Float(-5, 5), y=Float(-5, 5))
METHODS = ["auto", "scipy", "random", "local", "optuna", "nevergrad", "nevergrad:optimizer=NelderMead"]


def bowl(point):
    return (point["x"] - 1) ** 2 + abs(point["y"])


def finish(search, function=bowl):
    """Tell each batch in reverse, while the program draws from the global generators."""
    while not search.done:
        for trial in reversed(search.ask()):
            random.random(), np.random.random()
            search.tell(trial, function(trial.point))
    return search.result()


def tried(result):
    return [trial.candidate for trial in result.history.trials]


class OneByOne(optikit.Method):
    def search(self, run):
        while True:
            run.score({"x": random.random(), "y": np.random.random()})


@pytest.mark.parametrize("method", [*METHODS, OneByOne])
def test_it_visits_what_minimize_visits(method):
    expected = optikit.minimize(bowl, SPACE, method, budget=14, seed=2)
    result = finish(AskTell(SPACE, method, budget=14, seed=2))
    assert (tried(result), result.best, result.value) == (tried(expected), expected.best, expected.value)


@pytest.mark.parametrize(
    "method", [*METHODS, "nevergrad:optimizer=NGOpt", "nevergrad:optimizer=ChainCMAPowell"]
)
def test_two_objects_share_a_folder_and_never_hand_out_a_trial_twice(method, tmp_path):
    first = AskTell(SPACE, method, budget=11, workers=3, out=tmp_path)
    second, points = AskTell(SPACE, out=tmp_path), []
    while not second.done:
        trials = first.ask(1) + second.ask()
        assert first.ask() == [] and 1 <= len(trials) <= 3 and first.pending == trials
        for trial in reversed(trials):
            second.tell(trial.id, bowl(trial.point))
        points += [trial.point for trial in trials]
    assert first.done and points == tried(first.result()) == tried(
        finish(AskTell(SPACE, method, budget=11, workers=3))
    )
    assert len(points) == 11 and optikit.load_result(tmp_path).best == second.result().best


def test_another_process_tells_and_exits_though_its_search_is_paused(tmp_path):
    search = AskTell(SPACE, "nevergrad:optimizer=Powell", budget=9, out=tmp_path, direction="maximize")
    [trial] = search.ask()
    program = f"""
from optikit import AskTell, Float, Params
search = AskTell(Params(x=Float(-5, 5), y=Float(-5, 5)), out={str(tmp_path)!r})
search.tell({trial.id}, 7)
assert len(search.ask()) == 1
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")
    assert search.ask() == [] and [one.id for one in search.pending] == [1] and search.result().value == 7


@pytest.mark.parametrize("method", ["auto", "random", "optuna", "nevergrad"])
def test_every_batch_is_full(method):
    search = AskTell(SPACE, method, budget=12, workers=4)
    for _ in range(3):
        trials = search.ask()
        assert len(trials) == 4
        for trial in trials:
            search.tell(trial, bowl(trial.point))


def test_a_result_so_far_counts_values_that_came_out_of_order():
    search = AskTell(SPACE, "random", workers=3)
    with pytest.raises(InputError, match="No value has been told"):
        search.result()
    _, failed, last = search.ask()
    search.tell(last, np.float32(2.5))
    search.tell(failed, None)
    result = search.result()
    assert (result.best, result.value, result.queries, result.method) == (last.point, 2.5, 2, "random")


def test_a_noisy_result_has_no_best_until_a_point_has_its_repeats_and_has_not_failed():
    search = AskTell(SPACE, "random", noisy=True, repeats=2)
    first, second = search.ask()
    search.tell(first, 1)
    early = search.result()
    assert (early.finished, early.best, early.value) == (True, None, None)
    assert "each needs 2 trials" in early.message
    search.tell(second, 3)
    assert (search.result().best, search.result().value) == (first.point, 2)


def test_a_failed_trial_is_logged_once_however_often_the_result_is_read(caplog, tmp_path):
    search, finished = AskTell(SPACE, "random", budget=3, out=tmp_path), []
    for value in None, 1, 2:
        search.tell(*search.ask(), value)
        finished.append(search.result().finished)
    assert finished == [False, True, True] and caplog.text.count("failed at") == 1


@pytest.mark.parametrize("method", ["auto", "race"])
def test_a_noisy_search_gives_each_trial_a_seed(method):
    search, seen = AskTell(SPACE, method, budget=24, noisy=True, repeats=3, workers=2), []
    while not search.done:
        for trial in search.ask():
            seen.append((str(trial.point), trial.seed))
            search.tell(trial, bowl(trial.point) + trial.seed % 7)
    assert len(set(seen)) == len(seen) == search.result().queries and len({seed for _, seed in seen}) == 3


def test_a_small_space_is_done_early_and_failed_trials_never_win():
    result = finish(AskTell(Int(1, 4), workers=3), lambda n: math.nan if n == 1 else n)
    assert (result.stop_reason, result.queries, result.best) == ("exhausted", 4, 2)


@pytest.mark.parametrize("method", ["auto", "nevergrad:optimizer=NGOpt"])
def test_a_larger_budget_goes_on_and_loses_no_value(method, tmp_path):
    before = finish(AskTell(SPACE, method, budget=6, out=tmp_path))
    after = finish(AskTell(SPACE, budget=10, out=tmp_path))
    assert after.queries == 10 and all(point in tried(after) for point in tried(before))


def test_a_torn_line_loses_only_itself(tmp_path):
    [trial] = AskTell(SPACE, "random", budget=3, out=tmp_path).ask()
    with (tmp_path / "trials.jsonl").open("a") as file:
        file.write('{"tell": 0, "out')
    AskTell(SPACE, out=tmp_path).tell(trial.id, 0.0)
    assert finish(AskTell(SPACE, out=tmp_path)).best == trial.point


@pytest.mark.parametrize("seed", [0, 1], ids=["at the same point", "at another point"])
def test_a_trial_of_another_search_is_refused(tmp_path, seed):
    [own] = AskTell(SPACE, "random", out=tmp_path).ask()
    [other] = AskTell(SPACE, "random", seed=seed).ask()
    search = AskTell(SPACE, out=tmp_path)
    with pytest.raises(InputError, match="from another search"):
        search.tell(other, 1)
    assert search.pending == [own]
    search.tell(own, 2)
    assert search.result().value == 2


def test_a_trial_whose_point_was_changed_is_refused_but_not_one_that_was_taken_apart():
    search = AskTell(SPACE, "random")
    [trial] = search.ask()
    with pytest.raises(InputError, match="asked for the point"):
        search.tell(replace(trial, point={"x": 1, "y": 0}), 0)
    x = trial.point.pop("x")
    search.tell(trial, x)
    assert search.result().best["x"] == search.result().value == x


def test_a_mistake_in_tell_records_nothing():
    search = AskTell(SPACE, "random")
    [trial] = search.ask()
    for arguments, message in [
        ((5, 1.0), "no trial 5"),
        (("0", 1.0), "as a whole number"),
        ((0, "1"), "not a number"),
    ]:
        with pytest.raises(InputError, match=message):
            search.tell(*arguments)
    search.tell(trial, 1)
    search.tell(trial, 1.0)
    with pytest.raises(InputError, match="already told"):
        search.tell(trial, 2)
    assert search.result().value == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(space=Float(0, 1)), "another space"),
        (dict(space=Choice([abs, max])), "other options"),
        (dict(method="local"), "the method random"),
        (dict(seed=1), "seed=0"),
        (dict(budget=5), "budget=100"),
        (dict(direction="maximize"), "direction='minimize'"),
    ],
)
def test_a_folder_takes_no_other_search(options, message, tmp_path):
    space = Choice([abs, min])
    AskTell(space, "random", out=tmp_path)
    with pytest.raises(InputError, match=message):
        AskTell(**{"space": space} | options, out=tmp_path)


@pytest.mark.parametrize("options", [dict(method="grips"), dict(workers=0), dict(start={"x": 9, "y": 0})])
def test_a_mistake_leaves_no_folder(options, tmp_path):
    with pytest.raises(InputError):
        AskTell(SPACE, out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_method_of_ones_own_is_needed_to_ask_but_not_to_tell(tmp_path):
    [trial] = AskTell(SPACE, OneByOne, out=tmp_path).ask()
    (search := AskTell(SPACE, out=tmp_path)).tell(trial, 1)
    with pytest.raises(InputError, match="uses OneByOne"):
        search.ask()


def test_a_paused_search_leaves_the_programs_generators_alone_and_ends_with_its_object():
    before, state = set(threading.enumerate()), random.getstate()
    search = AskTell(SPACE, "scipy", workers=2)
    for trial in search.ask():
        search.tell(trial, bowl(trial.point))
    assert search.ask() and random.getstate() == state
    threads = set(threading.enumerate()) - before
    del search
    gc.collect()
    for thread in threads:
        thread.join(60)
    assert threads and not any(thread.is_alive() for thread in threads)


def test_a_failure_is_logged_with_its_option_and_not_with_its_position(caplog):
    finish(AskTell(Choice([(3, 4), (5, 6)]), start=[(5, 6)], budget=2), lambda pair: None)
    assert "failed at (5, 6)" in caplog.text
