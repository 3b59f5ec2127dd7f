"""Makes a function's calls in local processes. A call that hangs or crashes costs its process, and no more.

A process imports this module when it starts, so it imports little.
"""

import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing import connection
from typing import Any, Protocol

import cloudpickle

from optikit.core.errors import InputError
from optikit.core.function import Call, Caller, failure
from optikit.core.storage import Json
from optikit.execution.child import Child, Lost, sharing_cores

# Time limits and deaths are checked this often. A reply is seen at once.
CHECK_SECONDS = 0.05
DIED = "the death of its worker. It crashed, or memory ran out"


class Slot(Protocol):
    """A place that makes one call at a time."""

    def start(self, call: Call) -> None: ...

    def poll(self) -> list[Json]:
        """Return a list of the call's output if it has ended, and otherwise an empty one."""


class Pool(ABC):
    """Workers for a function. `close` it afterwards."""

    def __init__(self, caller: Caller, count: int, timeout: float | None) -> None:
        self.count, self.timeout = count, timeout
        try:
            self.payload = cloudpickle.dumps(caller)
        except Exception as error:
            raise InputError(
                f"The function or its space cannot be sent to a worker ({error}). Make that object inside "
                "the function, or drop workers, cluster and timeout."
            ) from error

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def slots(self) -> Sequence[Slot]: ...

    @abstractmethod
    def wait(self, busy: Iterable[Any]) -> None:
        """Wait a short while for any of these slots to have news."""

    @abstractmethod
    def close(self) -> None: ...

    def outputs(self, calls: dict[str, Call]) -> Iterator[tuple[str, Json]]:
        waiting, busy = deque(calls), dict[Slot, str]()
        while waiting or busy:
            for slot in self.slots():
                if waiting and slot not in busy and len(busy) < self.count:
                    busy[slot] = waiting.popleft()
                    slot.start(calls[busy[slot]])
            self.wait(busy)
            for slot in list(busy):
                for output in slot.poll():
                    yield busy.pop(slot), output


class LocalPool(Pool):
    _processes: Sequence["CallProcess"] = ()

    def start(self) -> None:
        environment = sharing_cores(self.count)
        self._processes = [CallProcess(self.payload, self.timeout, environment) for _ in range(self.count)]

    def slots(self) -> Sequence[Slot]:
        return self._processes

    def wait(self, busy: Iterable["CallProcess"]) -> None:
        wait_for_any(busy)

    def close(self) -> None:
        for process in self._processes:
            process.close()


class CallProcess:
    """A process that keeps the function. Another takes its place if it dies or runs out of time."""

    def __init__(self, payload: bytes, timeout: float | None, environment: dict[str, str]) -> None:
        self._payload, self._timeout, self._environment = payload, timeout, environment
        self._began: float | None = None
        self.child, self._has_function = Child(_serve, environment), False

    def start(self, call: Call) -> None:
        if self._has_function and not self.child.process.is_alive():
            self._renew()
        if not self._has_function:
            self.child.send(self._payload)
            self._has_function = True
        self.child.send(cloudpickle.dumps(call))

    def poll(self) -> list[Json]:
        try:
            while reply := self.child.receive():
                match reply:
                    case ["began"]:  # The time to start and to load the function is not the call's.
                        self._began = time.monotonic()
                    case ["output", output]:
                        self._began = None
                        return [output]
                    case ["error", error]:
                        raise _cannot_load(error)
        except Lost:
            if self._began is None:
                raise _cannot_load("its process died") from None
            return self._abandon(DIED)
        if self._began is not None and self._timeout and time.monotonic() - self._began > self._timeout:
            return self._abandon(f"a timeout after {self._timeout:g} s")
        return []

    def close(self) -> None:
        self.child.kill()

    def _renew(self) -> None:
        self.close()
        self.child, self._has_function, self._began = Child(_serve, self._environment), False, None

    def _abandon(self, cause: str) -> list[Json]:
        self._renew()
        return [failure(cause)]


def wait_for_any(processes: Iterable[CallProcess]) -> None:
    connection.wait([process.child.pipe for process in processes], CHECK_SECONDS)


def _cannot_load(cause: str) -> InputError:
    return InputError(f"A worker cannot load the function ({cause}). Install what it imports there.")


def _serve(receive: Callable[[], bytes], send: Callable[[Any], None]) -> None:
    try:
        caller = cloudpickle.loads(receive())
    except Exception as error:
        send(["error", f"{type(error).__name__}: {error}"])
        return
    while True:
        call = cloudpickle.loads(receive())
        send(["began"])
        try:
            output = caller.in_worker(call)
        except SystemExit as error:
            output = failure(f"SystemExit: {error}")
        for stream in filter(None, [sys.stdout, sys.stderr]):
            stream.flush()  # The process will be killed, with whatever the function has printed.
        send(["output", output])
