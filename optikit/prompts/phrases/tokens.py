"""Words, list markers and marks, with their places in the text.

spaCy's tokens cannot serve as words: it cuts `you're` and `well-known`, and takes quadratic time on a
run of punctuation. So a pattern finds the words, and spaCy says which of them are abbreviations.
ICU's dictionaries cut the scripts that put no space between words.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import regex
import spacy
from icu4py.breakers import WordBreaker
from spacy.tokenizer import Tokenizer

from .spans import Span

# Chinese, Japanese, and Thai and its neighbours.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}ーｰﾞﾟ]&&[\p{L}\p{N}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{Emoji_Presentation}}]--{_UNSPACED}]"
_LETTERS = rf"{_LETTER}[{_LETTER}\p{{M}}\p{{Cf}}]*+"
_TOKEN = regex.compile(
    rf"""
    (?P<unspaced> {_UNSPACED} [{_UNSPACED}\p{{M}}]*+ )
    | (?P<word>
        (?:https?://|www\.) [[\w\-.~:/?\#@!$&+,;=%]--{_UNSPACED}]* [[\w/]--{_UNSPACED}]
      | (?: z\.\sB | d\.\sh | u\.\sa | [тТ]\.\s[декп] ) \.
      | (?: [\p{{Sc}}\#@~<_]{{1,2}} | (?<![\w.\-]) (?: [-+−.](?=\d) | --(?=\p{{L}}) (?<!\S--) ) )?
        {_LETTERS}
        (?: (?: [-‐‑–'’./\\&@+=*^|·] | _++ | (?<=\d)[,:](?=\d) ) {_LETTERS} )*+
        (?: \(e?s\) | [%+\#>°_\p{{Sc}}]{{1,2}} )?
    )
    | \.{{2,}} | \*+ | `+ | [^\s\x1c-\x1f]
    """,
    regex.VERBOSE | regex.VERSION1,
)
_DOTTED = regex.compile(r"(?:\p{L}{1,2}\.)+\p{L}")
# Common in instructions, and not on spaCy's English list.
_ABBREVIATION = regex.compile(r"(?i)approx|cf|esp|etc|incl|resp|viz|bspw|bzw|evtl|ggf|usw|vgl|др|напр|см")
_ORDINAL = regex.compile(r"\d{1,2}|[A-Za-z]|[ivx]{2,4}")

# Each opening mark, and the marks that can close it in one language or another.
_CLOSERS = {
    **{opener: (closer,) for opener, closer in zip("([{（［【「『《〈", ")]}）］】」』》〉", strict=True)},
    **{mark: (mark,) for mark in ('"', "'", "`", "``", "```", "*", "**")},
    "“": ("”", '"'),
    "‘": ("’", "'"),
    "„": ("“", "”"),
    "‚": ("‘", "’"),
    "«": ("»",),
    "»": ("«",),
}
_TWO_FACED = frozenset({'"', "'", "’", "`", "``", "```", "*", "**", "»"})


@dataclass(frozen=True)
class Token:
    start: int
    end: int
    text: str
    kind: Literal["word", "marker", "mark"]
    pair: Span | None = None  # on both marks of a quotation or bracket: the whole of it

    @property
    def opens(self) -> bool:
        return self.pair is not None and self.pair.start == self.start


def lines(text: str) -> Iterator[list[Token]]:
    """The tokens of each line."""
    start = 0
    for line in text.splitlines(keepends=True):
        tokens = _pair(text, list(_scan(text, start, start + len(line))))
        yield list(_join(text, tokens))
        start += len(line)


def _scan(text: str, start: int, end: int) -> Iterator[Token]:
    while match := _TOKEN.search(text, start, end):
        start = match.end()
        if match["unspaced"]:
            yield from _by_dictionary(match["unspaced"], match.start())
            continue
        if match["word"] and text.startswith(".", start) and _is_abbreviation(match["word"]):
            start += 1
        yield Token(match.start(), start, text[match.start() : start], "word" if match["word"] else "mark")


def _by_dictionary(run: str, start: int) -> Iterator[Token]:
    # ICU's own offsets count UTF-16 units, so add up the words' lengths. The script picks the dictionary.
    for word in WordBreaker(run, "en"):
        yield Token(start, start + len(word), word, "word")
        start += len(word)


@cache
def _tokenizer() -> Tokenizer:
    return spacy.blank("en").tokenizer


def _is_abbreviation(word: str) -> bool:
    if _ABBREVIATION.fullmatch(word) or _DOTTED.fullmatch(word):
        return True
    # A single letter is more often a label ("Answer A or B.") than an initial, but for "v.".
    return (len(word) > 1 or word == "v") and f"{word}." in _tokenizer().rules


def _pair(text: str, tokens: list[Token]) -> list[Token]:
    """Match the quotation marks and brackets of one line."""
    waiting: list[int] = []
    for index, token in enumerate(tokens):
        if token.kind == "word":
            continue
        before, after = text[token.start - 1 : token.start], text[token.end : token.end + 1]
        either = token.text in _TWO_FACED
        may_open = not either or (bool(after.strip()) and not _is_letter(before))
        may_close = not either or not _is_letter(after)
        if either and token.text != "»" and not before.strip():
            may_close = False
        # Looking back only a few marks keeps a flood of unclosed brackets linear.
        openers = [i for i in waiting[-8:] if may_close and token.text in _CLOSERS[tokens[i].text]]
        if openers:
            opener = openers[-1]
            while waiting.pop() != opener:
                pass
            pair = Span(tokens[opener].start, token.end)
            tokens[opener], tokens[index] = replace(tokens[opener], pair=pair), replace(token, pair=pair)
        elif may_open and token.text in _CLOSERS:
            waiting.append(index)
    return tokens


def _is_letter(character: str) -> bool:
    """Whether a quotation mark that touches this character touches a word with spaces around it."""
    return character.isalnum() and not regex.match(_UNSPACED, character, regex.VERSION1)


def _join(text: str, tokens: list[Token]) -> Iterator[Token]:
    """Make one token of each list marker, and of each plural possessive."""
    index = 0
    while index < len(tokens):
        first = tokens[index]
        if size := _marker_size(tokens, index):
            first = replace(first, kind="marker", pair=None)
        else:
            size = 2 if _is_possessive(tokens[index : index + 2]) else 1
        end = tokens[index + size - 1].end
        yield replace(first, end=end, text=text[first.start : end]) if size > 1 else first
        index += size


def _is_possessive(tokens: list[Token]) -> bool:
    word, mark = tokens[0], tokens[-1]
    return word.text.endswith("s") and mark.text in ("'", "’") and mark.start == word.end and not mark.pair


def _marker_size(tokens: list[Token], index: int) -> int:
    """How many tokens make the list marker that starts here: 0 if none does."""
    before = tokens[index - 1].text if index else ""
    match [token.text for token in tokens[index : index + 4]]:
        case [ordinal, ")", *_] if _ORDINAL.fullmatch(ordinal) and not tokens[index + 1].pair:
            return 2
        # After a word, as in "positive (1)", it is a label.
        case ["(", ordinal, ")", _] if _ORDINAL.fullmatch(ordinal) and before in {"", *".,:;", "and", "or"}:
            return 3
        case [ordinal, ".", _, *_] if _ORDINAL.fullmatch(ordinal) and before in {"", *".:;"}:
            return 2
    return 0
