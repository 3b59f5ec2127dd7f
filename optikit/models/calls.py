"""Runs a user's function on many rows at once, and carries the model calls that it makes.

A served model is asked at once, from the row's own thread. Calls to a local model wait until every row has
made one or has ended, and then share a batch. So a batch does not depend on which thread was quicker.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from typing import NamedTuple, NoReturn

from optikit.core.disk.storage import Json, digest
from optikit.core.meter import Meter
from optikit.core.runtime.tally import tallied
from optikit.models.base import Model
from optikit.models.concurrent import POLL_SECONDS, Cancelled, for_each, pause
from optikit.models.messages import Chat, Message, Request, Response

# If no row moves for this long, some may be waiting for a lock that a caller holds. The batch then goes.
STALL_SECONDS = 5.0


class Halt(BaseException):
    """Ends a row from inside the user's function. Not an `Exception`, which that function might swallow."""


class _Waiting(NamedTuple):
    model: Model
    request: Request
    chat: Chat
    response: Future[Response]


class Caller:
    """One row's way to the models. An error in a call is never the row's own, and so ends all the work."""

    def __init__(self, batches: "_Batches", row: int) -> None:
        self._batches, self._row = batches, row
        self.repeat = 0
        """Which run of the same row this is."""
        self._asked: list[Json] = []
        self._alone, self._counting = threading.Lock(), threading.Lock()
        # A thread that the user's function starts would otherwise know of no meter.
        self._context, self.meter = copy_context(), Meter.current()
        self.failure: BaseException | None = None
        self.tokens = 0
        """All that the row's calls have read and written, cached or not."""

    def ask(self, model: Model, messages: Sequence[Message], request: Request, attempt: int = 0) -> Response:
        return self._context.copy().run(self._ask, model, messages, request, attempt)

    def _ask(self, model: Model, messages: Sequence[Message], request: Request, attempt: int) -> Response:
        # A random model must answer anew when a row asks again, or is repeated.
        with self._counting:
            draw = self.repeat, attempt or self._asked.count(messages)
            self._asked.append(messages)
        chat = Chat(messages, draw if any(draw) and not model.checkpoint else None)
        if request.temperature:
            request = request._replace(seed=int(digest(self.meter.store.seed, messages, draw)[:8], 16))
        try:
            pause()
            if self.failure:
                raise self.failure
            if model.batches:
                with self._alone:
                    response = self._batches.wait_for(self._row, model, chat, request)
            else:
                [response] = model.respond([chat], request)
        except BaseException as error:
            self.fail(error)
        with self._counting:
            self.tokens += response.tokens or 0
        return response

    def fail(self, error: BaseException) -> NoReturn:
        self.failure = self.failure or error
        raise Halt from None


def for_each_row(work: Callable[[int, Caller], None], count: int, at_once: int) -> None:
    """Call `work` with each row's number and caller. The first error is raised, and stops the rest."""
    batches = _Batches(count, at_once)

    def run(row: int) -> None:
        caller = Caller(batches, row)
        try:
            try:
                work(row, caller)
            finally:
                if caller.failure:  # Whatever the user's function made of it.
                    raise caller.failure from caller.failure.__cause__
        except BaseException as error:
            batches.close(error)
            raise
        batches.row_ended()

    try:
        with tallied(run, count) as counted:
            for_each(counted, range(count), lambda: at_once, meanwhile=batches.serve)
    finally:
        batches.close(Cancelled())


class _Batches:
    def __init__(self, rows: int, at_once: int) -> None:
        self._unfinished, self._at_once = rows, at_once
        self._waiting: dict[int, _Waiting] = {}
        self._changed = threading.Condition()
        self._moved_at, self._patience = time.monotonic(), STALL_SECONDS
        self._closed_by: BaseException | None = None

    def wait_for(self, row: int, model: Model, chat: Chat, request: Request) -> Response:
        if saved := model.saved_response(chat, request):
            return saved
        with self._changed:
            if self._closed_by:
                raise self._closed_by
            self._waiting[row] = call = _Waiting(model, request, chat, Future())
            self._moved()
        return call.response.result()

    def row_ended(self) -> None:
        with self._changed:
            self._unfinished -= 1
            self._moved()

    def close(self, cause: BaseException) -> None:
        with self._changed:
            self._closed_by = self._closed_by or cause
            while self._waiting:
                self._waiting.popitem()[1].response.set_exception(self._closed_by)

    def serve(self) -> None:
        """Answer the waiting calls if their batch is due. The main thread does this, so Ctrl-C ends it."""
        with self._changed:
            if not self._changed.wait_for(self._is_full, POLL_SECONDS if self._unfinished else 0):
                if not self._waiting or time.monotonic() - self._moved_at < self._patience:
                    return
                self._patience = 0.0
            calls = [call for _, call in sorted(self._waiting.items())]
        try:
            responses = _answered(calls)
        except BaseException as error:
            self.close(error)
            raise
        with self._changed:
            for row in [row for row, call in self._waiting.items() if call.response in responses]:
                future = self._waiting.pop(row).response
                future.set_result(responses[future])
            self._moved_at = time.monotonic()

    def _is_full(self) -> bool:
        return len(self._waiting) >= min(self._unfinished, self._at_once)

    def _moved(self) -> None:
        self._moved_at = time.monotonic()
        if self._is_full():
            self._changed.notify()


def _answered(calls: list[_Waiting]) -> dict[Future[Response], Response]:
    """Each reply is saved, so that a step whose prompt has not changed is not computed again."""
    groups: dict[tuple[Model, Request], list[_Waiting]] = {}
    for call in calls:
        groups.setdefault((call.model, call.request), []).append(call)
    found: dict[Future[Response], Response] = {}
    for (model, request), group in groups.items():
        room = model.room(request.labels, request.max_tokens)
        for call, tokens in zip(group, model.tokens_read([x.chat for x in group], request), strict=True):
            if tokens > room:
                why = f"it has {tokens:,} tokens, and there is room for {room:,}"
                found[call.response] = Response(refused=why)
        fitting = {call.response: call.chat for call in group if call.response not in found}
        found.update(zip(fitting, model.respond(list(fitting.values()), request, save=True), strict=True))
    return found
