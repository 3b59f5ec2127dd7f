"""One run of a study: a task, a method and a seed, under one set of settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from optikit.core.budget import StopReason
from optikit.core.disk.storage import Json
from optikit.core.errors import InputError, Refused, cause_of
from optikit.core.method import Method
from optikit.core.problem import Problem
from optikit.core.user_code.sources import Snapshot, changes_in, snapshot, source_record
from optikit.core.user_code.tracebacks import origin_of
from optikit.prompts.lengths import require_short_start
from optikit.prompts.method import PromptMethod, set_up_for
from optikit.prompts.options import PromptOptions
from optikit.prompts.programs.turns import fitted_to
from optikit.prompts.text_problem import TextProblem
from optikit.results.hiding import result_without_secrets
from optikit.results.result import Result
from optikit.study.given import Given
from optikit.study.prepared import PreparedTask
from optikit.study.settings import Settings


@dataclass(frozen=True)
class NamedMethod:
    """A method with its names. It is one row of a table."""

    method: Method | None
    """It is `None` if the row only tests a given prompt."""
    spec: str
    name: str | None
    id: str
    """Its folder, which is the same however the SPEC is spelled."""
    code: dict[str, str]
    """A hash of its source for the provenance, if it comes from another package."""
    functions: dict[str, Any]
    """The user's code that the method depends on, by what it is."""
    given: Given | None = None

    @cached_property
    def sources(self) -> dict[str, Snapshot]:
        return {what: snapshot(function) for what, function in self.functions.items()}

    def with_options_of(self, settings: Settings) -> "NamedMethod":
        """Return the method with the study's prompt options, where the method has none of its own."""
        method, shared = self.method, settings.changed(PromptOptions)
        if method is None:
            return self
        own = {key: getattr(method, key) for key in method.model_fields_set}
        if own.keys() & {"mode", "shots"}:
            shared = {key: value for key, value in shared.items() if key == "start"}
        if not shared.keys() - own.keys():
            return self
        wanted = ",".join(f"{key}={value}" for key, value in shared.items())
        if not isinstance(method, PromptMethod):
            raise InputError(f"{self.spec} cannot take the study's {wanted}. Subclass optikit.SpaceMethod.")
        try:
            return replace(self, method=type(method).model_validate(shared | own))
        except ValidationError as error:
            raise InputError(
                f"{self.spec} cannot take the study's {wanted} ({cause_of(error.errors()[0])}). "
                "Change it, or give the method its own."
            ) from None


@dataclass(eq=False)
class Cell:
    task: PreparedTask
    row: NamedMethod
    seed: int
    differences: tuple[str, ...] = ()
    """What sets its settings apart from the others in the study, such as the model."""
    error: BaseException | None = field(default=None, init=False, repr=False)
    """The error that failed its run. A result is stored, and so can hold only the message."""

    @cached_property
    def problem(self) -> Problem:
        problem = self.task.problem(self.seed)
        return set_up_for(self.row.method, problem, self.seed) if self.row.method else problem

    @property
    def method(self) -> Method:
        """The method in the form that can search the problem."""
        assert self.row.method
        return fitted_to(self.problem, self.row.method)

    def estimate(self) -> tuple[int, Any]:
        """Return the most queries that the run may spend, and a candidate like those that it will try."""
        if self.row.given:
            return 0, self.problem.start
        return self.method.estimate(self.problem, self.task.settings.caps)

    @property
    def title(self) -> str:
        seed = [] if self.row.given else [f"seed {self.seed}"]
        return " · ".join([self.row.name or self.row.spec, self.task.name, *self.differences, *seed])

    @property
    def sources(self) -> dict[str, Snapshot]:
        """The user's functions as they were before the study ran, by what each is."""
        return self.task.sources | self.row.sources

    @property
    def functions(self) -> dict[str, Any]:
        return self.task.functions | self.row.functions

    def changes(self, stored: Result) -> dict[str, list[str] | None]:
        """Return what has changed in each of `sources` since a run was made, or `None` if that is unknown."""
        return {what: changes_in(stored.sources.get(what), now) for what, now in self.sources.items()}

    def changed_defaults(self, stored: Result) -> list[str]:
        """Return words for each option of the method whose default was another when a run was made."""
        if (method := self.row.method) is None:
            return []
        return [
            f"the default for {key} of {self.row.spec}"
            for key, value in method.model_dump(mode="json").items()
            if key not in method.model_fields_set and stored.options.get(key, value) != value
        ]

    def source_records(self) -> dict[str, Json]:
        """Return what a result stores of `sources`. Call it after the run."""
        return {what: source_record(x, snapshot(self.functions[what])) for what, x in self.sources.items()}

    def named(self, result: Result) -> Result:
        """Return a stored run under the names that this study uses."""
        names = dict(task=self.task.name, method=self.row.spec, name=self.row.name)
        return replace(result, **names, best=self.task.best(result), front=self.task.front(result))  # type: ignore[arg-type]

    def blame(self, error: BaseException | None) -> None:
        """Keep the error that failed the run. Later ones are only its consequences."""
        if self.error is None and error is not None:
            self.error = origin_of(error)

    def ended(self, reason: StopReason, message: str | None, **fields: Any) -> Result:
        method = self.row.method
        result = Result(
            task=self.task.name,
            method=self.row.spec,
            name=self.row.name,
            given=self.row.given.name if self.row.given else None,
            method_id=self.row.id,
            adaptation=method.adaptation if method else None,
            options=method.model_dump(mode="json") if method else {},
            settings=self.task.fingerprint,
            data_hash=self.task.content,
            seed=self.seed,
            caps=self.task.settings.caps,
            stop_reason=reason,
            message=message,
            **self.task.about(method),
            **fields,
        )
        return result_without_secrets(result)


def refusals(cells: Sequence[Cell]) -> dict[Cell, Result]:
    """Return the results of the cells that cannot run. It loads no weights, and the tokenizer only last."""
    checks: list[Callable[[Cell], object]] = [
        lambda cell: cell.problem,
        _check_the_method,
        lambda cell: cell.task.check(cell.problem),
        _check_the_length,
    ]
    refused: dict[Cell, Result] = {}
    for check in checks:
        for cell in cells:
            try:
                if cell not in refused:
                    check(cell)
            except Refused as why:
                refused[cell] = cell.ended(StopReason.REFUSED, str(why))
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                cell.blame(error)
                refused[cell] = cell.ended(StopReason.FAILED, f"{type(error).__name__}: {error}")
    return refused


def _check_the_method(cell: Cell) -> None:
    if cell.row.method:
        cell.method.check(cell.problem, cell.task.settings.caps)
        if isinstance(cell.problem, TextProblem):
            cell.problem.helpers.check(cell.method)


def _check_the_length(cell: Cell) -> None:
    if cell.row.method:
        require_short_start(cell.method, cell.problem, cell.task.settings.caps)
