"""What a run may spend, what it has spent, and why it ends."""

import math
import operator
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple

from optikit.core.errors import InputError

DEFAULT_QUERIES = 5100
FORWARD_PASS = 1
TRAINING_PASS = 3
"""Queries for one example's forward and backward pass."""


class StopReason(StrEnum):
    """Why a run ended. `search` may return one."""

    BUDGET = "budget"
    PATIENCE = "patience"
    ITERATIONS = "iterations"
    EXHAUSTED = "exhausted"
    DONE = "done"
    DIVERGED = "diverged"
    FAILED = "failed"
    REFUSED = "refused"


class Stop(BaseException):
    """Ends a run from inside a method. Not an `Exception`, which libraries like to swallow."""

    def __init__(self, reason: StopReason, message: str | None = None) -> None:
        super().__init__(message or reason)
        self.reason = reason
        self.message = message


class Spend(NamedTuple):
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
    """Caps for one run. A query is one candidate on one example; `None` is no cap."""

    queries: int = DEFAULT_QUERIES
    tokens: int | None = None
    seconds: float | None = None
    money: float | None = None
    helper_calls: int | None = None
    """`None` leaves each helper its own limit."""
    total_tokens: int | None = None
    """All the tokens that models read and write, for the search, its helpers and its test."""

    def __post_init__(self) -> None:
        for unit, cap in self.caps().items():
            if not 0 <= cap < math.inf:
                raise InputError(f"A budget of {cap} {unit} is impossible. Give a number from 0 up.")

    def caps(self) -> dict[str, float]:
        return {unit: cap for unit, cap in asdict(self).items() if cap is not None}

    def covers(self, other: "Budget") -> bool:
        """Whether all that `other` allows is allowed here."""
        if (self.helper_calls is None) != (other.helper_calls is None):
            return False  # The helper's own limit may lie on either side of the one given.
        return all(cap >= other.caps().get(unit, math.inf) for unit, cap in self.caps().items())


class Ledger:
    """Holds a run to its budget: nothing runs before `approve` has let its price through."""

    def __init__(self, budget: Budget) -> None:
        self.spent = Spend()
        self._caps = {unit: cap for unit, cap in budget.caps().items() if unit in Spend._fields}

    def approve(self, price: Spend, timed: bool = True) -> None:
        """Raise `Stop` unless there is room. A request that has begun with its batch is not `timed`."""
        for unit, cap in self._caps.items():
            spent = getattr(self.spent, unit)
            # Time has no price in advance, so its cap holds between requests.
            if (timed and spent >= cap) if unit == "seconds" else spent + getattr(price, unit) > cap:
                words = unit.replace("_", " ")
                cap_words = "on money" if unit == "money" else f"of {cap:,} {words}"
                raise Stop(StopReason.BUDGET, f"The next request would pass the cap {cap_words}.")

    def record(self, cost: Spend) -> None:
        self.spent += cost
