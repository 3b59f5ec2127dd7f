"""Makes a function's calls on a Dask cluster.

Dask cannot stop a thread, and it runs a dead worker's task again. So each call is pinned to one worker, which
makes it in a child process.
"""

import multiprocessing
import threading
import time
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import cloudpickle

from optikit.core.errors import Outage
from optikit.core.function import Call, Caller, failure
from optikit.core.storage import Json
from optikit.execution.calls import DIED, CallProcess, Pool, Slot, wait_for_any
from optikit.execution.cluster import WAIT_SECONDS, Roster, connect, is_cancelled

# A worker closes a process that has had no call for this long, since the main process may have been killed.
IDLE_SECONDS = 120
POLL_SECONDS = 0.005

_idle: dict[str, tuple[CallProcess, threading.Timer]] = {}


class ClusterPool(Pool):
    """A `count` of 0 stands for the number of threads that the cluster has at the start."""

    def __init__(self, caller: Caller, count: int, timeout: float | None, address: str) -> None:
        super().__init__(caller, count, timeout)
        self.address, self.name = address, f"optikit-{uuid.uuid4().hex}"
        self.client: Any = None

    def start(self) -> None:
        self.client = connect(self.address)
        self._roster = Roster(self.client, self.address, self._slots_of)
        while not self.count:
            self.count = len(self.slots())
            self.wait(())

    def slots(self) -> Sequence[Slot]:
        return [slot for slots in self.slots_by_worker().values() for slot in slots]

    def slots_by_worker(self) -> dict[str, list[Slot]]:
        try:
            return self._roster.current()
        except OSError as error:
            raise Outage(f"The cluster does not answer. {error}") from error

    def wait(self, busy: Iterable[Slot]) -> None:
        time.sleep(POLL_SECONDS)

    def close(self) -> None:
        if self.client is not None:
            with suppress(Exception):  # If the cluster has gone, its processes have gone with it.
                self.client.run(_close_idle, self.name, on_error="ignore")
            self.client.close()

    def _slots_of(self, worker: str, threads: int) -> list[Slot]:
        return [_RemoteSlot(self, worker, f"{self.name}-{n}-") for n in range(threads)]


class _RemoteSlot:
    def __init__(self, pool: ClusterPool, worker: str, name: str) -> None:
        self._pool, self._worker, self._name = pool, worker, name

    def start(self, call: Call, payload: bytes | None = None) -> None:
        """The function can be large, so it is sent only when the worker asks for it."""
        pool, self._call = self._pool, call
        # As bytes, since Dask would search a point for tasks and keys of its own.
        arguments = self._name, cloudpickle.dumps(call), payload, pool.timeout
        key = f"optikit-{uuid.uuid4().hex}"
        self._future = pool.client.submit(_call_on_worker, *arguments, key=key, workers=[self._worker])

    def poll(self) -> list[Json]:
        import distributed

        done = self._future.done()
        if not done and self in self._pool.slots_by_worker().get(self._worker, ()):
            return []
        try:
            outputs = self._future.result(timeout=WAIT_SECONDS) if done else [failure(DIED)]
        except (TimeoutError, distributed.KilledWorker):
            outputs = [failure(DIED)]
        except CancelledError as error:
            raise Outage(f"The cluster has dropped a call ({error}).") from error
        finally:
            self._future.cancel()
        if not outputs:
            self.start(self._call, self._pool.payload)
        return outputs


def _call_on_worker(name: str, call: bytes, payload: bytes | None, timeout: float | None) -> list[Json]:
    """Return a list of the output, or an empty one if the function has to be sent first."""
    import distributed

    # A nanny makes its worker a daemon, which may have no children. Ours exit when their parent does.
    multiprocessing.current_process().daemon = False
    worker = distributed.get_worker()
    key = worker.get_current_task()
    if kept := _idle.pop(name, None):
        process, timer = kept
        timer.cancel()
    elif payload is None:
        return []
    else:
        process = CallProcess(payload, timeout, {})
    try:
        process.start(cloudpickle.loads(call))
        while not (outputs := process.poll()):
            if is_cancelled(worker, key):
                raise CancelledError
            wait_for_any([process])
    except BaseException:
        process.close()
        raise
    timer = threading.Timer(IDLE_SECONDS, _close_idle, [name])
    timer.daemon, _idle[name] = True, (process, timer)
    timer.start()
    return outputs


def _close_idle(prefix: str) -> None:
    for name in [name for name in list(_idle) if name.startswith(prefix)]:
        if kept := _idle.pop(name, None):
            kept[1].cancel()
            kept[0].close()
