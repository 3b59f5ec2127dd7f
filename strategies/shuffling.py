"""Shuffles with a run's generator, which would otherwise turn the items into an array."""

from collections.abc import Sequence
from typing import TypeVar

from numpy.random import Generator

Item = TypeVar("Item")


def permuted(items: Sequence[Item], rng: Generator) -> list[Item]:
    return [items[n] for n in rng.permutation(len(items))]
