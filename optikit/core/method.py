"""A method is its options and one function."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from optikit.core.budget import Budget, StopReason
from optikit.core.run import Run
from optikit.core.storage import Json

Item = TypeVar("Item")

Several: TypeAlias = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda given: given.split("+") if isinstance(given, str) else given),
    Field(min_length=1),
]
"""An option that a SPEC writes as `a+b`."""


class Method(BaseModel):
    """Subclass it, declare options as fields, and write `search`. The run keeps all the books."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    needs: ClassVar[str] = "any problem"
    """What `optikit methods` says that it takes to run."""

    @abstractmethod
    def search(self, run: Run) -> StopReason | None:
        """Look for a good candidate, with `run.rng` as the only source of chance. `None` means done."""

    def pose(self, problem: Any, seed: int) -> Any:
        """The problem as these options set it up, such as with another start."""
        return problem

    def check(self, problem: Any, budget: Budget) -> None:
        """Raise `Refused`, before anything is spent, for what this method cannot do."""

    def estimate(self, problem: Any, budget: Budget) -> tuple[int, Any]:
        """For a dry run: the most queries that a search makes, and a candidate of typical length."""
        return budget.queries, problem.start

    def fingerprint(self) -> Json:
        """What tells this method's stored runs from those of its other settings."""
        return self.model_dump(mode="json", exclude_defaults=True)
