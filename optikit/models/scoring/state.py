"""Copies of what a network remembers of a text, whatever kind of state that is."""

import copy
from collections.abc import Sequence
from typing import Any

import torch


def copied(cache: Any, rows: Sequence[int]) -> Any:
    """Return a new cache that holds these rows, so `[0] * n` repeats a prefix for a batch of `n`.

    It serves keys and values, sliding windows and recurrent layers alike, since each kind of layer knows
    how to pick its rows for a beam search. The copy is deep because recurrent layers update in place.
    """
    fresh = copy.deepcopy(cache)
    fresh.reorder_cache(torch.tensor(rows))
    return fresh
