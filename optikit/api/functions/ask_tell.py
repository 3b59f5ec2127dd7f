"""`AskTell`: a search whose calls are made by someone else."""

import json
import logging
import operator
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from optikit.api.functions.known import known_pairs
from optikit.api.functions.told_search import ToldSearch, task_of
from optikit.core.budget import DEFAULT_CALLS
from optikit.core.disk.storage import Json, digest
from optikit.core.errors import InputError
from optikit.core.measurement import Measurement
from optikit.core.options import WHOLE, Options
from optikit.core.registry import MethodSource, is_installed_as, resolve
from optikit.core.space import Space
from optikit.core.user_code.fingerprint import Fingerprint
from optikit.functions.calls import Call
from optikit.functions.known import Pair, known_outputs, mismatch_with_known, plainest
from optikit.functions.outputs import require_same_objectives, told_output
from optikit.functions.task import DEFAULT_METHOD, Direction
from optikit.results.folder import STUDY, UNCHECKED_OPTIONS
from optikit.results.result import Result
from optikit.results.trials import TrialLog
from optikit.study.plan import plan

log = logging.getLogger(__name__)

NOT_GIVEN: Any = object()


@dataclass(frozen=True)
class Trial:
    """A call of your function that the search is waiting for."""

    id: int
    """The number by which `tell` knows the trial, in any process."""
    point: Any
    """The point to call your function with."""
    seed: int | None
    """A seed for the call's noise, if the function is noisy."""
    search: str | None = field(default=None, compare=False, repr=False)
    """The id of the search that asked for it. Two searches may well ask for the same points."""


class _Settings(Options):
    none_is_false = False

    budget: Annotated[int, Field(ge=1), WHOLE] = DEFAULT_CALLS
    workers: Annotated[int, Field(ge=1, le=1024)] = 1
    seed: int = 0
    direction: Direction = "minimize"
    noisy: bool = False
    repeats: int = 5


class AskTell:
    """A search for a lab or an outside scheduler: ask for points, and tell their values later, in any order.

    With `out`, the search is kept in a folder, and any process can continue it. A process that opens the
    folder later needs to give only the space and `out`.

    Args:
        space: The points that may be asked for.
        method: A method's name with any options, its class or an instance. The default is auto.
        out: The folder that keeps the trials. Without it they stay in memory.
        budget: The most trials. The default is 100, and a later process may raise it.
        workers: The number of trials that the method prepares at once. The default is 1.
        seed: The random seed. The default is 0.
        direction: "minimize", which is the default, or "maximize".
        start: A point, or a list of them, to try before any other.
        known: Earlier values, as `minimize` takes them. They are kept with the trials, and cost none.
        noisy: Whether trials at one point give different values.
        repeats: The number of trials that score one point of a noisy function. The default is 5.

    Example:
        search = optikit.AskTell(optikit.Float(-5, 5), budget=20, workers=4)
        while not search.done:
            for trial in search.ask():
                search.tell(trial.id, (trial.point - 1) ** 2)
        print(search.result().best)
    """

    def __init__(
        self,
        space: Space,
        method: MethodSource | None = None,
        *,
        out: str | PathLike[str] | None = None,
        budget: int | None = None,
        workers: int | None = None,
        seed: int | None = None,
        direction: Direction | None = None,
        start: Any = None,
        known: Any = None,
        noisy: bool | None = None,
        repeats: int | None = None,
    ) -> None:
        given: dict[str, Any] = dict(
            budget=budget, workers=workers, seed=seed, direction=direction, noisy=noisy, repeats=repeats
        )
        self._space, self._method, self._log = space, method, TrialLog(None if out is None else Path(out))
        self._search: ToldSearch | None = None
        self._searching, self._has_warned = threading.Lock(), False
        pairs = None
        if not self._log.exists:  # So that a mistake leaves no folder behind.
            settings = self._settled(_Settings(**given), start)
            self._stored_known(pairs := known_pairs(known, space, settings["direction"]), settings)
        with self._log.locked():
            settings = self._settled(_Settings(**given), start)
            pairs = known_pairs(known, space, settings["direction"]) if pairs is None else pairs
            stored_known = self._stored_known(pairs, settings)
            if settings != self._log.settings:
                self._log.settle(settings)
            self._log.add_known(self._log.new_among(stored_known))

    def ask(self, count: int | None = None) -> list[Trial]:
        """Return new trials: all that the method has ready, or at most `count`. It never waits.

        The list is empty if the search is `done`, or if it first needs the values of `pending` trials.
        Each trial has an `id`, a `point` and, if the function is noisy, a `seed` for its noise.
        """
        if count is not None and not (isinstance(count, int) and count >= 1):
            raise InputError(f"count cannot be {count!r:.40}. Give a whole number from 1 up.")
        with self._advanced() as (_, ready):
            room = max(self._log.settings["budget"] - len(self._log.asked), 0)
            new = ready[:room][:count]
            trials = [self._trial(self._log.ask(call)) for call in new]
        workers = self._log.settings["workers"]
        if count and count > max(len(new), workers) and not self._has_warned:
            log.warning(
                "This search prepares %d at once. For more trials, begin a new one with workers=%d.",
                workers,
                count,
            )
            self._has_warned = True
        return trials

    def tell(self, trial: Any = NOT_GIVEN, value: Any = NOT_GIVEN, *, point: Any = NOT_GIVEN) -> None:
        """Record the value of a trial, of the trial with this id, or of any `point` of the space.

        The value is whatever a function may return to `minimize`. `None` or NaN says that the call failed.
        A point that was not asked for costs nothing, and the search learns it once no trial is pending.

        Example:
            search = optikit.AskTell(optikit.Float(-5, 5))
            search.tell(point=2.0, value=1.0)
        """
        if isinstance(trial, Mapping) and point is NOT_GIVEN:
            trial, point = NOT_GIVEN, trial
        if value is NOT_GIVEN or (trial is NOT_GIVEN) == (point is NOT_GIVEN):
            raise InputError("Call tell(trial, value), or tell(point=..., value=...) for any other point.")
        with self._log.locked():
            output = told_output(value, _sign(self._log.settings))
            if trial is NOT_GIVEN:
                [(stored, _)] = self._stored_known([(point, value)], self._log.settings)
                trial = next((n for n in self._log.pending if self._log.asked[n].point == stored), None)
                if trial is None:
                    self._log.add_known([(stored, output)])
                    return
            number = self._id_of(trial)
            self._require_usable([output], [], self._log.settings)
            if (key := self._log.asked[number].key) not in self._log.outputs:
                self._log.tell(number, output)
            elif (told := self._log.outputs[key]) != output:
                was = "as failed" if isinstance(told, dict) else told
                raise InputError(
                    f"Trial {number} was already told, {was}, and that cannot be changed. Check the id."
                )

    @property
    def pending(self) -> list[Trial]:
        """The trials that were asked for, by any process, and have no value yet."""
        with self._log.locked():
            return list(map(self._trial, self._log.pending))

    @property
    def done(self) -> bool:
        """Whether the search has ended, and every trial has its value."""
        if self.pending:
            return False
        if len(self._log.asked) >= self._log.settings["budget"]:
            return True
        with self._advanced() as (search, _):
            return search.result is not None

    def result(self) -> Result:
        """Return the best point so far, as `minimize` would. Once `done`, it is also saved in `out`.

        In a noisy search its `best` is `None` until some point has all of its repeats.
        """
        with self._advanced() as (search, _):
            told = [call for call in self._log.asked.values() if call.key in self._log.outputs]
            has_ended = search.result is not None and len(told) == len(self._log.asked)
        if has_ended:
            return search.saved()
        if not (told or self._log.known):
            raise InputError("No value has been told yet. Call ask and then tell.")
        return search.so_far(told)

    def _settled(self, given: _Settings, start: Any) -> dict[str, Json]:
        """Return the search's settings, which are the folder's wherever none was given."""
        held, folder, space = self._log.settings, self._log.folder, self._space
        if not held and folder and (folder / STUDY).exists():
            raise InputError(f"{folder} holds runs that AskTell did not make. Choose another out.")
        stored = {name: value for name, value in held.items() if name in _Settings.model_fields}
        options = _Settings(**stored | given.given())
        task = task_of(space, dict(options), start)
        if held and digest(space.describe()) != held["space"]:
            raise InputError(
                f"{folder} holds trials on another space. Give that space, or choose another out."
            )
        checks_method = self._method is not None or not held
        method = (self._method or DEFAULT_METHOD) if checks_method else "random"
        study = plan(
            task, {"methods": [method], "seeds": [options.seed], "budget": options.budget}, alone=True
        )
        study.check(study.cells)
        [cell] = study.cells
        settings = (held or {"id": uuid.uuid4().hex}) | dict(options) | {"space": digest(space.describe())}
        settings["space_options"] = _options_hash(cell.task.options, held.get("space_options"), folder)
        if start is not None or not held:
            settings["start"] = json.loads(json.dumps([space.to_json(point) for point in task.starts]))
        if checks_method:
            settings |= {"method": held.get("method", cell.row.spec), "method_id": cell.row.id}
        for name in held:
            if settings[name] != held[name] and not (name == "budget" and settings[name] > held[name]):
                what = {"method_id": f"the method {held['method']}", "space_options": "other options"}
                raise InputError(
                    f"{folder} holds trials with {what.get(name, f'{name}={held[name]!r}')}. "
                    "Give the same, or choose another out."
                )
        return settings

    def _stored_known(self, pairs: list[Pair], settings: dict[str, Json]) -> list[tuple[Json, Json]]:
        outputs = known_outputs(pairs, self._space, _sign(settings))
        self._require_usable([], [output for _, output in outputs], settings)
        return json.loads(json.dumps([(self._space.to_json(point), output) for point, output in outputs]))

    def _require_usable(self, told: list[Json], known: list[Json], settings: dict[str, Json]) -> None:
        """Refuse new values that the search could not go on with, since none can be taken back."""
        known = [*known, *(output for _, output in self._log.known)]
        told = [*told, *(self._log.outputs.values() if known else ())]
        first = next(filter(Measurement.from_json, self._log.outputs.values()), None)
        require_same_objectives([*told, *known, first])
        calls, fewest = list(filter(None, map(Measurement.from_json, [*told, *known]))), plainest(known)
        if mismatch := next(filter(None, (mismatch_with_known(call, fewest) for call in calls)), None):
            raise InputError(mismatch)
        if calls and calls[0].values[1:] and not resolve(self._source(settings))[1].takes_several_objectives:
            raise InputError(f"{settings['method']} takes one objective. Begin a new search with auto.")

    def _source(self, settings: dict[str, Json]) -> MethodSource:
        if self._method is None and not is_installed_as(settings["method"], settings["method_id"]):
            raise InputError(f"The search uses {settings['method']}. Give that method to AskTell.")
        return self._method or settings["method"]

    @contextmanager
    def _advanced(self) -> Iterator[tuple[ToldSearch, list[Call]]]:
        """Take this process's copy of the search as far as the told values allow, and lock the trials.

        Yield it with the calls that are ready to be handed out.
        """
        with self._searching:
            while True:
                with self._log.locked():
                    self._log.learn()
                    if self._search is None or not self._search.is_usable:
                        self._search = ToldSearch(self._space, self._source(self._log.settings), self._log)
                self._search.advance()
                with self._log.locked():
                    ready = self._search.new_calls()
                    if self._search.is_usable:
                        yield self._search, ready
                        return

    def _trial(self, number: int) -> Trial:
        (point, seed), settings = self._log.asked[number], self._log.settings
        return Trial(
            number, self._space.from_json(point), seed if settings["noisy"] else None, settings.get("id")
        )

    def _id_of(self, trial: Any) -> int:
        number = trial.id if isinstance(trial, Trial) else trial
        if not (hasattr(number, "__index__") and operator.index(number) in self._log.asked):
            raise InputError(
                f"There is no trial {number!r:.40}. Give a trial from ask, or its id as a whole number. For "
                "a point that was not asked for, call tell(point=..., value=...)."
            )
        if isinstance(trial, Trial):
            self._require_own(trial)
        return operator.index(number)

    def _require_own(self, trial: Trial) -> None:
        """Or its value would be credited to a point, or a function, at which it was not measured."""
        own, space = self._trial(trial.id), self._space
        if trial.search not in (None, own.search):
            raise InputError(f"Trial {trial.id} is from another search. Tell the one that asked for it.")
        told = asked = space.to_json(own.point)
        with suppress(InputError):  # The user's function may have taken its point apart.
            told = space.to_json(space.validate(trial.point))
        if told != asked:
            raise InputError(
                f"Trial {trial.id} asked for the point {own.point!r:.200}, and not {trial.point!r:.200}. "
                "If the value is for the point that was asked for, tell it by the trial's id."
            )


def _sign(settings: dict[str, Json]) -> int:
    return 1 if settings["direction"] == "maximize" else -1


def _options_hash(now: Fingerprint | None, held: str | None, folder: Path | None) -> str | None:
    """Return the hash of the space's options, which is the folder's unless they are known to have changed."""
    if now is None:
        return None
    if held is None or now.differs_from(Fingerprint(held, complete=True)):
        return now.hash
    if now != Fingerprint(held, complete=True):
        log.warning(UNCHECKED_OPTIONS, folder)
    return held
