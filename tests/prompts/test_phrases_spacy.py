"""Phrases from dependency trees."""

from importlib.util import find_spec

import pytest
import spacy
from hypothesis import given, settings
from phrase_checks import check_spans, pieces, texts

from optikit.core.errors import InputError
from optikit.prompts.phrases import load_splitter

needs_model = pytest.mark.skipif(
    find_spec("en_core_web_sm") is None,
    reason="en_core_web_sm is not installed: run scripts/install-spacy-model.sh PYTHON",
)


@needs_model
def test_phrases_follow_the_tree():
    text = "The angry customer returned a broken lamp on Monday. You're paid by the hour."
    phrases = pieces(load_splitter(parser="spacy"), text)
    assert phrases[:4] == ["The angry customer", "returned", "a broken lamp", "on Monday"]
    assert phrases[4:] == ["You're paid", "by the hour"]


@needs_model
def test_a_short_quotation_stays_whole():
    text = 'Tell the caller "the shop opens at nine, on Monday" in a calm voice.'
    assert any(
        '"the shop opens at nine, on Monday"' in p for p in pieces(load_splitter(parser="spacy"), text)
    )


@needs_model
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(text=texts)
def test_spans_hold_their_invariants_on_any_text(text):
    check_spans(load_splitter(parser="spacy"), text)


@needs_model
def test_an_endless_sentence_loses_no_word():
    text = "the cat saw a dog and " * 60 + "left"
    assert " ".join(pieces(load_splitter(parser="spacy"), text)) == text


def test_a_missing_model_gives_its_install_command():
    with pytest.raises(InputError, match=r"^.*python -m spacy download xx_absent_sm$"):
        load_splitter(parser="spacy", parser_model="xx_absent_sm")


def test_a_folder_without_a_parser_is_refused(tmp_path):
    spacy.blank("en").to_disk(tmp_path)
    with pytest.raises(InputError, match="has no dependency parser"):
        load_splitter(parser="spacy", parser_model=str(tmp_path))
