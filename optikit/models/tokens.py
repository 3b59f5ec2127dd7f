"""From prompts and labels to the token ids that are scored."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from optikit.core.errors import InputError

Ids = tuple[int, ...]


class Question(NamedTuple):
    stem: Ids
    """What the model reads before any label."""
    branches: list[Ids]
    """What is scored after it, for each label."""


def shared_length(sequences: Sequence[Ids]) -> int:
    """The length of the prefix that all the sequences share."""
    first, last = min(sequences), max(sequences)
    return next((i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


class Tokens:
    def __init__(self, tokenizer: Any, causal: bool) -> None:
        self._tokenizer, self._causal = tokenizer, causal
        plain = tokenizer.encode("a", add_special_tokens=False)
        wrapped = tokenizer.encode("a")
        start = wrapped.index(plain[0])
        self._opening = tuple(wrapped[:start])
        # An end token after a causal model's prompt would tell it that the text is over.
        self._closing = () if causal else tuple(wrapped[start + len(plain) :])
        special = {i: t.content for i, t in tokenizer.added_tokens_decoder.items() if t.special}
        special.pop(tokenizer.unk_token_id, None)
        self._spelled = {i: tokenizer.convert_tokens_to_ids(list(text)) for i, text in special.items()}

    def prompts(self, prompts: Sequence[str]) -> list[Ids]:
        return [self._opening + ids + self._closing for ids in self._text(prompts)]

    def questions(self, prompts: Sequence[str], labels: Sequence[str]) -> list[Question]:
        if self._causal:
            return [self._continuation(prompt, labels) for prompt in prompts]
        branches = [self._opening + ids for ids in self._text(labels)]
        if _one_starts_another(branches, labels):
            branches = [(*ids, self._tokenizer.eos_token_id) for ids in branches]
        return [Question(stem, branches) for stem in self.prompts(prompts)]

    def _continuation(self, prompt: str, labels: Sequence[str]) -> Question:
        """Each label is tokenised with its prompt, since a token can span the join."""
        lead = prompt if not prompt or prompt[-1].isspace() else prompt + " "
        texts = self.prompts([lead + label for label in labels])
        if _one_starts_another(texts, labels):
            texts = self.prompts([f"{lead}{label}\n" for label in labels])
        # Tokens that all the labels share cancel when the labels are normalised.
        shared = min(shared_length(texts), min(map(len, texts)) - 1)
        if shared == 0:
            raise InputError("A causal model cannot score labels after an empty prompt. Give it some text.")
        return Question(texts[0][:shared], [ids[shared:] for ids in texts])

    def _text(self, texts: Sequence[str]) -> list[Ids]:
        """Text that spells a special token stays text."""
        if not texts:
            return []
        encoded = self._tokenizer(
            list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        # SentencePiece vocabularies hold the special tokens too, and find them even so.
        return [
            tuple(ids) if self._spelled.keys().isdisjoint(ids) else self._spell_out(ids)
            for ids in encoded["input_ids"]
        ]

    def _spell_out(self, ids: list[int]) -> Ids:
        return tuple(piece for token in ids for piece in self._spelled.get(token, [token]))


def _one_starts_another(sequences: list[Ids], labels: Sequence[str]) -> bool:
    neighbours = list(pairwise(sorted(zip(sequences, labels, strict=True))))
    for (first, one), (second, other) in neighbours:
        if first == second:
            raise InputError(
                f"The model's tokenizer cannot tell the labels {one!r} and {other!r} apart. "
                "Rename them, or choose a model that knows their script."
            )
    return any(second[: len(first)] == first for (first, _), (second, _) in neighbours)
