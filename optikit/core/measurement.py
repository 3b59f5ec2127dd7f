"""What is known of one point: the values of its objectives and of its constraints."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from optikit.core.disk.storage import Json


class Measurement(NamedTuple):
    """The values of a point's objectives and constraints, as `run.measured` gives them.

    Example:
        def search(self, run):
            run.score(run.start)
            if found := run.measured(run.start):
                print(found.values, found.violation)
    """

    values: tuple[float, ...]
    """The value of each objective, in the user's own direction. `problem.sign` makes higher better."""
    constraints: tuple[float, ...] = ()
    """The value of each constraint, which is met if it is at most 0."""

    @property
    def violation(self) -> float:
        """The sum of the constraints that are above 0."""
        return sum(max(constraint, 0.0) for constraint in self.constraints)

    def padded(self, count: int) -> tuple[float, ...]:
        """Return this many constraints. One that the function left out counts as met."""
        return (*self.constraints, *[0.0] * count)[:count]

    def to_json(self) -> Json:
        """Return it as a run stores the output of a call."""
        is_plain = len(self.values) == 1 and not self.constraints
        return self.values[0] if is_plain else [list(self.values), list(self.constraints)]

    @classmethod
    def from_json(cls, output: Json) -> Self | None:
        """Read the output of a call. One that failed, or was infinitely bad, gives `None`."""
        if isinstance(output, list):
            return cls(tuple(output[0]), tuple(output[1]))
        return cls((output,)) if isinstance(output, float) else None

    @classmethod
    def mean(cls, calls: Sequence[Self]) -> Self:
        """Return the mean of several calls at one point."""
        if len(calls) == 1:
            return calls[0]

        def means(rows: list[tuple[float, ...]]) -> tuple[float, ...]:
            return tuple(sum(x / len(rows) for x in column) for column in zip(*rows, strict=True))

        count = max(len(call.constraints) for call in calls)
        return cls(means([call.values for call in calls]), means([call.padded(count) for call in calls]))
