import numpy as np
import pytest
import torch

import optikit

LABELS = ["card_arrival", "card_linking zq", "sad"]
PATHS = ["llama", "gemma3_text", "bloom", "qwen3_5_text"]


def prompts(instruction, inputs=("ok", "the parcel is late", "Très tard…")):
    return [f"{instruction * 40}\ninput: {text}\noutput:" for text in inputs]


def tokens_read(model, asked):
    seen = []
    with model.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: seen.append(x[0].numel())
    ):
        scores = model.label_logprobs(asked, LABELS)
    return sum(seen), scores


@pytest.mark.parametrize("architecture", PATHS)
def test_a_kept_prefix_is_not_read_again_and_changes_no_bit(tiny, architecture):
    model, other_slice = optikit.load_model(tiny(architecture)), prompts("~", ["fine", "sad, sad"])
    cold, expected = tokens_read(model, prompts("~"))
    model.forget()
    for earlier in other_slice, prompts("^"), prompts("~~"), other_slice:
        model.label_logprobs(earlier, LABELS)
    warm, scores = tokens_read(model, prompts("~"))
    assert warm <= cold - 40
    np.testing.assert_array_equal(scores, expected)


@pytest.mark.parametrize("architecture", PATHS)
def test_the_oldest_prefix_leaves_when_the_limit_is_reached(tiny, architecture):
    model = optikit.load_model(tiny(architecture))
    cold, _ = tokens_read(model, prompts("~"))
    kept = model.batch_size.prefixes
    kept.limit = limit = 2 * kept.size
    assert limit > 40 * 4, "a prefix's tensors must be counted"
    for instruction in "^#":
        model.label_logprobs(prompts(instruction), LABELS)
    assert kept.size == limit
    assert tokens_read(model, prompts("^"))[0] < cold == tokens_read(model, prompts("~"))[0]


def test_kept_prefixes_give_way_before_a_batch_is_halved(tiny):
    model = optikit.load_model(tiny("llama"))
    model.label_logprobs(prompts("~"), LABELS)
    size, before = model.batch_size, model.batch_size.tokens

    def work():
        if size.prefixes.size:
            raise torch.OutOfMemoryError
        return size.tokens

    assert size.prefixes.size and size.fit(work) == before
