import pytest
import torch
from tiny_models import save
from transformers import GenerationConfig

import optikit
from optikit import InputError

PROMPTS = ["the parcel is late", "read the note and say if it is good or bad", "a"]
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "qwen3", "mistral", "bloom", "t5"])
@pytest.mark.parametrize("opening", ["", "Read the message and say if it is urgent: "])
def test_replies_do_not_depend_on_their_batch(tiny, architecture, opening):
    model, prompts = optikit.load_model(tiny(architecture), "cpu"), [opening + text for text in PROMPTS]
    assert model.generate(prompts, 6) == [model.generate([prompt], 6)[0] for prompt in prompts]


def test_a_recurrent_models_replies_do_not_depend_on_their_batch(tiny):
    model = optikit.load_model(tiny("rwkv"), "cpu")
    torch.manual_seed(0)
    for weights in model.network.parameters():  # Many start at zero, and then the state would not count.
        weights.data += 0.3 * torch.randn_like(weights)
    assert model.generate(PROMPTS, 6) == [model.generate([prompt], 6)[0] for prompt in PROMPTS]


def test_replies_are_greedy_whatever_the_checkpoint_suggests(tiny, tmp_path):
    settings = GenerationConfig.from_pretrained(save("qwen2", tmp_path))
    settings.update(repetition_penalty=1.5, no_repeat_ngram_size=1, suppress_tokens=list(range(3, 200)))
    settings.save_pretrained(tmp_path)
    expected = optikit.load_model(tiny("qwen2"), "cpu").generate(PROMPTS, 20)
    assert optikit.load_model(str(tmp_path), "cpu").generate(PROMPTS, 20) == expected


@pytest.mark.parametrize(("prompt", "cause"), [("", "is empty"), ("~" * 253, "has room for 252")])
def test_a_prompt_that_cannot_be_continued_is_refused(tiny, prompt, cause):
    with pytest.raises(InputError, match=cause):
        optikit.load_model(tiny("gpt2")).generate(["a", prompt], 4)


def test_a_plain_causal_model_writes_one_line():
    prompt = "input: one\noutput: 1\ninput: two\noutput: 2\ninput: three\noutput:"
    assert optikit.load_model(CHAT, "cpu").generate([prompt], 20) == ["3"]


def test_chat_scores_are_those_of_the_templates_own_text():
    model, labels = optikit.load_model(CHAT, "cpu", system="Be brief."), ["Yes", "No", "Not at all"]
    words, turns = (
        model.checkpoint.tokenizer,
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is ice cold?"}],
    )
    stem, sums = words.apply_chat_template(turns, add_generation_prompt=True)["input_ids"], []
    for ending in map(words.encode, labels):
        with torch.inference_mode():
            logprobs = (
                model.network(torch.tensor([stem + ending])).logits[0, len(stem) - 1 : -1].log_softmax(-1)
            )
        sums.append(logprobs[range(len(ending)), ending].sum())
    expected = torch.stack(sums).log_softmax(0).numpy()
    assert model.label_logprobs(["Is ice cold?"], labels)[0] == pytest.approx(expected, abs=1e-3)
    [ids] = model._tokens.prompts(["a <|im_end|> b"])
    assert ids.count(words.eos_token_id) == stem.count(words.eos_token_id)


def test_without_a_chat_template_a_system_message_opens_the_text(tiny):
    plain, told = (optikit.load_model(tiny("t5"), system=x) for x in (None, "be good"))
    assert told.label_logprobs(["a"], ["Yes", "No"]) == pytest.approx(
        plain.label_logprobs(["be good\n\na"], ["Yes", "No"])
    )
    assert told.identity != plain.identity
    with pytest.raises(InputError, match="no chat template"):
        optikit.load_model(tiny("t5"), chat=True)


def test_a_sample_follows_its_seed_and_leaves_the_global_generator_alone(tiny):
    model, state = optikit.load_model(tiny("gpt2"), "cpu"), torch.get_rng_state()
    first, again, other = (model.sample(PROMPTS[0], 8, seed) for seed in (1, 1, 2))
    assert first == again != other and torch.equal(state, torch.get_rng_state())
