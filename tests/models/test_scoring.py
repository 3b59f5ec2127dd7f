import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import ARCHITECTURES, PlainModel

import optikit
from optikit.models.batching import batches

HEAD = "Definition: Read the message and say if it is urgent.\ninput: "
PROMPTS = [
    HEAD + text + "\noutput:" for text in ("the parcel is late", "ok", "Où est mon colis ? Très tard…")
]

load = functools.cache(optikit.load_model)
plain = functools.cache(PlainModel)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "google/flan-t5-small"])
def test_real_models_match_one_plain_pass_a_label(name):
    model, reference = optikit.load_model(name, dtype="float32"), PlainModel(name)
    for labels, end_mark in [
        (["Yes", "No"], False),
        (["Completion A", "Completion B"], False),
        (["card_arrival", "card_linking", "ham", "lost or stolen card"], False),
        (["not", "not urgent", "urgent"], True),
    ]:
        expected = reference.label_logprobs(PROMPTS, labels, end_mark)
        np.testing.assert_allclose(model.label_logprobs(PROMPTS, labels), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("labels", "end_mark"),
    [
        (["Yes", "No"], False),
        (["card_arrival", "card_linking zq", "sad"], False),
        (["not", "not urgent"], True),
    ],
)
def test_every_family_matches_one_plain_pass_a_label(tiny, architecture, labels, end_mark):
    expected = plain(tiny(architecture)).label_logprobs(PROMPTS, labels, end_mark)
    assert np.ptp(expected, axis=0).max() > 0.02, "the prompts must matter, or the test is blind"
    np.testing.assert_allclose(load(tiny(architecture)).label_logprobs(PROMPTS, labels), expected, atol=2e-4)


words = st.text("the parclisYN :\n", min_size=1, max_size=12)


@pytest.mark.parametrize("architecture", ["gpt2", "bloom", "mistral", "t5"])
@settings(max_examples=25)
@given(
    words,
    st.lists(words, min_size=1, max_size=5),
    st.lists(st.text("theparcl", min_size=1, max_size=6), min_size=2, max_size=4),
    st.integers(1, 60),
)
def test_tokens_that_span_joins_and_any_batch_size_change_nothing(
    tiny, architecture, head, inputs, stems, size
):
    prompts = ["So" + head + text for text in inputs]
    labels = [stem + str(n) for n, stem in enumerate(stems)]
    model = load(tiny(architecture))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model._scorer, "batch_tokens", size)
        scored = model.label_logprobs(prompts, labels)
    np.testing.assert_allclose(scored, plain(tiny(architecture)).label_logprobs(prompts, labels), atol=2e-4)


def shapes(module, action):
    """The (rows, positions) of each of the module's outputs while `action` runs."""
    seen = []
    with module.register_forward_hook(lambda _, __, output: seen.append(tuple(output.shape[:2]))):
        action()
    return seen


def test_a_shared_prefix_is_read_once_and_logits_are_made_only_where_read(tiny):
    model, prompts = load(tiny("gpt2")), [HEAD * 5 + f"{n}\noutput:" for n in range(10)]
    network, score = model.checkpoint.network, lambda: model.label_logprobs(prompts, ["Yes", "No"])
    read = sum(rows * width for rows, width in shapes(network.get_input_embeddings(), score))
    assert read < 2 * model.count_tokens(prompts)[0]
    assert sum(rows * width for rows, width in shapes(network.lm_head, score)) == 1 + len(prompts)


def test_an_encoder_reads_each_prompt_once(tiny):
    model, labels = load(tiny("t5")), ["one thing", "another", "a third"]
    seen = shapes(
        model.checkpoint.network.encoder.final_layer_norm, lambda: model.label_logprobs(PROMPTS, labels)
    )
    assert sum(rows for rows, _ in seen) == len(PROMPTS)


@given(st.lists(st.integers(1, 50)), st.integers(1, 200))
def test_batches_are_sorted_and_fit_their_tokens(lengths, tokens):
    groups = list(batches(lengths, tokens))
    order = [i for group in groups for i in group]
    assert sorted(order) == list(range(len(lengths)))
    assert [lengths[i] for i in order] == sorted(lengths, reverse=True)
    assert all(len(group) == 1 or len(group) * lengths[group[0]] <= tokens for group in groups)


def test_a_prompt_may_fill_the_context_but_not_pass_it(tiny):
    model, labels = load(tiny("gpt2")), ["card_arrival zq", "No zq", "x"]
    full = "~" * model.room(labels)
    expected = plain(tiny("gpt2")).label_logprobs([full, "~"], labels)
    np.testing.assert_allclose(model.label_logprobs([full, "~"], labels), expected, atol=2e-4)
    with pytest.raises(optikit.InputError, match="has room for"):
        model.label_logprobs([full + "~"], labels)


def test_no_prompts_give_an_empty_array_and_a_bare_string_is_refused(tiny):
    assert load(tiny("gpt2")).label_logprobs([], ["a", "b"]).shape == (0, 2)
    with pytest.raises(optikit.InputError, match="list of prompts"):
        load(tiny("gpt2")).label_logprobs("one prompt", ["a", "b"])
