"""Errors that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what the user gave. The message is one line that names the cause and the fix."""


class Refused(InputError):
    """A method cannot work on this problem or budget. In a comparison the other cells still run."""


class Outage(Exception):
    """A server gave no answer. That is never a wrong answer: the run fails, and can resume."""


def choices(given: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, then all of them."""
    names = list(known)
    nearest = get_close_matches(given, names, n=1)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Choose from: {', '.join(names)}."
