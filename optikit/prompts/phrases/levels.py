"""Splitting at each level."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from .sentences import Sentence, sentences
from .spans import Span, near_equal
from .tokens import Token, lines
from .units import Unit

Run = Sequence[Unit]
Cutter = Callable[[Sentence], Iterable[Run]]

_LINKS = frozenset("/&+=<>|×")  # marks that join their neighbours, as in "coherent / plausible"
_WORDS_IN_SPAN = 6


def split_words(text: str) -> list[Span]:
    return [Span(token.start, token.end) for line in lines(text) for token in line if token.kind == "word"]


def split_sentences(text: str) -> list[Span]:
    return [Span(sentence[0].start, sentence[-1].end) for sentence in sentences(text)]


def split_spans(text: str) -> list[Span]:
    spans = []
    for sentence in sentences(text):
        tokens = [token for unit in sentence for token in unit.tokens]
        words = [index for index, token in enumerate(tokens) if token.kind == "word"]
        parts = min(max(len(words) // _WORDS_IN_SPAN, 2), 4, len(words))
        spans += [_with_marks(tokens, run[0], run[-1]) for run in near_equal(words, parts)]
    return spans


def _with_marks(tokens: list[Token], first: int, last: int) -> Span:
    """The span of these tokens, and of the marks beside them that pair with a mark among them."""
    pairs = {token.pair for token in tokens[first:last] if token.pair}
    while first > 0 and tokens[first - 1].pair in pairs:
        first -= 1
    while last + 1 < len(tokens) and tokens[last + 1].pair in pairs:
        last += 1
    return Span(tokens[first].start, tokens[last].end)


def split_phrases(text: str, cut: Cutter) -> list[Span]:
    """A parser's runs of units, less the marks at their edges."""
    runs = ([unit for unit in run if unit.words] for sentence in sentences(text) for run in cut(sentence))
    return [Span(run[0].start, run[-1].end) for run in runs if run]


def between_punctuation(units: Run) -> Iterator[Run]:
    """The runs that separating marks and list markers leave. Quotes and brackets balance in each."""
    for inside, run in groupby(units, lambda unit: unit.words > 0 or unit.text in _LINKS):
        if inside:
            yield list(run)
