"""What the rest of optikit needs from a language model."""

import re
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

DEFAULT_MODEL = "google/flan-t5-small"
UNKNOWN_CONTEXT = 10**9

TopTokens = dict[str, float]
"""From a token to its log-probability."""


class LanguageModel(Protocol):
    """What `model=` takes as an object. Free text also needs `generate(prompts, max_tokens)`."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str | None:
        """Changes whenever the outputs may, as with the weights. `None` keeps them out of the cache."""

    def prepare(self) -> None:
        """Get ready to score, or raise `InputError` to say why not."""

    def count_tokens(self, prompts: Sequence[str]) -> list[int]: ...

    def room(self, labels: Sequence[str], reply_tokens: int = 0) -> int:
        """The most tokens that a prompt can have, before these labels or before a reply so long."""

    def label_logprobs(self, prompts: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """An array [prompts, labels] of log-probabilities, normalised over the labels.

        A row of NaN is a reply that named no label.
        """


@runtime_checkable
class Writer(Protocol):
    """What free text and proposals need."""

    def generate(self, prompts: Sequence[str], max_tokens: int) -> list[str]:
        """The likeliest reply to each, token by token."""


@runtime_checkable
class Sampler(Protocol):
    """Without it, a proposer has only one reply to each request."""

    def sample(self, prompt: str, max_tokens: int, seed: int) -> str:
        """A reply drawn at a temperature of 1."""


@runtime_checkable
class ShowsTopTokens(Protocol):
    """What a readout needs."""

    def label_and_top_logprobs(
        self, prompts: Sequence[str], labels: Sequence[str], count: int
    ) -> tuple[np.ndarray, list[TopTokens]]:
        """`label_logprobs`, and from the same pass up to `count` of each prompt's likeliest next tokens."""


@runtime_checkable
class Trained(LanguageModel, Protocol):
    @property
    def trained_parameters(self) -> int: ...


def estimated_tokens(text: str) -> int:
    """Where no tokenizer is at hand."""
    return -(-len(text.encode()) // 4)


def chat_messages(system: str | None, prompt: str) -> list[dict[str, str]]:
    return [
        *[{"role": "system", "content": system or ""}] * bool(system),
        {"role": "user", "content": prompt},
    ]


def with_system(system: str | None, prompt: str) -> str:
    """Without a chat template, the system message opens the text."""
    return f"{system}\n\n{prompt}" if system else prompt


def defused(text: str, control_tokens: re.Pattern[str]) -> str:
    """A zero-width space keeps text that spells a control token from being read as one."""
    return control_tokens.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)


def first_line(continuation: str) -> str:
    """A model that only continues text would go on to invent the next example."""
    return continuation.strip().partition("\n")[0].strip()
