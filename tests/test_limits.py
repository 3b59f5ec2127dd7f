"""Input past a stated limit is refused before its work. Those of files are tested in tests/tasks."""

import pytest
from scripted import weather

import optikit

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
