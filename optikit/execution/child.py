"""A child process that takes messages from its parent, and exits when the parent has gone."""

import os
import queue
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import loky
from loky.backend import get_context
from loky.backend.utils import kill_process_tree

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")

Serve = Callable[[Callable[[], bytes], Callable[[Any], None]], None]
"""What a child runs. It is given a function that waits for a message, and one that sends a reply."""


class Lost(Exception):
    """The worker has died."""


def sharing_cores(count: int) -> dict[str, str]:
    """Return the environment in which each of `count` processes takes its share of the cores."""
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, loky.cpu_count() // max(count, 1)))
    return dict.fromkeys(THREAD_VARIABLES, threads)


class Child:
    def __init__(self, serve: Serve, environment: dict[str, str]) -> None:
        # loky's processes, unlike multiprocessing's, do not run the user's script again.
        context = get_context("loky")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_main, args=(serve, theirs), env=environment)
        self.process.start()
        theirs.close()

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # The next `receive` finds that it has died.
            self.pipe.send_bytes(message)

    def receive(self) -> Any:
        """Return the next reply, or `None` if there is none yet. Raise `Lost` if there never will be."""
        # A process that the child started can hold the pipe open after the child's death.
        alive = self.process.is_alive()
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return cloudpickle.loads(self.pipe.recv_bytes())
            if alive:
                return None
        raise Lost

    def stop(self) -> None:
        self.pipe.close()
        self.process.terminate()
        self.process.join()

    def kill(self) -> None:
        """End it at once, with any processes that it started."""
        if self.process.is_alive():
            kill_process_tree(self.process)
        self.stop()


def _main(serve: Serve, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to report.
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        """Exit when the main process dies, so that a restarted run is the only one at work."""
        with suppress(EOFError, OSError):
            while True:
                messages.put(pipe.recv_bytes())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    serve(messages.get, lambda reply: pipe.send_bytes(cloudpickle.dumps(reply)))
    os._exit(0)
