"""A value that is missing never reaches a prompt as a word such as None or nan."""

import json
from decimal import Decimal

import numpy as np
import pandas
import pytest

import optikit

ROWS = [dict(text="a", note="late", label="x"), dict(text="b", label="y")]
SYSTEM = dict(role="system", content="Sort it.")


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return file


def inputs_of(source, **options):
    return [example.input for example in optikit.load_task(source, **options).examples]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (dict(input_column=["text", "note"]), "text: b"),
        (dict(template="Sort.\n{note} / {text}"), "/ b"),
        (dict(messages=[SYSTEM, dict(role="user", content="{text} {note}")]), '{"text": "b", "note": ""}'),
    ],
)
def test_a_key_that_a_row_lacks_is_empty_in_its_input(file, options, expected):
    assert inputs_of(file, **options)[1] == expected


def test_a_program_and_a_metric_get_a_row_without_the_key_that_it_lacks(file):
    assert optikit.ProgramTask(lambda row, llm: "", file, prompts={"reply": "Sort it."}).rows == ROWS
    assert list(optikit.load_task(file).records().values()) == ROWS


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), Decimal("NaN"), pandas.NA, pandas.NaT])
def test_each_librarys_missing_value_is_empty(missing):
    rows = [ROWS[0], ROWS[1] | dict(note=missing)]
    assert inputs_of(rows, input_column=["text", "note"])[1] == "text: b"
    assert optikit.load_task(rows).records()["b"]["note"] is None
    with pytest.raises(optikit.InputError, match="'shop' has no value"):
        optikit.load_task(rows, messages=[SYSTEM | dict(content="At {shop}.")], var=dict(shop=missing))


def test_a_part_of_a_message_whose_text_is_null_is_empty():
    parts = [dict(type="text", text="Sort it."), dict(type="text", text=None)]
    assert optikit.load_task(ROWS, messages=[SYSTEM | dict(content=parts)]).instruction == "Sort it."


def test_an_empty_file_is_called_empty(tmp_path):
    (empty := tmp_path / "empty.json").touch()
    with pytest.raises(optikit.InputError, match="has no rows"):
        optikit.load_task(empty, input_column="item.text")
    with pytest.raises(optikit.InputError, match="is empty"):
        optikit.load_task(ROWS, messages=empty)
