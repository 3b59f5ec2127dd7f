"""Makes the calls of a plain function."""

import inspect
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from optikit.core.budget import Spend
from optikit.core.disk.secrets import hidden
from optikit.core.disk.storage import Json, digest
from optikit.core.meter import Meter
from optikit.core.runtime.generators import seed_global_generators
from optikit.core.space import Space
from optikit.core.store import Store
from optikit.core.user_code.copies import copy_of
from optikit.core.user_code.tracebacks import ErrorAsText, description_of, traceback_of
from optikit.functions.outputs import failure, output_of
from optikit.spaces.branch import Branch
from optikit.spaces.params import Composite, Params
from optikit.spaces.scalars import Parameter

log = logging.getLogger(__name__)

FREE = Spend()


class Call(NamedTuple):
    point: Json
    """The point as its space stores it."""
    seed: int

    @property
    def key(self) -> str:
        return digest(*self)


class Workers(Protocol):
    """Makes a function's calls somewhere else, several at a time."""

    @property
    def count(self) -> int:
        """The number of calls that they make at once."""

    def start(self) -> None:
        """Begin to get ready, since a search will follow."""

    def outputs(self, calls: dict[str, Call]) -> Iterator[tuple[str, Json]]:
        """Make each call exactly once, and yield its key and its output as it ends."""


@dataclass
class Caller:
    """Calls the function, and gives its output."""

    function: Callable[..., Any]
    space: Space
    sign: int
    noisy: bool

    def __post_init__(self) -> None:
        self._takes_seed = self.noisy and "seed" in inspect.signature(self.function).parameters
        self._copy = _copier(self.space)

    def __call__(self, point: Any, seed: int) -> Json:
        try:
            return self.value(point, seed)
        except Exception as error:
            return failure(description_of(error)) | {"traceback": traceback_of(error)}

    def value(self, point: Any, seed: int) -> Json:
        returned = self.function(self._copy(point), **({"seed": seed} if self._takes_seed else {}))
        return output_of(returned, self.sign)

    def in_worker(self, call: Call) -> Json:
        """Seed the global generators by the call, so that it does not matter which worker makes it."""
        seed_global_generators(int(call.key[:8], 16))
        return self(self.space.from_json(call.point), call.seed)


class FunctionEvaluator:
    """Makes a function's calls, in this process or by workers."""

    identity = None
    """We cannot tell when a function changes, so its outputs are never cached between runs."""
    cached_by_row = False

    def __init__(self, caller: Caller, workers: Workers | None = None, stops_on_error: bool = False) -> None:
        self.caller, self._workers, self._space = caller, workers, caller.space
        self.stops_on_error = stops_on_error
        """Whether a failed call ends the run, which then reports the error itself."""
        self.error: BaseException | None = None
        """The error of the call that ended the run, or else the latest one."""
        self._has_failed = False
        self._expected: dict[str, Call] = {}
        self._running: dict[str, Call] = {}
        self._arriving: Iterator[tuple[str, Json]] = iter(())

    @property
    def worker_count(self) -> int:
        return self._workers.count if self._workers else 1

    def encode(self, candidate: Any) -> Json:
        return self._space.to_json(candidate)

    def candidate_key(self, candidate: Any) -> str:
        return json.dumps(self._space.to_json(candidate))

    def example_key(self, example: int) -> str:
        return str(example)

    def price(self, candidate: Any, examples: Sequence[int]) -> Spend:
        return FREE

    def expect(self, requests: Sequence[tuple[Any, Sequence[int]]]) -> None:
        self._expected = {key: x for request in requests for key, x in self._calls(*request).items()}

    def outputs(self, candidate: Any, examples: Sequence[int]) -> list[Json]:
        # Workers' outputs are saved as they come, so that a kill loses only the calls that are running.
        meter = Meter.current()
        saved = meter.store if meter.purpose == "search" else Store()
        if self._workers is None:
            return [self._output_here(candidate, seed, saved) for seed in examples]
        calls = self._calls(candidate, examples)
        for key in calls:
            if key not in saved and key not in self._running:
                # A method may have left a batch part-way. Its outputs must not be taken for the new calls'.
                for done, output in self._arriving:
                    self._save(saved, done, output)
                batch = self._expected if key in self._expected else calls
                onward = itertools.dropwhile(key.__ne__, batch)
                self._running = {later: batch[later] for later in onward if later not in saved}
                self._arriving = self._workers.outputs(dict(self._running))
            while key not in saved:
                self._save(saved, *next(self._arriving))
        return [saved[key] for key in calls]

    def _save(self, saved: Store, key: str, output: Json) -> None:
        point = self._space.from_json(self._running.pop(key).point)
        if isinstance(output, dict):
            self._note_failure(
                point, output["error"], ErrorAsText(output["traceback"]) if "traceback" in output else None
            )
            output = failure(output["error"])
        saved.save({key: output})

    def _output_here(self, point: Any, seed: int, saved: Store) -> Json:
        # The store may have it from the run's workers, or from a run under another budget.
        key = Call(self.encode(point), seed).key if saved.is_on_disk else None
        if key and key in saved:
            return saved[key]
        try:
            output = self.caller.value(point, seed)
        except Exception as error:
            failed = failure(description_of(error))
            self._note_failure(point, failed["error"], error)
            return failed
        if key:
            saved.save({key: output})
        return output

    def _calls(self, candidate: Any, examples: Sequence[int]) -> dict[str, Call]:
        stored = self.encode(candidate)
        return {call.key: call for call in (Call(stored, seed) for seed in examples)}

    def _note_failure(self, point: Any, cause: str, error: BaseException | None) -> None:
        """A call that timed out or killed its worker has a cause, but no error."""
        is_first, self._has_failed = not self._has_failed, True
        if not self.stops_on_error:
            self.error = error
            if is_first:
                details = cause if error is None else traceback_of(error)
                log.warning(
                    "%s",
                    hidden(f"The function failed at {point!r}. Later failures are not shown.\n{details}"),
                )
        elif is_first:
            self.error = ErrorAsText(cause) if error is None else error
            self.error.add_note(f"The function failed at {point!r}.")


def _copier(space: Space) -> Callable[[Any], Any]:
    """Return what copies a point for the function. A point of the user's own space is always data."""
    if isinstance(space, Branch):
        branches = {name: _copier(part) for name, part in space.parts.items()}
        return lambda point: (point[0], branches[point[0]](point[1]))
    if not isinstance(space, Params):
        return copy_of if isinstance(space, Parameter) else partial(copy_of, whole=True)
    if all(isinstance(part, Parameter) and not isinstance(part, Composite) for part in space.parts.values()):
        return copy_of
    parts = {name: _copier(part) for name, part in space.parts.items()}
    return lambda point: {name: parts.get(name, copy_of)(value) for name, value in point.items()}
