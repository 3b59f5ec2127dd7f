"""Input past a stated limit is refused before its work. Those of files are tested in tests/tasks."""

import pytest
from scripted import weather

import optikit
from optikit.answers.final_number import final_number
from optikit.data.variables import rendered

MANY = list(range(1, 1001))


@pytest.mark.parametrize(
    ("study", "limit"),
    [
        (f"budget = {MANY}\nscore_size = {MANY}\ntest_size = {MANY}", "1,000 combinations"),
        (f'methods = [{{ method = "local", beam = {MANY}, candidates = {MANY} }}]', "1,000 combinations"),
        ("seeds = 1_000_000_000_000", "limit is 100,000"),
    ],
    ids=["settings", "options", "seeds"],
)
def test_a_study_that_is_too_large(tmp_path, study, limit):
    (file := tmp_path / "study.toml").write_text(f'tasks = "sphere"\n{study}')
    with pytest.raises(optikit.InputError, match=limit):
        optikit.compare(file)


def test_an_instruction_that_is_too_long():
    assert weather("a " * 50_000).instruction
    with pytest.raises(optikit.InputError, match="limit of 100,000 characters"):
        weather("a " * 50_001)


LOOPS = "{{% for a in range({}) %}}{{% for b in range(990) %}}{{% endfor %}}{{% endfor %}}."


@pytest.mark.parametrize(
    ("under", "over", "limit"),
    [
        ("{{ 'a' * 10**7 }}", "{{ 'a' * 10**7 }}.", "over 10,000,000 characters"),
        (LOOPS.format(500), LOOPS.format(510), "limit is 500,000 steps"),
        ("{{ ('a' * 49 * 10**6)[0] }}", "{{ ('a' * 51 * 10**6)[0] }}", "limit of 50,000,000 characters"),
        ("{{ 3**5000 }}", "{{ 3**5001 }}", "limit of 10,000 bits"),
        ("{{ 1%s }}" % ("0" * 4000), "{{ 1%s }}" % ("0" * 5000), "4300 digits"),
    ],
    ids=["output", "steps", "value", "power", "digits"],
)
def test_a_template_that_does_too_much(under, over, limit):
    assert rendered(under, {}, {})
    with pytest.raises(optikit.InputError, match=limit):
        rendered(over, {}, {})


def test_too_many_descriptions_of_tools():
    rows = [{"question": f"Go to {n}", "answer": "tool_0"} for n in range(8)]
    tools = {f"tool_{n}": "Goes." for n in range(5001)}
    with pytest.raises(optikit.InputError, match="limit of 5,000"):
        optikit.optimize(rows, tools=tools, model=lambda messages, tools: "No.")


def test_too_many_objectives():
    assert optikit.minimize(lambda x: (x,) * 8, optikit.Float(0, 1), "random", budget=2).front
    with pytest.raises(optikit.RunFailed, match="limit is 8 objectives"):
        optikit.minimize(lambda x: (x,) * 9, optikit.Float(0, 1), "random", budget=2)


def test_too_many_digits_are_no_number():
    assert final_number("9" * 400).value == 10**400 - 1
    assert final_number("9" * 401) is None
