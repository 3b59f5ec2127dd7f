"""What a run may spend, what it has spent, and why it ends."""

import math
import operator
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple

from optikit.core.errors import InputError

DEFAULT_QUERIES = 5100
DEFAULT_CALLS = 100
"""The default budget of a plain function."""
FORWARD_PASS = 1
TRAINING_PASS = 3
"""Queries for one example's forward and backward pass."""


class StopReason(StrEnum):
    """Why a run ended. A result has one as its `stop_reason`, and a method's `search` may return one.

    Example:
        result = optikit.minimize(abs, optikit.Float(-1, 1), "random", budget=10)
        assert result.stop_reason == optikit.StopReason.BUDGET
    """

    BUDGET = "budget"
    """The next request would have passed one of the budget's caps."""
    PATIENCE = "patience"
    """The method gave up after several steps without an improvement."""
    ITERATIONS = "iterations"
    """The method made as many steps as its options allow."""
    EXHAUSTED = "exhausted"
    """There were no new candidates left to try."""
    DONE = "done"
    """The method finished its search."""
    DIVERGED = "diverged"
    """The loss of a trained method became infinite or NaN."""
    FAILED = "failed"
    """An error ended the run. The result's `message` says which."""
    REFUSED = "refused"
    """The method cannot work on this problem, so it did not run."""


class Stop(BaseException):
    """Ends a run from inside a method. Not an `Exception`, which libraries like to swallow."""

    def __init__(
        self, reason: StopReason, message: str | None = None, error: BaseException | None = None
    ) -> None:
        super().__init__(message or reason)
        self.reason = reason
        self.message = message
        self.error = error
        """The error that failed the run, if there is one."""


class Restart(Stop):
    """Ends a resumed search that asks for other things than before, so that it can go on from its best."""

    def __init__(self) -> None:
        super().__init__(StopReason.EXHAUSTED)


class Spend(NamedTuple):
    """What a search has used, without its test."""

    queries: int = 0
    tokens: int = 0
    seconds: float = 0.0
    money: float = 0.0
    helper_calls: int = 0

    def __add__(self, other: "Spend") -> "Spend":  # type: ignore[override]
        return Spend._make(map(operator.add, self, other))

    def to_json(self) -> dict[str, float]:
        return {unit: amount for unit, amount in zip(self._fields, self, strict=True) if amount}


@dataclass(frozen=True)
class Budget:
    """The most that one run may spend. A cap of `None` means that there is no such cap.

    A method is given one in `check` and `estimate`, and a monitor finds it in `Progress`.

    Example:
        budget = optikit.Budget(queries=2000, seconds=600)
        print(budget.caps())
    """

    queries: int = DEFAULT_QUERIES
    """The most queries that the search may make. A query is one candidate tried on one example."""
    tokens: int | None = None
    """The most tokens that the search's models, helpers and judge may read and write, cached or not."""
    seconds: float | None = None
    """The most seconds that the search may take. It is checked between requests."""
    money: float | None = None
    """The most money that the search, its helpers and the test may cost, in the currency of the prices."""
    helper_calls: int | None = None
    """The most calls to helper models, such as a paraphraser."""
    total_tokens: int | None = None
    """The most tokens that models may read and write, for the search, its helpers and the test together."""

    def __post_init__(self) -> None:
        for unit, cap in self.caps().items():
            if not 0 <= cap < math.inf:
                raise InputError(f"A budget of {cap} {unit} is impossible. Give a number from 0 up.")

    def caps(self) -> dict[str, float]:
        """Return the caps that are set, by their names."""
        return {unit: cap for unit, cap in asdict(self).items() if cap is not None}

    @property
    def unit(self) -> str:
        """The cost that is capped: `tokens`, `money` or `seconds`, or else `queries`."""
        if self.tokens is not None or self.total_tokens is not None:
            return "tokens"
        return "money" if self.money is not None else "seconds" if self.seconds is not None else "queries"

    @property
    def caps_the_bill(self) -> bool:
        """Whether there is a cap on money or on total tokens, which covers the test too."""
        return self.money is not None or self.total_tokens is not None

    def covers(self, other: "Budget") -> bool:
        """Return whether this budget allows everything that `other` allows."""
        return all(cap >= other.caps().get(unit, math.inf) for unit, cap in self.caps().items())
