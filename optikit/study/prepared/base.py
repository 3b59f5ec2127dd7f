"""What a cell needs of any task."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from optikit.core.budget import Spend
from optikit.core.disk.storage import Json, digest
from optikit.core.disk.weights import WeightStore
from optikit.core.driver import Outcome
from optikit.core.evaluator import Evaluator
from optikit.core.journal import Record
from optikit.core.method import Method
from optikit.core.spending.account import PlannedTest
from optikit.core.user_code.fingerprint import Fingerprint
from optikit.core.user_code.sources import Snapshot, snapshot
from optikit.data.options import DataOptions
from optikit.models.base import Model
from optikit.results.folder import folder_name
from optikit.results.result import Result
from optikit.study.settings import Settings

Fields = dict[str, Any]
"""The fields that this kind of problem adds to a `Result`."""


class PreparedTask(ABC):
    name: str
    settings: Settings
    content: str
    """A hash of the data, or of the space."""
    options: Fingerprint | None = None
    """Identifies the options of a space that are stored by their positions."""
    fingerprint: dict[str, Json]
    """The settings that must be the same for two runs to stand in one table."""
    code: str | None = None
    """A hash of a function's code, for the study's index."""
    warnings: tuple[str, ...] = ()
    chosen: Mapping[str, Json] = MappingProxyType({})
    """The settings that the defaults chose for this task and model. They join its table's `fingerprint`."""
    own_texts: Sequence[str] = ()
    """All that the user's own prompt says, which may include rows as examples."""

    @property
    def folder(self) -> str:
        """The name of its runs' folder. Each value of a swept data option makes another task of it."""
        reading = {key: x for key, x in self.settings.swept.items() if key in DataOptions.model_fields}
        return folder_name(self.name) + (f"-{digest(reading)[:8]}" if reading else "")

    @abstractmethod
    def problem(self, seed: int) -> Any:
        """Return what a method is told. Nothing in it leads back to the task or its test set."""

    @abstractmethod
    def evaluator(self, weights: WeightStore, problem: Any) -> Evaluator: ...

    @abstractmethod
    def about(self, method: Method | None) -> Fields:
        """Return the fields that are known before the run."""

    @abstractmethod
    def found(self, evaluator: Any, problem: Any, outcome: Outcome) -> Fields:
        """Return the fields that say what the search found."""

    @abstractmethod
    def measure(self, evaluator: Any, problem: Any, result: Result) -> Fields:
        """Return the fields that say how good that is. It costs no queries, and no method sees them."""

    @abstractmethod
    def best(self, result: Result) -> Any:
        """Rebuild a result's best candidate from its stored form."""

    def front(self, result: Result) -> tuple[Any, ...]:
        """Rebuild a result's front, if it has one."""
        return ()

    def unsearched(self, problem: Any) -> Fields:
        """Return the fields of `found` for a start that was given only to be tested."""
        raise NotImplementedError

    def paid_elsewhere(self) -> Sequence[Record]:
        """Return the records that take the place of a run's journal, if the task keeps its own answers."""
        return ()

    def error_in(self, evaluator: Any) -> BaseException | None:
        """Return the error behind a failed run, if only the evaluator saw it, because it became an output."""
        return None

    def leave_out(self, prompt: Sequence[str]) -> None:  # noqa: B027
        """Take the rows that these parts of a prompt show out of the test set."""

    def changes_in_test(self, stored: Result) -> Iterator[str]:
        """Yield what has changed in how a stored run of the same rows and settings would be tested."""
        yield from ()

    def cost(self, problem: Any, candidate: Any, queries: int) -> Spend:
        """Estimate the cost of so many queries about candidates like this one. Unknown seconds are NaN."""
        return Spend(queries, seconds=math.nan)

    def added_queries(self, problem: Any) -> int:
        """Return the most queries that the evaluator may add to those that a method asks for."""
        return 0

    def planned_test(self, problem: Any) -> PlannedTest:
        """Estimate what the test will need of a cap on the bill."""
        return PlannedTest()

    @property
    @abstractmethod
    def functions(self) -> dict[str, Any]:
        """The user's functions and objects that results depend on, by what each is."""

    @cached_property
    def sources(self) -> dict[str, Snapshot]:
        return {what: snapshot(function) for what, function in self.functions.items()}

    def begin_run(self, folder: Path | None, versions: dict[str, str]) -> None:  # noqa: B027
        """Open any files that it keeps in a run's folder. `versions` has one for each of `functions`."""

    def test_value(self, problem: Any, stored: Json) -> float:
        """Return the test value of a candidate from a run's history, or of the start if it is `None`."""
        raise NotImplementedError

    def check(self, problem: Any) -> None:  # noqa: B027
        """Raise `Refused` if the problem cannot be evaluated."""

    @property
    def models(self) -> list[Model]:
        """The models that evaluating takes: the study's, and any judge."""
        return []

    def prepare(self) -> None:
        """Load the models or try their servers, or raise `InputError`."""
        for model in self.models:
            model.prepare()
