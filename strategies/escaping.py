"""Carries an error past a library that would swallow it and go on, as gepa and DSPy do."""

from collections.abc import Iterator
from contextlib import contextmanager


class _Wrapped(BaseException):
    """It is no `Exception`, so the library does not catch it."""


@contextmanager
def errors_wrapped() -> Iterator[None]:
    """Put this around our code that the library calls."""
    try:
        yield
    except Exception as error:
        raise _Wrapped(error) from None


@contextmanager
def errors_unwrapped() -> Iterator[None]:
    """Put this around the call of the library."""
    try:
        yield
    except _Wrapped as wrapped:
        raise wrapped.args[0] from None
