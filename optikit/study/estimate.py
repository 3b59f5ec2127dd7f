"""What a study's runs would cost, for a dry run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from optikit.core.storage import Json
from optikit.results.result import Result
from optikit.study.cell import Cell


@dataclass(frozen=True)
class Estimate:
    """What one run of a study would cost, as `estimate` returns it."""

    settings: dict[str, Json]
    budget: int
    task: str
    method: str
    name: str
    seed: int
    state: Literal["to run", "stored", "refused"]
    message: str | None = None
    queries: int = 0
    """The most that the run can spend. Patience often ends a search sooner."""
    tokens: int = 0
    seconds: float | None = 0.0
    """The time with the test, and without helpers or the cache, or `None` if it cannot be known."""
    money: float = 0.0
    """The cost with the test, if prices were given."""


def estimates(cells: Sequence[Cell], settled: dict[Cell, Result]) -> list[Estimate]:
    found = []
    for position, cell in enumerate(cells):
        task, caps = cell.task, cell.task.settings.caps
        spec = cell.row.spec
        run = task.fingerprint, caps.queries, task.name, spec, cell.row.name or spec, cell.seed
        if result := settled.get(cell):
            found.append(
                Estimate(*run, "stored") if result.finished else Estimate(*run, "refused", result.message)
            )
        else:
            queries, candidate = cell.method.estimate(cell.problem, caps)
            cost = task.cost(cell.problem, candidate, min(queries, caps.queries))
            seconds = None if math.isnan(cost.seconds) else cost.seconds
            found.append(Estimate(*run, "to run", None, cost.queries, cost.tokens, seconds, cost.money))
        if cells[position + 1 : position + 2]:
            task.settings.unload_unless_used_by(cells[position + 1].task.settings)
    return found
