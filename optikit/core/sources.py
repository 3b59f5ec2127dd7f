"""Tells whether a user's function has changed since a run was made with it.

A snapshot hashes the function's code, and what it reaches by name: the user's other functions and classes,
and the values of its globals, closure, defaults and attributes. A value that changes while the run goes on,
such as a count of calls, is state and not a setting, so a run's record leaves it out.
"""

import argparse
import ast
import dis
import functools
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from optikit.core.copies import ATOMS
from optikit.core.fingerprint import fingerprint, is_library
from optikit.core.storage import Json, digest

Snapshot = dict[tuple[str, ...], str]
"""A hash for each thing that was reached, by the path of names that leads to it."""

# A larger collection is hashed as one value, and a larger array by a sample.
MAX_PARTS, MAX_ITEMS, MAX_ARRAY_ITEMS = 20_000, 200, 1_000_000
CODE = "code:"
FILE_HASH = "__optikit_file_hash__"
"""The attribute in which a `file.py:function` holds the hash of its whole file."""
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_COLLECTIONS = (dict, list, tuple, set, frozenset, deque)
# Where decorators and the like keep the function that they wrap.
_WRAPPED = ("__wrapped__", "__func__", "fget", "func", "pyfunc", "registry", "template")
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}", re.IGNORECASE)
_MODULE = re.compile(r"\b[\w<>]++\.(?=[A-Za-z_<])")


def file_hash(source: bytes) -> str:
    """Hash a Python file, but for its comments and layout."""
    return digest(ast.dump(ast.parse(source)))


def snapshot(root: Any) -> Snapshot:
    found: Snapshot = {}
    seen: dict[int, Any] = {}
    waiting: deque[tuple[tuple[str, ...], Any]] = deque([((), root)])
    home = getattr(root, "__module__", None)
    while waiting and len(found) < MAX_PARTS:
        path, value = waiting.popleft()
        found[path] = type(value).__name__
        with suppress(Exception):  # A proxy or the like may raise at any look. It is then known by its type.
            found[path] = _describe(value, own := _is_own(value, home))
            if type(value) not in ATOMS and id(value) not in seen:
                seen[id(value)] = value
                waiting.extend(((*path, name), part) for name, part in _parts(value, own))
    with suppress(Exception):
        found["its file",] = CODE + getattr(root, FILE_HASH)
    return found


def source_record(before: Snapshot, after: Snapshot, known_state: Json = ()) -> dict[str, Json]:
    """Return what is stored of a function, from its snapshots before and after a run."""
    differing = {path for path in before if path and before[path] != after.get(path)}
    state = {path for path in differing if not _is_under(path[:-1], differing)} | set(map(tuple, known_state))
    return {"python": PYTHON, "state": sorted(state), **_hashes(before, state)}


def changes_in(record: Mapping[str, Json] | None, now: Snapshot) -> list[str] | None:
    """Return the names of what differs from the record, or `None` if that cannot be known."""
    if record is None or (record["python"] != PYTHON and code_hash(now) != code_hash({})):
        return None  # Another version of Python compiles the same source to other code.
    current = _hashes(now, set(map(tuple, record["state"])))
    if record["code"] != current["code"]:
        return ["its code"]
    if record["values"] == current["values"]:
        return []
    return [name for name, hint in current["hints"].items() if record["hints"].get(name) != hint] or [
        "a value"
    ]


def code_hash(found: Snapshot) -> str:
    return digest(sorted({text for text in found.values() if text.startswith(CODE)}))[:16]


def _hashes(found: Snapshot, state: set[tuple[str, ...]]) -> dict[str, Json]:
    kept = sorted(item for item in found.items() if not _is_under(item[0], state))
    by_name: dict[str, list[Json]] = {}
    for path, text in kept:
        by_name.setdefault(path[0] if path else "its value", []).append((path, text))
    # A hint only names what has changed in a message. It is too short to give a secret away.
    hints = {name: digest(parts)[:2] for name, parts in by_name.items()}
    return {"code": code_hash(dict(kept)), "values": digest(kept)[:16], "hints": hints}


def _is_under(path: tuple[str, ...], tops: set[tuple[str, ...]]) -> bool:
    return any(path[:length] in tops for length in range(len(path) + 1))


def _is_own(value: Any, home: str | None) -> bool:
    """Whether a function, class or object is the user's, and not a library's."""
    module = (value if isinstance(value, FunctionType | type) else type(value)).__module__ or ""
    if module == "builtins" or module == home:
        return module != "builtins"
    loaded = sys.modules.get(module)
    return not (module.startswith("optikit.") or (loaded and is_library(loaded)))


def _describe(value: Any, own: bool) -> str:
    """Hash what is not among a value's `_parts`."""
    if isinstance(value, FunctionType) and own:
        return CODE + digest(_compiled(value.__code__, value.__doc__))
    if type(value) in ATOMS or isinstance(value, re.Pattern | set | frozenset | np.random.Generator):
        return fingerprint(value).hash
    if isinstance(value, np.ndarray):
        return digest(value.shape, fingerprint(value.flat[:: 1 + value.size // MAX_ARRAY_ITEMS]).hash)
    if isinstance(value, _COLLECTIONS):
        return (
            fingerprint(value).hash if len(value) > MAX_ITEMS else f"{type(value).__name__} of {len(value)}"
        )
    if isinstance(value, ModuleType) and not (is_library(value) or value.__name__.startswith("optikit")):
        with suppress(Exception):  # Not every module has a source.
            return CODE + file_hash(Path(str(value.__file__)).read_bytes())
    if own and isinstance(value, type) and hasattr(value, "model_fields"):  # Its docstring may be a prompt.
        fields = _MODULE.sub("", repr(value.model_fields))  # A file's module has a new name after any edit.
        return digest(value.__name__, value.__doc__, _ADDRESS.sub("", fields))
    if isinstance(value, FunctionType | type | ModuleType | MethodType | functools.partial):
        return getattr(value, "__name__", "")
    if own or isinstance(value, SimpleNamespace | argparse.Namespace):
        return type(value).__name__
    # A library's object, such as a date or a client, is known by how it prints. Its insides are no settings.
    return digest(_ADDRESS.sub("", repr(value)))


def _compiled(code: CodeType, docstring: str | None = None) -> Json:
    constants = [
        _compiled(x) if isinstance(x, CodeType) else fingerprint(x).hash
        for x in code.co_consts
        if x is None or x is not docstring
    ]
    return [code.co_code.hex(), code.co_names, code.co_varnames[: code.co_argcount], constants]


def _globals_of(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for inner in code.co_consts:
        yield from _globals_of(inner) if isinstance(inner, CodeType) else ()


def _parts(value: Any, own: bool) -> Iterator[tuple[str, Any]]:
    """Yield what a value refers to, by name. Items go by position, since a key may be private data."""
    if isinstance(value, FunctionType) and own:
        names = dict.fromkeys(_globals_of(value.__code__))
        yield from ((name, value.__globals__[name]) for name in names if name in value.__globals__)
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                yield name, cell.cell_contents
        yield "its defaults", (value.__defaults__, value.__kwdefaults__)
    if isinstance(value, ModuleType):
        return
    if isinstance(value, MethodType | BuiltinMethodType):
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield "its arguments", (value.args, value.keywords)
    elif isinstance(value, dict | list | tuple | deque) and len(value) <= MAX_ITEMS:
        yield from (
            (str(n), x) for n, x in enumerate(list(value.items() if isinstance(value, dict) else value))
        )
    elif type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        yield "its values", value.to_numpy()
    if (own and not isinstance(value, FunctionType)) or isinstance(
        value, SimpleNamespace | argparse.Namespace
    ):
        kinds = value.__bases__ if isinstance(value, type) else [type(value)]
        yield from ((f"class {kind.__name__}", kind) for kind in kinds)
        slots = (
            []
            if isinstance(value, type)
            else [x for x in getattr(type(value), "__slots__", ()) if hasattr(value, x)]
        )
        yield from ((name, getattr(value, name)) for name in slots if not name.startswith("__"))
        yield from (
            (name, x) for name, x in list(vars(value).items()) if not name.startswith("__") or callable(x)
        )
    elif not isinstance(value, type):
        wrapped = ((name, getattr(value, name, None)) for name in _WRAPPED)
        yield from ((name, dict(x) if isinstance(x, Mapping) else x) for name, x in wrapped if x is not None)
