"""All that a method is told."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from optikit.core.errors import Refused
from optikit.core.evaluator import Helper
from optikit.core.space import Space
from optikit.core.storage import Json

Candidate = TypeVar("Candidate")
Example = TypeVar("Example")
Ask = Callable[[Helper, Json], Json]


@dataclass(frozen=True)
class Domain:
    """What can be searched."""

    space: Space
    start: Any
    """The point that decodes to the problem's start."""
    starts: tuple[Any, ...]
    """Points to try before any other. There are none if the user named none."""


@dataclass(frozen=True)
class Problem(ABC, Generic[Candidate, Example]):
    """What a method is told: the start, the score set and the objective."""

    start: Candidate
    examples: tuple[Example, ...]
    """The score set."""
    sign: int = field(default=1, kw_only=True)
    """Turns a score into the user's own value: -1 where that is minimized."""

    @abstractmethod
    def score(self, candidate: Candidate, examples: Sequence[Example], outputs: Sequence[Json]) -> float:
        """The problem's own objective: free, pure, and higher for better outputs."""

    def domain(self, ask: Ask | None = None) -> Domain:
        """`ask` pays for a helper. Without it the space can be looked at, but not all points decode."""
        raise Refused("This problem has no space to search.")

    @property
    def size(self) -> float:
        """How many there are, if that is known."""
        return math.inf

    def fault(self, outputs: Sequence[Json]) -> str | None:
        """Why these outputs must end the run, if they must."""
        return None
