"""Counts the rows of the batch that is being answered, for a line of progress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from optikit.core.meter import Meter

Row = TypeVar("Row")


@dataclass
class Tally:
    latest: ClassVar["Tally | None"] = None
    """The batch that is running in this process, if any. The line is printed by a thread of its own."""

    total: int
    meter: Meter = field(default_factory=Meter.current)
    began: float = field(default_factory=time.monotonic)
    done: int = 0

    @property
    def seconds_left(self) -> float | None:
        return (time.monotonic() - self.began) / self.done * (self.total - self.done) if self.done else None


@contextmanager
def tallied(work: Callable[[Row], None], total: int) -> Iterator[Callable[[Row], None]]:
    """Yield the work, made to count its rows. A single row is part of a larger batch, or is soon done."""
    if total < 2:
        yield work
        return

    def counted(row: Row) -> None:
        work(row)
        tally.done += 1

    Tally.latest = tally = Tally(total)
    try:
        yield counted
    finally:
        Tally.latest = None
