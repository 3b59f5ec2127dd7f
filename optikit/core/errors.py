"""Errors that the user can put right."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """A mistake in what the user gave. The message is one line that names the cause and the fix."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())  # What it quotes can hold line breaks.


class Refused(InputError):
    """A method cannot work on this problem or budget. In a comparison the other cells still run."""


class Outage(Exception):
    """A server gave no answer. That is never a wrong answer: the run fails, and can resume."""


def choices(given: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, then all of them."""
    names = list(known)
    nearest = get_close_matches(given, names, n=1)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Choose from: {', '.join(names)}."


def cause_of(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as the middle of a sentence."""
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    return cause[0].lower() + cause[1:]


def require_known(options: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [key for key in options if key not in known]:
        raise InputError(f"There is no option {unknown[0]!r}. {choices(unknown[0], known)}")
