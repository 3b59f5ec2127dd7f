"""Finds text that a new instruction copied from the examples, such as a customer's name."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby

import regex

# Fewer words in a row are shared by chance.
NGRAM = 5
# A word that so many rows write in lower case is no name.
ORDINARY_ROWS = 3

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+(?:[-.@/]\w+)*")
# A word with a digit or an @ in it, or with a capital where no sentence begins.
_NAME_LIKE = regex.compile(r"(?<![-.@/\w])(?=[-.@/\w]{3})(?:(?=[-./\w]*[\d@])|(?<=[\w,*-] )(?=\p{Lu}))")


def copied(instruction: str, known: Collection[str], texts: Sequence[str]) -> tuple[str, ...]:
    """Return the instruction's word sequences, names and numbers that are in `texts` but not in `known`."""
    if instruction in known:  # An agent can have thousands of descriptions, of which few change.
        return ()
    known_words = [_words(text.casefold()) for text in known]
    their_words = [_words(text) for text in texts]
    runs = {run for words in their_words for run in _ngrams(words)}.difference(*map(_ngrams, known_words))
    rows = Counter(word for words in their_words for word in set(words) if word.isalpha())
    ordinary = {word for word, count in rows.items() if count >= ORDINARY_ROWS}.union(*known_words)
    written = {word.casefold() for words in their_words for word in words}
    names = {
        word.casefold() for text in (instruction, *texts) for word in _name_like_words(text)
    } & written - ordinary

    words = list(_WORD.finditer(instruction))
    taken = [word[0].casefold() in names for word in words]
    for start, run in enumerate(_ngrams([word[0] for word in words])):
        if run in runs:
            taken[start : start + NGRAM] = [True] * NGRAM
    stretches = (list(group) for hit, group in groupby(zip(words, taken, strict=True), lambda x: x[1]) if hit)
    return tuple(dict.fromkeys(instruction[x[0][0].start() : x[-1][0].end()] for x in stretches))


def _words(text: str) -> list[str]:
    return _WORD.findall(text)


def _name_like_words(text: str) -> list[str]:
    return [word[0] for word in _WORD.finditer(text) if _NAME_LIKE.match(text, word.start())]


def _ngrams(words: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(map(str.casefold, words[i : i + NGRAM])) for i in range(len(words) - NGRAM + 1)]
