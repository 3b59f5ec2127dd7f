from collections import Counter

import pytest
from scripted import INSTRUCTION, ScriptedModel, optimize, weather

from optikit import InputError


@pytest.mark.parametrize(
    ("options", "instructed", "shots"),
    [
        ("", True, 0),
        ("shots=1", True, 1),
        ("mode=instruction+examples", True, 4),
        ("mode=instruction+examples,shots=0", True, 0),
        ("mode=examples,shots=2", False, 2),
        ("mode=examples,shots=0", False, 0),
    ],
)
def test_the_model_reads_the_papers_template(options, instructed, shots):
    model = ScriptedModel()
    shown = optimize(f"no-search:{options}", model).prompt.examples
    lines = [f"Definition: {INSTRUCTION}"] * instructed + [f"input: {x}\noutput: {y}" for x, y in shown]
    assert len(shown) == shots
    assert all(
        p.startswith("\n".join([*lines, "input: "])) and p.endswith("\noutput:") for p in model.prompts
    )


def test_examples_are_balanced_drawn_by_seed_and_the_same_for_every_method():
    first, second = (optimize("no-search:shots=4", seed=seed).prompt.examples for seed in (0, 1))
    assert Counter(label for _, label in first) == {"good": 2, "bad": 2}
    assert first != second
    assert optimize("grips:shots=4,edits=del").prompt.examples == first


def test_a_prompt_is_never_scored_on_an_example_that_it_shows():
    model = ScriptedModel()
    shown = optimize("grips:shots=4,edits=del", model).prompt.examples
    assert not [p for p in model.prompts for text, _ in shown if p.endswith(f"input: {text}\noutput:")]


def test_the_agnostic_start_lists_the_labels_and_needs_no_instruction():
    instruction = optimize("no-search:start=agnostic", task=weather(None)).instruction
    assert instruction.startswith("You will be given a task.")
    assert instruction.endswith("answer 'bad' or 'good'.")


@pytest.mark.parametrize("method", ["no-search", "grips", "example-search"])
@pytest.mark.parametrize(
    ("shots", "context", "message"), [(6, 1000, "more than half"), (5, 35, "Lower shots")]
)
def test_more_examples_than_fit_are_refused(method, shots, context, message):
    with pytest.raises(InputError, match=message):
        optimize(f"{method}:shots={shots}", ScriptedModel(context=context))


def test_an_input_that_spells_a_field_is_text():
    assert optimize("no-search", task=weather("Use {input} {0}")).prompt.render("{x}").count("{") == 3
