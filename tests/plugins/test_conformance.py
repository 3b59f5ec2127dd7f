import itertools
from dataclasses import replace

import numpy as np
import pytest

import optikit
from optikit.core.registry import method_class, method_names
from optikit.testing import check_method

ALL = ["function", "noisy function", "labelled task"]
TRAINED = [name for name in method_names() if hasattr(method_class(name), "usual_rate")]
FOR_FUNCTIONS = ["auto", "scipy"]
VARIANTS = [
    "grips:beam=2,restart=true",
    "grips:anneal=true",
    "grips:layout=chat,shots=2",
    "local:beam=2",
    "race:moves=propose+examples+labels,fit=none",
    "race:moves=retrieve+examples+rules",
    "nevergrad:optimizer=OnePlusOne",
    *(f"{rival}:layout=chat,shots=2" for rival in ("mipro", "capo", "evoprompt")),
]


@pytest.mark.parametrize("spec", [*FOR_FUNCTIONS, "scipy:optimizer=evolution"])
def test_our_methods_for_functions_conform(spec):
    assert check_method(spec) == ALL[:2]


@pytest.mark.parametrize(
    "spec", [*sorted(set(method_names()) - {*TRAINED, *FOR_FUNCTIONS, "manual", "embedding"}), *VARIANTS]
)
def test_our_methods_conform(spec):
    general = spec.partition(":")[0] in ("no-search", "random", "local", "optuna", "nevergrad")
    assert check_method(spec) == (ALL if general else ALL[1:] if spec == "race" else ALL[-1:])


@pytest.mark.parametrize("name", TRAINED)
def test_our_trained_methods_conform_on_a_real_model(name, tiny):
    spec = f"encoder:model={tiny('bert')}" if name == "encoder" else name
    assert check_method(spec, model=optikit.load_model(tiny("gpt2"))) == ALL[-1:]


@pytest.mark.parametrize(
    "spec", ["embedding:model={}", "calibrate:fit=states", "race:encoder={}", "retrieve:encoder={}"]
)
def test_readouts_of_vectors_conform_on_a_real_model(spec, tiny):
    assert check_method(spec.format(tiny("bert")), model=optikit.load_model(tiny("gpt2"))) == ALL[-1:]


def test_a_choice_among_rewrites_conforms(tmp_path):
    (tmp_path / "mine.txt").write_text("Is it sunny?")
    assert check_method(f"manual:files={tmp_path}/mine.txt,reminder=both") == ALL[-1:]


def test_a_refusal_passes_and_says_that_little_was_checked():
    with pytest.warns(UserWarning, match="refused every problem"):
        assert check_method("manual") == []


def sample(run, count=None, rng=None):
    for _ in itertools.islice(itertools.count(), count):
        run.score(run.space.sample(rng or run.rng))


class Steals(optikit.Method):
    def search(self, run):
        run._evaluator.outputs(run.problem.start, run.problem.examples)


class Unseeded(optikit.Method):
    def search(self, run):
        sample(run, rng=np.random.default_rng())


class PlansInSecret(optikit.Method):
    def search(self, run):
        sample(run, rng=np.random.default_rng(run._budget.queries))


class SensesReplay(optikit.Method):
    def search(self, run):
        sample(run, rng=np.random.default_rng(int(run._journal.replaying)))


class NeedsTwo(optikit.Method):
    def search(self, run):
        sample(run, int(10 / (run.remaining // 2)) + 1)


class ScoresOneOfABatch(optikit.Method):
    def search(self, run):
        points = [run.space.sample(run.rng) for _ in range(run.batch_size)]
        run.score(points[0])
        run.recommend(run.space.decode(points[-1]))


class Guesses(optikit.Method):
    def search(self, run):
        run.score(run.start)
        while (point := run.space.sample(run.rng)) == run.start:
            pass
        run.recommend(run.space.decode(point))


class ScoresOnlySubsets(optikit.PromptMethod):
    def search(self, run):
        start = run.problem.start
        run.evaluate([start])
        run.evaluate([replace(start, instruction=text) for text in "AB"], run.problem.examples[:5])


class QuotesRows(optikit.PromptMethod):
    def search(self, run):
        row = run.problem.examples[0]
        run.evaluate([replace(run.problem.start, instruction=f"{row.input} is {row.label}.")])


@pytest.mark.parametrize(
    ("method", "checks"),
    [
        (Steals, {"cap", "parallel", "budget of 1"}),
        (Unseeded, {"seed", "resume", "parallel"}),
        (PlansInSecret, {"resume"}),
        (SensesReplay, {"resume", "parallel"}),
        (ScoresOneOfABatch, {"parallel"}),
        (ScoresOnlySubsets, {"choice"}),
        (QuotesRows, {"quoted rows"}),
        (NeedsTwo, {"budget of 1"}),
        (Guesses, {"paid result", "parallel", "budget of 1"}),
    ],
)
def test_a_broken_method_fails_the_checks_that_it_should(method, checks):
    with pytest.raises(AssertionError) as raised:
        check_method(method)
    assert {line.strip().partition(",")[0] for line in str(raised.value).splitlines()[1:]} == checks


def test_a_crash_is_told_once_a_problem_with_its_line():
    class Crashes(optikit.Method):
        def search(self, run):
            run.rng.randint(3)

    with pytest.raises(AssertionError) as raised:
        check_method(Crashes)
    place = f"(test_conformance.py, line {Crashes.search.__code__.co_firstlineno + 1})"
    assert [line.endswith(place) for line in str(raised.value).splitlines()[1:]] == [True] * 5
