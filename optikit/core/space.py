"""Where a method looks."""

import math
from abc import ABC, abstractmethod
from typing import Any

from numpy.random import Generator

from optikit.core.storage import Json


class Space(ABC):
    """Write `sample`, and `neighbour` for local search. Points that are no JSON also need converting."""

    @abstractmethod
    def sample(self, rng: Generator) -> Any:
        """A random point."""

    def neighbour(self, point: Any, rng: Generator) -> Any | None:
        """Another point nearby, or `None` if there is none. The given one must stay as it is."""
        raise NotImplementedError(f"{type(self).__name__} has no `neighbour`. Write one, or use random.")

    def to_json(self, point: Any) -> Json:
        return point

    def from_json(self, stored: Json) -> Any:
        return stored

    def validate(self, point: Any) -> Any:
        """A user's point in the space's own form. Raises `InputError` if it lies outside."""
        return point

    @property
    def size(self) -> float:
        """How many points there are. A run that has scored them all ends as exhausted."""
        return math.inf

    def describe(self) -> Json:
        """What tells this space from another, so that a folder never mixes their runs."""
        return type(self).__qualname__

    def decode(self, point: Any) -> Any:
        """The candidate. Only prompt spaces need this: their points carry more than the model sees."""
        return point

    def steps(self, point: Any) -> list[Json]:
        """The moves that led from the start to this point, for the report."""
        return []
