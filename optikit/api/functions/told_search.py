"""The search behind an `AskTell`.

A search depends on nothing but its seed and the values. So only the trials are stored, and each process runs
its own copy of the search from the start, which pauses at the first value that has not been told.

As in a journal, a point that differs from a trial's only by rounding is that trial. A copy that asks for
other points than were handed out records a restart, after which every copy goes on from the best point.
Values that nobody asked for are learned by such a restart too, once no trial is pending.
"""

import json
import logging
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from optikit.api.optimize import optimize_seeds
from optikit.core.budget import Stop, StopReason
from optikit.core.disk.storage import Json
from optikit.core.journal import Record
from optikit.core.method import Method
from optikit.core.registry import MethodSource
from optikit.core.run import RESTARTED, Run
from optikit.core.runtime.coroutine import Coroutine, Pause
from optikit.core.space import Space
from optikit.functions.calls import Call
from optikit.functions.problem import is_same_point
from optikit.functions.task import DelegatedTask, FunctionTask
from optikit.results.result import Result
from optikit.results.trials import TrialLog

log = logging.getLogger(__name__)


class ToldSearch:
    """One process's copy of the search. Make it while the trials are locked."""

    def __init__(self, space: Space, method: MethodSource, trials: TrialLog) -> None:
        self._settings, self._trials, self._restarts = trials.settings, trials, list(trials.restarts)
        starts = [space.from_json(point) for point in self._settings["start"]]
        # A space of the user's own would take a list of one start for a point.
        start = starts[0] if len(starts) == 1 and starts[0] is not None else starts or None
        self._task = task_of(space, self._settings, start)
        self._run = partial(
            _result_of, method=method, seeds=[self._settings["seed"]], budget=self._settings["budget"]
        )
        last_inherited = max(self._restarts, default=-1)
        self._matcher = _Matcher(space, trials, last_inherited)
        self._calls: list[Call] = []
        self.result: Result | None = None
        # The thread must not keep this object alive.
        task, run, matcher, paid = self._task, self._run, self._matcher, trials.as_journal(last_inherited)
        self._known = known = self._known_outputs()[: trials.learned]
        self._coroutine = Coroutine(
            lambda pause: run(task.delegated(_Teller(trials, matcher, pause), paid, known))
        )
        weakref.finalize(self, self._coroutine.close)

    @property
    def is_usable(self) -> bool:
        """It is not once Ctrl-C or an error has ended it, or the budget was raised, or after a restart."""
        is_broken = self._coroutine.ended and self.result is None
        is_current = (self._settings, self._restarts) == (self._trials.settings, self._trials.restarts)
        return is_current and not is_broken

    def advance(self) -> None:
        """Go as far as the told values allow."""
        while not self._coroutine.ended and all(call.key in self._trials.outputs for call in self._wanted()):
            reply = self._coroutine.resume()
            self._calls, self.result = ([], reply) if self._coroutine.ended else (reply, None)
            if self.result and not self.result.finished:
                log.warning("The search has failed. %s", self.result.message)

    def new_calls(self) -> list[Call]:
        """Return the calls to hand out next. Call it while the trials are locked.

        If the search has left the trials' track it has none. It restarts once all of them have been told.
        """
        new = [call for call in self._wanted() if call.key not in self._trials.handed_out]
        if not self.is_usable:
            return []
        if new and self._matcher.unclaimed:
            if not self._trials.pending:
                log.warning("%s", RESTARTED)
                self._trials.restart()
            return []
        return new

    def saved(self) -> Result:
        """Return the result of the ended search, after storing it as `minimize` does, for the reports."""
        assert self.result is not None
        if self._trials.folder and not self.result.folder:
            with self._trials.locked(), _failures_unlogged():
                task = self._without_pauses(self._known, self._trials.as_journal(self._trials.last_id))
                stored = self._run(task, out=self._trials.folder)
                if stored.figures.get("known") != self.result.figures.get("known") or (
                    self._known and stored.score != self.result.score
                ):  # Values were told after it was stored.
                    stored = self._run(task, out=self._trials.folder, fresh=True)
                self.result = stored
        return self.result

    def so_far(self, told: list[Call]) -> Result:
        """Return the result of these calls, whether or not the method has seen them yet."""
        with _failures_unlogged():
            task = self._without_pauses(self._known_outputs())
            settings, found = self._settings, self._run(task, method=_Told(calls=told))
        names = {name: settings[name] for name in ("method", "method_id")}
        message = f"{len(told):,} of {settings['budget']:,} trials have been told."
        all_failed = all(isinstance(self._trials.outputs[call.key], dict) for call in told)
        if found.feasible is False:
            message += " None meets the constraints."
        elif found.score is None and all_failed:
            message += " All of them failed."
        elif found.score is None and settings["noisy"]:
            message += f" No point has a value yet, since each needs {settings['repeats']} trials."
            found = replace(found, stop_reason=StopReason.DONE)
        return replace(found, **names, options={}, message=message)

    def _wanted(self) -> list[Call]:
        return [self._matcher.trial_for(call) for call in self._calls]

    def _known_outputs(self) -> list[tuple[Any, Json]]:
        return [(self._task.space.from_json(point), output) for point, output in self._trials.known]

    def _without_pauses(
        self, known: Sequence[tuple[Any, Json]], paid: Sequence[Record] = ()
    ) -> DelegatedTask:
        matcher = _Matcher(self._task.space, self._trials)
        return self._task.delegated(_Teller(self._trials, matcher, None), paid, known)


class _Matcher:
    """Finds the trial that each of a search's calls stands for, among those after the id `last_inherited`."""

    def __init__(self, space: Space, trials: TrialLog, last_inherited: int = -1) -> None:
        self._space, self._trials, self._last_seen = space, trials, last_inherited
        self.unclaimed: dict[str, Call] = {}
        """The trials that this copy of the search has not asked for, by their keys."""
        self._recorded_as: dict[str, Json] = {}

    def trial_for(self, call: Call) -> Call:
        """Return the call as it was handed out, or as it is to be."""
        self._catch_up()
        own = json.dumps(call.point)
        if own not in self._recorded_as and call.key not in self._trials.handed_out:
            for trial in self.unclaimed.values():
                if trial.seed == call.seed and is_same_point(self._space, call.point, trial.point):
                    self._recorded_as[own] = trial.point
                    break
        trial = Call(self._recorded_as.get(own, call.point), call.seed)
        self.unclaimed.pop(trial.key, None)
        return trial

    def _catch_up(self) -> None:
        for number in range(self._last_seen + 1, self._trials.last_id + 1):
            if trial := self._trials.asked.get(number):
                self.unclaimed[trial.key] = trial
            self._last_seen = number


@dataclass(frozen=True)
class _Teller:
    """Stands in for workers, and answers with the told values."""

    trials: TrialLog
    matcher: _Matcher
    pause: Pause | None

    @property
    def count(self) -> int:
        return self.trials.settings["workers"]

    def start(self) -> None:
        pass

    def outputs(self, calls: dict[str, Call]) -> Iterator[tuple[str, Json]]:
        if not all(self.matcher.trial_for(call).key in self.trials.outputs for call in calls.values()):
            if self.pause is None:
                raise Stop(StopReason.EXHAUSTED, "No more values have been told.")
            self.pause(list(calls.values()))
        return ((key, self.trials.outputs[self.matcher.trial_for(call).key]) for key, call in calls.items())


class _Told(Method):
    """Goes through the told calls, so that an unfinished search has a result."""

    takes_several_objectives = True

    calls: Annotated[Any, Field(exclude=True)]

    def search(self, run: Run) -> StopReason:
        for point, seed in self.calls:
            run.score(run.space.from_json(point), [seed])
        return StopReason.DONE


@contextmanager
def _failures_unlogged() -> Iterator[None]:
    """The search logs a failed trial once. Going through the trials again must not repeat that."""
    logger, thread = logging.getLogger(Call.__module__), threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(is_from_elsewhere)


def _result_of(task: FunctionTask, **options: Any) -> Result:
    """Return a failed result too. That all trials so far have failed is no error, since more can be told."""
    return optimize_seeds(task, **options)[0]


def _outside(point: Any) -> float:
    raise AssertionError("The calls of an AskTell are made elsewhere.")


def task_of(space: Space, settings: dict[str, Json], start: Any) -> FunctionTask:
    own = {name: settings[name] for name in ("direction", "noisy", "repeats")}
    return FunctionTask("function", _outside, space, start=start, test_repeats=0, on_error="continue", **own)
