import numpy as np
import pytest
from scripted import ScriptedModel, optimize

from optikit import InputError
from optikit.baselines.calibrate import fitted_offsets


def biased(prompt, text):
    return [0, 3 + ("sun" in text) - ("rain" in text)]


@pytest.mark.parametrize(("fit", "queries"), [("score-set", 10), ("content-free", 3)])
def test_offsets_remove_a_bias_and_are_paid_for(fit, queries):
    result = optimize(f"calibrate:fit={fit}", ScriptedModel(biased))
    assert (result.start_test_accuracy, result.test_accuracy, result.queries) == (50, 100, queries)
    assert result.prompt.offsets == pytest.approx((1.5, -1.5), abs=0.2)
    assert result.prompt.render() == result.start.render()
    with pytest.raises(InputError, match="too small for one step"):
        optimize(f"calibrate:fit={fit}", budget=queries - 1)


@pytest.mark.parametrize("sureness", [0.2, 1, 10])
def test_the_fit_finds_the_bias_whatever_the_labels_shares_and_the_models_sureness(sureness):
    rng, bias = np.random.default_rng(0), np.array([1.0, 0.0, -1.0])
    gold = rng.choice(3, 4000, p=[0.7, 0.2, 0.1])
    logits = sureness * (np.eye(3)[gold] + rng.normal(size=(4000, 3)) + bias)
    assert fitted_offsets(logits, gold) / sureness == pytest.approx(-bias, abs=0.15)


def test_a_label_with_no_example_is_not_ruled_out():
    assert fitted_offsets(np.log([[0.5, 0.2, 0.3], [0.4, 0.3, 0.3]]), np.array([0, 1]))[2] == 0
