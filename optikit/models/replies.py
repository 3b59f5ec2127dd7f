"""Labels from what a model writes, where it gives no exact probabilities."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

# A server that shows no probability for a label has given it less than this.
FLOOR = math.log(1e-9)
# With less of the probability than this, labels were not what the model had in mind.
LEAST_MASS = 0.01
WRAPPING = " \t\r\n\"'`*_“”‘’«»([#>"

Position = tuple[str, Sequence[tuple[str, float]]]
"""The token that was written, and the likeliest ones with their log-probabilities."""


def without_thinking(reply: str) -> str:
    return re.sub(r"(?s)^\s*<think>.*?(</think>|$)", "", reply).strip()


def parse_label(reply: str, labels: Sequence[str]) -> int | None:
    """The label that a reply names, or `None` if it names none or is unclear between several."""
    text, found = without_thinking(reply), []
    if text in labels:
        return labels.index(text)  # Also where the search below, which ignores case, takes `I` for `İ`.
    opening = len(text) - len(text.lstrip(WRAPPING))
    for match in _mentions(tuple(labels)).finditer(text):
        label, before = int(str(match.lastgroup)[1:]), text[: match.start()]
        if match.start() <= opening and re.match(
            r"""["'`*_”’»)\]]*\s*($|[.,;:!。\n]| [-–—(])""", text[match.end() :]
        ):
            return label
        # In a sentence, `a` and `no` are more often ordinary words than labels.
        ordinary = len(labels[label]) <= 2 and labels[label].isalpha() and not match[0].isupper()
        ordinary = ordinary and re.match(r" +\w", text[match.end() :]) is not None
        if not (
            ordinary
            or re.search(r"(?i)(\b(not|no|never|non|neither|nor)|n['’]t)[\W_]+((an?|very)\W+)?$", before)
        ):
            found.append(label)
    return found[0] if len(set(found)) == 1 else None


def certain(label: int | None, count: int) -> np.ndarray:
    """Log-probabilities for a reply. One that names no label gets a row of NaN."""
    return np.full(count, np.nan) if label is None else np.where(np.arange(count) == label, 0.0, FLOOR)


def from_top_k(positions: Sequence[Position], labels: Sequence[str]) -> np.ndarray | None:
    """Follows the written tokens while they could begin several labels.

    A token that was not written gives its probability, in even shares, to the labels that it could begin.
    """
    keys, mass = [_key(label) for label in labels], np.zeros(len(labels))
    written, reached = "", 0.0
    for token, likeliest in positions:
        for other, logprob in likeliest:
            if other != token and _key(written + other) and (open_ := _could_be(written + other, keys)):
                mass[open_] += math.exp(reached + logprob) / len(open_)
        written, reached = written + token, reached + dict(likeliest).get(token, 0.0)
        if len(_could_be(written, keys)) < 2:
            break
    # `I` could begin `invoice`, but not once the reply goes on to `I think`.
    if _key(written) and _could_be("".join(token for token, _ in positions), keys):
        open_ = [n for n, key in enumerate(keys) if key == _key(written)] or _could_be(written, keys)
        mass[open_] += math.exp(reached) / len(open_)
    return np.log(np.maximum(mass / mass.sum(), math.exp(FLOOR))) if mass.sum() >= LEAST_MASS else None


def _key(text: str) -> str:
    return re.sub(r"[ _]+", " ", text.lstrip(WRAPPING)).casefold()


def _could_be(text: str, keys: list[str]) -> list[int]:
    """The labels that the text begins, or else the longest one that it begins with."""
    text = _key(text)
    if begun := [n for n, key in enumerate(keys) if key.startswith(text)]:
        return begun
    whole = [n for n, key in enumerate(keys) if text.startswith(key) and not text[len(key)].isalnum()]
    return sorted(whole, key=lambda n: len(keys[n]))[-1:]


@lru_cache(maxsize=8)
def _mentions(labels: tuple[str, ...]) -> re.Pattern[str]:
    """Longest first, so that `not urgent` is found before `urgent`. Unspaced scripts have no word ends."""

    def words(label: str) -> str:
        joined = r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", label)))
        twin = sum(_key(label) == _key(other) for other in labels) > 1
        return re.escape(label) if twin else joined

    order = sorted(range(len(labels)), key=lambda n: -len(labels[n]))
    inside = r"[0-9_A-Za-z\u00c0-\u0dff]"
    options = "|".join(f"(?P<n{n}>{words(labels[n])})" for n in order)
    return re.compile(rf"(?<!{inside})(?<![-.](?=\d))(?:{options})(?!{inside})(?!\.\d)", re.IGNORECASE)
