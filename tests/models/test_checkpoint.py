import shutil

import pytest
import tiny_models
import torch
import transformers
from safetensors.torch import load_file, save_file

import optikit


def test_a_cpu_gets_float32_unless_told(tiny, tmp_path):
    folder = shutil.copytree(tiny("llama"), tmp_path / "half")
    transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="bfloat16").save_pretrained(folder)
    exact, half = (optikit.load_model(folder, "cpu", dtype) for dtype in ("auto", "bfloat16"))
    assert (exact.checkpoint.network.dtype, half.checkpoint.network.dtype) == (torch.float32, torch.bfloat16)
    assert exact.identity != half.identity
    assert half.label_logprobs(["a b"], ["Yes", "not now"]).shape == (1, 2)


def test_new_weights_in_one_folder_are_another_model(tmp_path):
    first = optikit.load_model(tiny_models.save("gpt2", tmp_path)).identity
    assert optikit.load_model(tmp_path).identity == first
    assert optikit.load_model(tiny_models.save("gpt2", tmp_path, seed=1)).identity != first


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("architecture", ["gpt2", "t5"])
def test_a_gpu_is_used_and_agrees_with_the_cpu(tiny, architecture):
    gpu, cpu = optikit.load_model(tiny(architecture)), optikit.load_model(tiny(architecture), "cpu")
    question = ["say: the parcel", "say: no"], ["Yes", "not now"]
    assert gpu.checkpoint.network.device.type == "cuda"
    assert gpu.label_logprobs(*question) == pytest.approx(cpu.label_logprobs(*question), abs=1e-3)


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["transformer.h.0.mlp.c_fc.weight"]
    save_file(weights, folder / "model.safetensors")


def ask_for_remote_code(folder):
    (folder / "own.py").write_text("raise SystemExit('ran')")
    (folder / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "does not load"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"junk"), "does not load"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: transformers.BertConfig().save_pretrained(folder), "an encoder alone"),
        (drop_a_weight, "no weights for transformer.h.0.mlp.c_fc.weight"),
        (ask_for_remote_code, "custom code"),
    ],
)
def test_a_model_that_would_score_noise_is_refused_in_one_line(tiny, tmp_path, damage, message):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    damage(folder)
    with pytest.raises(optikit.InputError, match=message) as raised:
        optikit.load_model(folder)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "fix"), [({"device": "cuda:99"}, "--device cpu"), ({"dtype": "fp"}, "float32")]
)
def test_a_bad_device_or_dtype_gives_the_fix(tiny, options, fix):
    with pytest.raises(optikit.InputError, match=fix):
        optikit.load_model(tiny("gpt2"), **options)
