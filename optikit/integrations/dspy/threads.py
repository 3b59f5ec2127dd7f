"""Carries a row's context into the threads that its module starts.

A new thread has none of its parent's context. DSPy would use its configured model and adapter there, and the
calls would go round the meter. Python has no hook for this, so while any row runs, two methods are wrapped.
A thread that was running before the row, and takes its work from the user's own queue, belongs to no row.
The module's predictors raise an error there, and other calls are not seen.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any

_in_row = ContextVar("in_row", default=False)


def _carrying_start(start: Callable[..., None]) -> Callable[..., None]:
    def carrying(thread: Any) -> None:
        if _in_row.get():
            thread.run = partial(copy_context().run, thread.run)
        start(thread)

    return carrying


def _carrying_submit(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    def carrying(pool: ThreadPoolExecutor, work: Any, /, *values: Any, **keywords: Any) -> Future[Any]:
        if not _in_row.get():
            return submit(pool, work, *values, **keywords)
        # The pool may start a thread here. That serves other rows later, so only the work gets the context.
        return Context().run(submit, pool, copy_context().run, work, *values, **keywords)

    return carrying


WRAPPERS: dict[tuple[type, str], Callable[[Any], Any]] = {
    (threading.Thread, "start"): _carrying_start,
    (ThreadPoolExecutor, "submit"): _carrying_submit,
}


class _Carrier:
    def __init__(self) -> None:
        self._rows, self._lock = 0, threading.Lock()
        self._originals: dict[tuple[type, str], Any] = {}

    @contextmanager
    def carrying(self) -> Iterator[None]:
        """Threads that are started from anywhere else are left as they are."""
        with self._lock:
            if not self._rows:
                for (owner, name), wrapper in WRAPPERS.items():
                    self._originals[owner, name] = original = getattr(owner, name)
                    setattr(owner, name, wrapper(original))
            self._rows += 1
        token = _in_row.set(True)
        try:
            yield
        finally:
            _in_row.reset(token)
            with self._lock:
                self._rows -= 1
                if not self._rows:
                    for (owner, name), original in self._originals.items():
                        setattr(owner, name, original)


context_in_threads = _Carrier().carrying
