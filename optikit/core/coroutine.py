"""Turns a function that owns its loop, as most optimizers do, into one that can be paused."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

Pause = Callable[[Any], Any]
"""Hands a request to the coroutine's owner, and returns the owner's reply."""


class Coroutine:
    """Runs `body(pause)` in a thread, but only while its owner waits, so that timing changes nothing."""

    def __init__(self, body: Callable[[Pause], object]) -> None:
        self.ended = False
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._running = False
        threading.Thread(target=self._run, args=(body,), daemon=True).start()

    def resume(self, reply: Any = None) -> Any:
        """Return the body's next request, or its result if it has `ended`. What it raises is raised here."""
        self._running = True
        self._replies.put(reply)
        request = self._requests.get()
        self._running = False
        if isinstance(request, BaseException):
            raise request
        return request

    def close(self) -> None:
        """End the body by raising `GeneratorExit` in it. If Ctrl-C cut `resume` short, do not wait for it."""
        if not self.ended:
            self._replies.put(GeneratorExit())
            if not self._running:
                self._requests.get()

    def _run(self, body: Callable[[Pause], object]) -> None:
        try:
            self._reply()
            result = body(self._pause)
        except BaseException as error:
            result = error
        self.ended = True
        self._requests.put(result)

    def _pause(self, request: Any) -> Any:
        self._requests.put(request)
        return self._reply()

    def _reply(self) -> Any:
        if isinstance(reply := self._replies.get(), GeneratorExit):
            self._replies.put(reply)  # For a body that swallows it.
            raise reply
        return reply
