"""Where a method looks."""

from typing import TYPE_CHECKING, Protocol, TypeVar

from optikit.core.storage import Json

if TYPE_CHECKING:
    from numpy.random import Generator

Point = TypeVar("Point")
Candidate_co = TypeVar("Candidate_co", covariant=True)


class Space(Protocol[Point, Candidate_co]):
    """Points may carry search state, such as GrIPS's deleted phrases. Each decodes to a candidate."""

    @property
    def start(self) -> Point: ...

    def neighbour(self, point: Point, rng: "Generator") -> Point | None:
        """A random point nearby with another candidate, or `None` if there is none."""

    def decode(self, point: Point) -> Candidate_co: ...

    def steps(self, point: Point) -> list[Json]:
        """The moves that led from the start to this point, for the report."""
