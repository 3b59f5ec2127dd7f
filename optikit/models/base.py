"""What the rest of optikit needs from a language model."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

DEFAULT_MODEL = "google/flan-t5-small"


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str:
        """Changes whenever the outputs may: with the weights, the precision or the kind of device."""

    def prepare(self) -> None:
        """Get ready to score, or raise `InputError` to say why not."""

    def count_tokens(self, prompts: Sequence[str]) -> list[int]: ...

    def room(self, labels: Sequence[str]) -> int:
        """The most tokens that a prompt can have when these labels are scored after it."""

    def label_logprobs(self, prompts: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """An array [prompts, labels] of log-probabilities, normalised over the labels."""


@runtime_checkable
class Trained(LanguageModel, Protocol):
    @property
    def trained_parameters(self) -> int: ...
