"""Plain JSON, named by content and written whole."""

import hashlib
import json
import uuid
from pathlib import Path
from typing import Any, TypeAlias

from optikit.core.errors import InputError

Json: TypeAlias = Any

_canonical = json.JSONEncoder(sort_keys=True).encode


def digest(*content: Json) -> str:
    return hashlib.sha256(_canonical(content).encode()).hexdigest()[:32]


def write_whole(path: Path, text: str | bytes) -> None:
    """Write so that other processes, and a later one after a crash, see all of the text or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(text if isinstance(text, bytes) else text.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_newer_format(path: Path, found: Json, known: int) -> None:
    if isinstance(found, int) and found > known:
        raise InputError(f"{path} has format {found}, and this optikit reads up to {known}. Upgrade optikit.")
