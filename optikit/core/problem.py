"""All that a method is told."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from optikit.core.storage import Json

Candidate = TypeVar("Candidate")
Example = TypeVar("Example")


@dataclass(frozen=True)
class Problem(ABC, Generic[Candidate, Example]):
    start: Candidate
    examples: tuple[Example, ...]
    """The score set."""

    @abstractmethod
    def score(self, candidate: Candidate, examples: Sequence[Example], outputs: Sequence[Json]) -> float:
        """The problem's own objective: free, pure, and higher for better outputs."""
