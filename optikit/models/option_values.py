"""Reads the options of a request that are more than a number or a word."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.options import listed

# Its content is sent with every request.
MAX_FILE_BYTES = 1_000_000


def json_object(given: Any) -> Any:
    """Return a mapping, or JSON text, as plain JSON. So equal values are stored and hashed alike."""
    if given is None:
        return None
    try:
        found = json.loads(given) if isinstance(given, str | bytes) else given
        found = json.loads(json.dumps(dict(found) if isinstance(found, Mapping) else found, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(found, dict):
        raise ValueError('it should be a JSON object, as in {"name": "value"}')
    return found


def json_file(given: Any) -> Any:
    """Return a file's JSON object, so that a run is tied to its content and not to its path."""
    if isinstance(given, str | PathLike):
        try:
            with Path(given).expanduser().open("rb") as file:
                given = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise ValueError(f"that file cannot be read ({error.strerror})") from None
        if len(given) > MAX_FILE_BYTES:
            raise ValueError(f"that file is over the limit of {MAX_FILE_BYTES // 10**6} MB")
    return json_object(given)


def assignments(given: Any) -> tuple[Any, ...]:
    """Return texts of the form NAME=VALUE, from one, from several or from a mapping."""
    return tuple(
        [f"{name}={x}" for name, x in given.items()] if isinstance(given, Mapping) else listed(given)
    )
