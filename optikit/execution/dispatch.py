"""Hands jobs to workers, and retries a job whose worker dies.

A worker runs one job at a time, because a run seeds the global random generators. Jobs and news (progress and
warnings) travel by cloudpickle, between processes that the user started. Nothing pickled is ever stored.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import cloudpickle

from optikit.core.errors import InputError
from optikit.core.run import Monitor, Progress
from optikit.execution.child import Lost
from optikit.execution.job import Finished, Job
from optikit.results.result import Result

log = logging.getLogger(__name__)

# A job that kills two workers is taken to be the cause.
ATTEMPTS = 2
POLL_SECONDS = 0.02
NEWS_SECONDS = 0.1


class Worker(Protocol):
    def start(self, job: Job) -> None: ...

    def poll(self, hear: Callable[[bytes], None]) -> Result | None:
        """Pass news to `hear`, and return the result if there is one. Raise the job's error, or `Lost`."""


def dispatch(
    jobs: Sequence[Job], roster: Callable[[], Sequence[Worker]], monitor: Monitor | None
) -> Finished:
    waiting, deaths = deque(jobs), Counter[Job]()
    busy: dict[Worker, Job] = {}

    def hear(news: bytes) -> None:
        match cloudpickle.loads(news):
            case title, Progress() as progress if monitor:
                monitor(title, progress)
            case int(level), str(message):
                log.log(level, "%s", message)

    while waiting or busy:
        for worker in roster():
            if waiting and worker not in busy:
                busy[worker] = waiting.popleft()
                worker.start(busy[worker])
        time.sleep(POLL_SECONDS)
        for worker, job in list(busy.items()):
            try:
                result = worker.poll(hear)
            except Lost:
                deaths[job] += 1
                if deaths[job] < ATTEMPTS:
                    log.warning("A worker died during %s, which will resume on another.", job.cell.title)
                    # Last, so that if it is the cause the others are done by then.
                    waiting.append(busy.pop(worker))
                    continue
                result = job.failed(f"{ATTEMPTS} workers died while running it. Memory may have run out.")
            except (InputError, OSError):
                raise
            except Exception as error:
                result = job.failed(f"On a worker, {type(error).__name__}: {error}")
            if result:
                yield busy.pop(worker), result


def packed(job: Job) -> bytes:
    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise InputError(
            f"{job.cell.title} cannot be sent to a worker ({error}). Run it without workers."
        ) from error


@contextmanager
def relayed(send: Callable[[bytes], None]) -> Iterator[Monitor]:
    """On a worker, yield a monitor that sends progress and optikit's warnings to the main process."""
    handler, sent = _Relay(send), 0.0

    def monitor(title: str, progress: Progress) -> None:
        nonlocal sent
        if progress.ended or time.monotonic() - sent > NEWS_SECONDS:
            sent = time.monotonic()
            send(cloudpickle.dumps((title, progress)))

    logging.getLogger("optikit").addHandler(handler)
    try:
        yield monitor
    finally:
        logging.getLogger("optikit").removeHandler(handler)


class _Relay(logging.Handler):
    def __init__(self, send: Callable[[bytes], None]) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(cloudpickle.dumps((record.levelno, record.getMessage())))
