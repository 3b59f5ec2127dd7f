"""Batches sorted by length and sized by tokens."""

from collections.abc import Iterator, Sequence

# Small batches waste less on padding and stay in a CPU's cache. An accelerator needs large ones.
CPU_TOKENS = 1024
ACCELERATOR_TOKENS = 8192

# A cached token takes memory but little arithmetic.
CACHED_TOKENS_PER_TOKEN = 4


def batch_tokens(device_type: str) -> int:
    return CPU_TOKENS if device_type == "cpu" else ACCELERATOR_TOKENS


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
