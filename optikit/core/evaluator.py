"""The two things that a run pays for: evaluators and helpers."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from optikit.core.budget import Spend
from optikit.core.storage import Json

Candidate_contra = TypeVar("Candidate_contra", contravariant=True)
Example_contra = TypeVar("Example_contra", contravariant=True)


class Evaluator(Protocol[Candidate_contra, Example_contra]):
    """Turns a candidate and examples into raw outputs. Only a run calls it, never a method."""

    @property
    def identity(self) -> str | None:
        """Names all else that the outputs depend on. `None` keeps them out of the shared cache."""

    def encode(self, candidate: Candidate_contra) -> Json:
        """The candidate, for the journal."""

    def candidate_key(self, candidate: Candidate_contra) -> str:
        """Equal for candidates that give the same outputs, so that a repeat is free."""

    def example_key(self, example: Example_contra) -> str:
        """The example's content, as far as outputs depend on it."""

    def price(self, candidate: Candidate_contra, examples: Sequence[Example_contra]) -> Spend:
        """The tokens and money that `outputs` would cost. The run counts queries and seconds."""

    def outputs(self, candidate: Candidate_contra, examples: Sequence[Example_contra]) -> list[Json]:
        """One output an example, in types that survive JSON: lists, not tuples or arrays."""


class Helper(Protocol):
    """A paraphraser or a proposer."""

    @property
    def identity(self) -> str | None:
        """Names all else that the replies depend on. `None` keeps them out of the shared cache."""

    @property
    def samples(self) -> bool:
        """Whether replies depend on the seed. If not, asking again is free."""

    @property
    def max_calls(self) -> int | None:
        """The limit for a run whose budget sets none."""

    def reply(self, request: Json, seed: int) -> Json: ...
