"""A transformers model that runs in this process."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from optikit.core.errors import InputError
from optikit.models.base import DEFAULT_MODEL
from optikit.models.checkpoint import Checkpoint
from optikit.models.tokens import Tokens

if TYPE_CHECKING:
    from torch import Tensor

    from optikit.models.scoring import Scorer

# Raise it when a change here alters any score, so that cached ones are not reused.
SCORING_VERSION = 1


class LocalModel:
    """Nothing is imported or loaded until it is needed."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.name = checkpoint.name

    @property
    def identity(self) -> str:
        return f"{self.checkpoint.identity} scoring-{SCORING_VERSION}"

    def prepare(self) -> None:
        _ = self._tokens, self._scorer

    def unload(self) -> None:
        """Free the weights until they are next needed."""
        for owner, name in (self, "_scorer"), (self, "network"), (self.checkpoint, "network"):
            vars(owner).pop(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent the model's name, and keeps what it has loaded from one job to the next."""
        if type(self) is not LocalModel:
            raise TypeError("a model with trained weights stays in its process")
        return _kept, self.checkpoint.arguments

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self._tokens.prompts(prompts)]

    def room(self, labels: Sequence[str]) -> int:
        [question] = self._tokens.questions(["a:"], labels)
        if self.checkpoint.config.is_encoder_decoder:
            return self.checkpoint.context
        longest = len(question.stem) + max(map(len, question.branches))
        return self.checkpoint.context - (longest - self.count_tokens(["a:"])[0])

    def label_logprobs(self, prompts: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """An array [prompts, labels]: exact over all of a label's tokens, and normalised over the labels."""
        if isinstance(prompts, str) or isinstance(labels, str) or not len(labels):
            raise InputError("label_logprobs takes a list of prompts and a list of one or more labels.")
        if not len(prompts):
            return np.zeros((0, len(labels)))
        longest, room = max(self.count_tokens(prompts)), self.room(labels)
        if longest > room:
            raise InputError(
                f"A prompt has {longest:,} tokens, and {self.name} has room for {room:,}. Cut it."
            )
        import torch

        self.prepare()  # Weights that are loaded in inference mode could never be trained.
        with torch.inference_mode():
            logprobs = self.logprobs(prompts, labels).numpy()
        if not np.isfinite(logprobs).all():
            raise InputError(f"{self.name} gave scores that are not numbers. Try --dtype float32.")
        return logprobs

    def logprobs(self, prompts: Sequence[str], labels: Sequence[str]) -> "Tensor":
        """`label_logprobs` with no checks, as a tensor that gradients can pass through."""
        return self._scorer.label_logprobs(self._tokens.questions(prompts, labels))

    @cached_property
    def network(self) -> Any:
        return self.checkpoint.network

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.checkpoint.tokenizer, causal=not self.checkpoint.config.is_encoder_decoder)

    @cached_property
    def _scorer(self) -> "Scorer":
        from optikit.models.causal import causal_scorer
        from optikit.models.seq2seq import Seq2SeqScorer

        network = self.network
        return Seq2SeqScorer(network) if network.config.is_encoder_decoder else causal_scorer(network)


@lru_cache(maxsize=1)
def _kept(name: str, device: str, dtype: str) -> LocalModel:
    return LocalModel(Checkpoint(name, device, dtype))


def load_model(
    name: str | PathLike[str] = DEFAULT_MODEL, device: str = "auto", dtype: str = "auto"
) -> LocalModel:
    """Load a causal or encoder-decoder model by name or folder, onto a GPU if there is one."""
    model = LocalModel(Checkpoint(str(name), device, dtype))
    model.prepare()
    return model
