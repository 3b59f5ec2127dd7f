"""How near a reply is to the right one, from 0 to 100."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import regex

from optikit.tasks.task import references

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A character is a word in scripts that put no space between words. A number keeps its sign and its point.
_WORD = regex.compile(rf"[{_UNSPACED}]|(?<!\w)-?\d+(?:[.,]\d+)*(?!\w)|[^\W{_UNSPACED}]+")
ARTICLES = {"a", "an", "the"}


def words(text: str) -> list[str]:
    """rouge-score's own tokenizer drops every letter that is not ASCII."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold()) or text.split()


def exact_match(reply: str, right: str) -> float:
    return 100.0 * (_answer(reply) == _answer(right))


def token_f1(reply: str, right: str) -> float:
    said, wanted = _answer(reply), _answer(right)
    return 200 * (Counter(said) & Counter(wanted)).total() / max(len(said) + len(wanted), 1)


def rouge_l(reply: str, right: str) -> float:
    return 100.0 * _rouge().score(right, reply)["rougeL"].fmeasure


def bleu(gold: Sequence[str], predicted: Sequence[str]) -> float:
    text = "".join(gold)
    unspaced = len(regex.findall(f"[{_UNSPACED}]", text)) > len(text) / 4
    return _of_corpus("char" if unspaced else "13a", gold, predicted)


def chrf(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return _of_corpus(None, gold, predicted)


def _answer(text: str) -> list[str]:
    """Without case, punctuation and English articles. The answer `A` stays."""
    found = words(text)
    return [word for word in found if word not in ARTICLES] or found


def _of_corpus(bleu_tokenizer: str | None, gold: Sequence[str], predicted: Sequence[str]) -> float:
    """`corpus_score` in its two steps, since an interval scores the same pairs thirty times over."""
    counts = [
        _counts(bleu_tokenizer, reply, references(right))
        for right, reply in zip(gold, predicted, strict=True)
    ]
    return _sacre(bleu_tokenizer)._aggregate_and_compute(counts).score


@lru_cache(maxsize=50_000)
def _counts(bleu_tokenizer: str | None, reply: str, rights: tuple[str, ...]) -> list[int]:
    return _sacre(bleu_tokenizer)._extract_corpus_statistics([reply], [[str(right)] for right in rights])[0]


@cache
def _sacre(bleu_tokenizer: str | None) -> Any:
    from sacrebleu import BLEU, CHRF

    return BLEU(tokenize=bleu_tokenizer, force=True) if bleu_tokenizer else CHRF()


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    # Given a tokenizer, it does not log, and so adds no handler to the root logger.
    return RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))
