"""Split a text into the spans that edits work on. The text itself is never changed."""

from functools import cache, partial
from typing import Literal

from .spans import Span, Splitter

__all__ = ["Level", "Parser", "Span", "Splitter", "load_splitter"]

Level = Literal["phrase", "word", "sentence", "span"]
Parser = Literal["rules", "spacy", "benepar"]


@cache
def load_splitter(
    level: Level = "phrase", parser: Parser = "rules", parser_model: str | None = None
) -> Splitter:
    """A function from a text to its ordered, disjoint spans. A parser matters only at phrase level."""
    from . import levels, rules  # spaCy takes seconds to import

    if level == "phrase":
        if parser != "rules":
            raise NotImplementedError(parser)
        return partial(levels.split_phrases, cut=rules.cut)
    return {"word": levels.split_words, "sentence": levels.split_sentences, "span": levels.split_spans}[level]
