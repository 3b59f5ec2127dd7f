"""The questions of docs/decisions.md, asked of readouts of hidden states and of a sentence encoder."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scripted import optimize, weather

import optikit

SIZES = dict(score_size=30, test_size=20)
STATES, EARLY = "calibrate:fit=states", "calibrate:fit=states,depth=0.5"


@pytest.mark.parametrize("kind", ["folder", "function"])
def test_an_encoders_result_is_checked_with_no_language_model(tiny, tmp_path, run, kind):
    model = str(shutil.copytree(tiny("gpt2"), tmp_path / "model")) if kind == "folder" else None
    stored = optimize(f"embedding:model={tiny('bert')}", model, out=tmp_path / "best", **SIZES)
    shutil.rmtree(tmp_path / "model", ignore_errors=True)
    (tmp_path / "rows.csv").write_text("text,label\nrain 77,bad\nsun 78,good\n")
    status, out, _ = run("evaluate rows.csv --result best --fail-under 100")
    assert status == 0 and f"best on rows ({tiny('bert')})" in out
    assert "no tokens, since no language model is asked" in out and "most confident rows" in out
    assert "Definition:" not in stored._repr_html_()


def test_an_encoders_result_is_one_row_among_models_under_its_own_name(tiny):
    stored = optimize(f"embedding:model={tiny('bert')}", **SIZES)
    models = [str(tiny("gpt2")), str(tiny("llama"))]
    runs = optikit.compare(weather(), prompt={"fitted": stored, "text": "Say."}, model=models, test_size=20)
    [table] = optikit.summarise_pairs(runs)
    assert sorted((x.prompt, x.model) for x in table.pairs) == [
        ("fitted", str(tiny("bert"))),
        *(("text", x) for x in models),
    ]
    assert table.best.cost.tokens == 0 and table.best.run.confidence


def test_an_encoders_result_costs_no_money_beside_a_server(tiny, server):
    stored = optimize(f"embedding:model={tiny('bert')}", **SIZES)
    served = dict(model="mock", base_url=server.url, input_price=1, output_price=1, test_size=20)
    server.replies = lambda prompt: {"good": 0.6, "bad": 0.4}
    runs = optikit.compare(weather(), prompt={"fitted": stored, "text": "Say."}, **served)
    [table] = optikit.summarise_pairs(runs)
    assert (table.cheapest.prompt, table.cheapest.cost.money, table.cheapest_by) == ("fitted", 0, "money")


def test_a_trained_classifier_is_checked_under_its_own_name(monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "releases" / "0.1.0", tmp_path / "old"))
    [folder] = Path("prompts/runs/messages").glob("encoder-*/seed-0")
    checked = optikit.evaluate("messages.csv", result=folder)
    assert checked.model == optikit.summarise_pairs([checked])[0].best.model == "encoder"


def test_a_check_of_early_layers_reads_each_row_once(tiny):
    stored = optimize(EARLY, str(tiny("llama")), **SIZES)
    checked = optikit.evaluate(weather(), result=stored)
    assert checked.tokens_read == pytest.approx(120 * checked.row_cost.tokens)
    assert "text leaves out" in checked._repr_html_()


def test_early_layers_are_cheaper_by_their_own_time(tiny):
    model = str(tiny("llama"))
    prompts = {x: optimize(x, model, **SIZES) for x in (STATES, EARLY)}
    whole, early = optikit.compare(weather(), prompt=prompts, model=model, test_size=20)
    runs = [replace(x, row_cost=replace(x.row_cost, seconds=n)) for x, n in ((whole, 2), (early, 1))]
    [table] = optikit.summarise_pairs(runs, margin=99)
    assert table.cheapest.prompt == EARLY


@pytest.mark.parametrize("method", ["embedding:model={}", STATES, EARLY])
def test_a_readout_of_noise_is_not_sure_of_new_rows(tiny, method):
    rng = np.random.default_rng(0)
    rows = [("".join(rng.choice(list("abcdefgh"), 12)), ("good", "bad")[n % 2]) for n in range(200)]
    model, sizes = str(tiny("llama")), dict(score_size=60, test_size=20)
    stored = optimize(method.format(tiny("bert")), model, rows[:120], instruction="Guess.", **sizes)
    said = optikit.predict(stored, [text for text, _ in rows[120:]], probabilities=True, cache=False)
    assert np.mean([x["confidence"] for x in said]) == pytest.approx(0.5, abs=0.12)
