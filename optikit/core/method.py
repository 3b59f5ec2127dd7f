"""The base class of every optimization method: its options, and a `search` function."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from optikit.core.budget import Budget, StopReason
from optikit.core.disk.storage import Json
from optikit.core.run import Run

Item = TypeVar("Item")

Several: TypeAlias = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda given: given.split("+") if isinstance(given, str) else given),
    Field(min_length=1),
]
"""The type of an option that takes one or more values. On the command line they are joined: `key=a+b`.

Example:
    class Polite(optikit.PromptMethod):
        openings: optikit.Several[str] = ("Please.", "Take care.")
"""


class Method(BaseModel):
    """The base class of an optimization method.

    Subclass it, declare the options as pydantic fields, and write `search`. The run takes care of the budget,
    the cache and resuming. `optikit methods` shows the docstrings of the class and its fields.

    Example:
        class HillClimb(optikit.Method):
            tries: int = 3

            def search(self, run):
                here = run.start
                while True:  # The run ends the loop when the budget is spent.
                    nearby = [run.space.neighbour(here, run.rng) for _ in range(self.tries)]
                    here = max([here, *nearby], key=run.score)

        result = optikit.minimize(abs, optikit.Float(-1, 1), HillClimb(tries=2), budget=30)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    needs: ClassVar[str] = "any problem"
    """What the method needs in order to run. `optikit methods` prints it after the word "Needs"."""
    takes_several_objectives: ClassVar[bool] = False
    """Whether it can search a function that returns a tuple. `run.measured` gives it a point's values."""
    adaptation: ClassVar[str | None] = None
    """If it runs someone else's optimizer, which parts of that were replaced. Results and tables say so."""

    @abstractmethod
    def search(self, run: Run) -> StopReason | None:
        """Search for a good candidate, by asking `run` to score or evaluate candidates.

        Draw all randomness from `run.rng`, so that the search can be repeated and resumed. Return the reason
        for stopping, or `None` if the search is simply done.
        """

    def pose(self, problem: Any, seed: int) -> Any:
        """Return the problem as this method's options set it up, for example with another start."""
        return problem

    def check(self, problem: Any, budget: Budget) -> None:
        """Raise `Refused` if this method cannot work here. It is called before anything is spent."""

    def estimate(self, problem: Any, budget: Budget) -> tuple[int, Any]:
        """Return the most queries that a search makes and a candidate of typical length, for dry runs."""
        return budget.queries, problem.start

    def merit(self, candidate: Any, score: float) -> float:
        """Return what ranks a restarted search's result against the earlier best. By default, its score."""
        return score

    def fingerprint(self) -> Json:
        """Return JSON that identifies these options. A stored run is reused only if it is the same."""
        return self.model_dump(mode="json", exclude_defaults=True)
