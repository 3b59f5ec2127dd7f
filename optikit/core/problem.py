"""The description of a problem that a method receives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from optikit.core.disk.storage import Json, rebuilt
from optikit.core.errors import Refused
from optikit.core.evaluator import Helper
from optikit.core.measurement import Measurement
from optikit.core.space import Space

Candidate = TypeVar("Candidate")
Example = TypeVar("Example")
Ask = Callable[[Helper, Json], Json]


@dataclass(frozen=True)
class Domain:
    """A space to search, and the points at which to begin."""

    space: Space
    start: Any
    """The point that decodes to the problem's start."""
    starts: tuple[Any, ...]
    """Points to try before any other. It is empty if the user gave none."""


@dataclass(frozen=True)
class Problem(ABC, Generic[Candidate, Example]):
    """What a method knows of its job: where to start, the examples to score on, and the objective.

    A method finds it as `run.problem`. A candidate is a possible solution, such as a prompt or a point.

    Example:
        def search(self, run):
            first_half = run.problem.examples[: len(run.problem.examples) // 2]
            [outputs] = run.evaluate([run.problem.start], first_half)
            print(run.problem.score(run.problem.start, first_half, outputs))
    """

    start: Candidate
    """The candidate that the search begins from."""
    examples: tuple[Example, ...]
    """The score set: the examples that a search may evaluate on. For a function they are noise seeds."""
    sign: int = field(default=1, kw_only=True)
    """The factor that turns a score into the user's own value: -1 when minimizing, and otherwise 1."""

    candidates_are_points: ClassVar[bool] = False
    """Whether each candidate is itself a point of the space to search."""

    @abstractmethod
    def score(self, candidate: Candidate, examples: Sequence[Example], outputs: Sequence[Json]) -> float:
        """Return the objective for a candidate's outputs. It is pure, costs nothing, and higher is better."""

    def measure(
        self, candidate: Candidate, examples: Sequence[Example], outputs: Sequence[Json]
    ) -> Measurement | None:
        """Return the objectives and constraints that these outputs show, or `None` if a call failed."""
        score = self.score(candidate, examples, outputs)
        return Measurement((self.sign * score,)) if math.isfinite(score) else None

    def value_of(self, score: float) -> float | None:
        """Return a score as the user's own value, or `None` if it is of a candidate that cannot be used."""
        return self.sign * score if math.isfinite(score) else None

    @property
    def objectives(self) -> int:
        """The number of objectives. For a function, it is 1 until a call has shown otherwise."""
        return 1

    @property
    def known(self) -> Sequence[tuple[Candidate, Json]]:
        """Candidates whose outputs the user has brought. The run begins with them, at no cost."""
        return ()

    def domain(self, ask: Ask | None = None) -> Domain:
        """Return the space to search and its starting points, or raise `Refused` if there is none.

        `ask` makes a paid call to a helper model. Without it the space can be inspected, but points that need
        a helper, such as paraphrases, do not decode properly.
        """
        raise Refused("This problem has no space to search.")

    @property
    def size(self) -> float:
        """The number of distinct candidates, or infinity if it is unknown."""
        return math.inf

    def from_json(self, stored: Json) -> Candidate:
        """Rebuild a candidate from the JSON that a journal holds."""
        return rebuilt(stored, type(self.start))

    def differs_by_rounding(self, one: Json, other: Json) -> bool:
        """Return whether two stored candidates are the same but for the last digits of their numbers."""
        return False

    def starting_from(self, candidate: Candidate, scored: Sequence[Candidate] = ()) -> Self:
        """Return the problem for a search that goes on from this candidate, and can learn from `scored`."""
        return replace(self, start=candidate)

    def allowing_several_objectives(self) -> Self:
        """Return the problem for a method that takes several objectives. Any other is refused them."""
        return self

    def fault(self, outputs: Sequence[Json]) -> str | None:
        """Return an error message if these outputs must end the run, and otherwise `None`."""
        return None
