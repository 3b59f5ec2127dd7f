import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optikit import Choice, Float, InputError, Int, Params, Permutation, Subset

SPACES = [
    Float(-5, 5),
    Float(1e-5, 1, log=True),
    Float(0, 1, step=0.3),
    Int(1, 2),
    Int(1, 1000, log=True),
    Int(-7, 10, step=4),
    Choice([None, "a", 2.5]),
    Choice([len, (1, 2), {"a": 1}]),
    Subset(["a", "b", "c", "d"]),
    Subset(range(6), 2),
    Subset(range(6), (1, 3)),
    Permutation([len, max, min]),
    Params(a=Int(0, 1), b=Params(c=Choice([None, 1]), d=Permutation([1, 2])), fixed=Int(3, 3)),
]


@pytest.mark.parametrize("space", SPACES)
@given(seed=st.integers(0, 1000))
def test_samples_and_neighbours_lie_inside_and_survive_json_and_flattening(space, seed):
    rng = np.random.default_rng(seed)
    point = space.sample(rng)
    before = json.dumps(space.to_json(point))
    neighbour = space.neighbour(point, rng)
    assert neighbour != point and json.dumps(space.to_json(point)) == before
    for one in point, neighbour:
        assert space.validate(one) == one
        assert space.from_json(json.loads(json.dumps(space.to_json(one)))) == one
        assert space.assemble(space.flatten(one)) == one


@pytest.mark.parametrize("space", [space for space in SPACES if space.size < 100])
def test_a_small_space_is_sampled_evenly_and_whole(space):
    rng = np.random.default_rng(0)
    counts = Counter(json.dumps(space.to_json(space.sample(rng))) for _ in range(100 * int(space.size)))
    assert len(counts) == space.size and min(counts.values()) > 60 and max(counts.values()) < 140


def test_a_log_scale_gives_each_decade_its_share():
    rng = np.random.default_rng(0)
    decades = Counter(math.floor(math.log10(Float(1e-4, 1, log=True).sample(rng))) for _ in range(2000))
    assert sorted(decades) == [-4, -3, -2, -1] and min(decades.values()) > 430


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(1, 0), "reversed"),
        (lambda: Float(1, 1), "empty"),
        (lambda: Int(3, 2), "reversed"),
        (lambda: Float(0, math.inf), "finite"),
        (lambda: Float(math.nan, 1), "finite"),
        (lambda: Float(0, 1, log=True), "above 0"),
        (lambda: Float(0, 1, step=2), "step"),
        (lambda: Int(0.5, 3), "whole"),
        (lambda: Choice([]), "one or more"),
        (lambda: Choice("abc"), "list"),
        (lambda: Choice([1, 1]), "twice"),
        (lambda: Subset([1, 2], 3), "size 3"),
        (lambda: Params(), "empty"),
        (lambda: Params(x=(0, 1)), "x=.* is not a space"),
    ],
)
def test_an_impossible_space_is_refused_at_once(make, message):
    with pytest.raises(InputError, match=message):
        make()
