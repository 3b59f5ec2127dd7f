"""Where sentences end."""

from collections.abc import Iterator
from itertools import dropwhile, pairwise

from spacy.pipeline import Sentencizer

from .tokens import lines
from .units import Unit, units

Sentence = list[Unit]

_STOPS = frozenset(Sentencizer.default_punct_chars)
_ET_CETERA = frozenset({"etc.", "usw.", "др.", "т.д.", "т. д.", "т.п.", "т. п."})


def sentences(text: str) -> Iterator[Sentence]:
    """Each sentence that has a word, without the bullet or list marker before it."""
    for line in lines(text):
        for sentence in _cut(list(units(line))):
            if any(unit.words for unit in sentence):
                yield list(dropwhile(_is_bullet, sentence))


def _is_bullet(unit: Unit) -> bool:
    return not (unit.words or unit.tokens[0].opens or unit.text in "¿¡\"“‘'(«„「")


def _cut(line: list[Unit]) -> Iterator[Sentence]:
    start, stopped = 0, False
    for index, (unit, following) in enumerate(pairwise(line), 1):
        stopped = stopped or unit.text in _STOPS or _hides_stop(unit, following)
        if stopped and following.text in ",;:":
            stopped = False
        elif stopped and not _trails(unit, following):
            yield line[start:index]
            start, stopped = index, False
    yield line[start:]


def _trails(unit: Unit, following: Unit) -> bool:
    """Whether `following` is more of the final punctuation, such as a closing quotation mark."""
    token = following.tokens[0]
    return token.kind == "mark" and not token.opens and (token.start == unit.end or token.pair is not None)


def _hides_stop(unit: Unit, following: Unit) -> bool:
    """A quotation or an abbreviation can hold the full stop. Only a capital after it tells."""
    if not following.text[0].isupper():
        return False
    if len(unit.tokens) > 1:
        return unit.tokens[-2].text in _STOPS
    return unit.text in _ET_CETERA
