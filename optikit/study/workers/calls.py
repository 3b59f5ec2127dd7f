"""Makes a function's calls in a pool. A call that times out or kills its worker is one failed call."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import cloudpickle

from optikit.core.disk.storage import Json
from optikit.core.errors import InputError, Outage
from optikit.functions.calls import Call, Caller
from optikit.functions.outputs import failure
from optikit.study.workers.pool import Pool
from optikit.study.workers.processes import DIED_WHILE_LOADING, Kind, Tell, Work, cannot_load


class CallWorkers:
    """Workers for a function. `close` them afterwards.

    On a cluster, a `count` of 0 stands for the number of threads that it has at the start.
    """

    def __init__(self, caller: Caller, count: int, timeout: float | None, address: str | None) -> None:
        self.count, self._address = count, address
        self._pool: Pool | None = None
        try:
            self._work = Work(cloudpickle.dumps(partial(_make_call, caller)), timeout)
        except Exception as error:
            raise InputError(
                f"The function or its space cannot be sent to a worker ({error}). Make that object inside "
                "the function, or drop workers, cluster and timeout."
            ) from error

    def start(self) -> None:
        self._pool = Pool(self._work, self.count, self._address, per_thread=True)
        if not self.count:
            with self._reporting_outages():
                self.count = self._pool.count = self._pool.size()

    def outputs(self, calls: dict[str, Call]) -> Iterator[tuple[str, Json]]:
        assert self._pool is not None
        with self._reporting_outages():
            for key, kind, content in self._pool.run(deque(calls), lambda key: cloudpickle.dumps(calls[key])):
                if kind is Kind.ERROR:
                    raise content
                if kind is Kind.LOST and content == DIED_WHILE_LOADING:
                    raise cannot_load(content)
                yield key, failure(content) if kind is Kind.LOST else content

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    @contextmanager
    def _reporting_outages(self) -> Iterator[None]:
        """An outage fails the run so that it can resume, and counts no call as failed."""
        try:
            yield
        except OSError as error:
            if self._address is None:
                raise
            raise Outage(f"The cluster does not answer. {error}") from error


def _make_call(caller: Caller, call: Call, tell: Tell) -> Json:
    try:
        return caller.in_worker(call)
    except (Exception, SystemExit) as error:  # The function has exited, or its space has raised.
        return failure(f"{type(error).__name__}: {error}")
