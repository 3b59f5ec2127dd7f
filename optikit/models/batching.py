"""Batches sorted by length and sized by tokens."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

T = TypeVar("T")

# Small batches waste less on padding and stay in a CPU's cache. An accelerator needs large ones.
CPU_TOKENS = 1024
FEWEST_TOKENS, MOST_TOKENS = 64, 16384

# What a token takes beside its keys and values, in states of the model's width.
WORKING_STATES = 32

# A cached token takes memory but little arithmetic.
CACHED_TOKENS_PER_TOKEN = 4


class BatchSize:
    """The tokens of one forward pass."""

    def __init__(self, network: Any) -> None:
        self.tokens = CPU_TOKENS if network.device.type == "cpu" else MOST_TOKENS
        if network.device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(network.device)
            layers = network.config.get_text_config().num_hidden_layers
            a_token = (2 * layers + WORKING_STATES) * network.get_input_embeddings().weight[0].nbytes
            while self.tokens > FEWEST_TOKENS and self.tokens * a_token > free / 2:
                self.tokens //= 2

    def fit(self, work: Callable[[], T]) -> T:
        """Do work that reads `tokens`, halving them until it fits the device's memory. That size is kept."""
        before = self.tokens
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if self.tokens <= FEWEST_TOKENS:
                    self.tokens = before
                    raise
                self.tokens //= 2


def padded(sequences: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """On the right, where no earlier position of a decoder can see it."""
    width = max(map(len, sequences))
    return [ids + (0,) * (width - len(ids)) for ids in sequences]


def masks(sequences: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return padded([(1,) * len(ids) for ids in sequences])


def batches(lengths: Sequence[int], tokens: int, cached: int = 0) -> Iterator[list[int]]:
    """Groups of indices whose padded rows, each after `cached` known tokens, fit in `tokens`."""
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    start = 0
    while start < len(order):
        rows = max(1, tokens // (lengths[order[start]] + cached // CACHED_TOKENS_PER_TOKEN))
        yield order[start : start + rows]
        start += rows
