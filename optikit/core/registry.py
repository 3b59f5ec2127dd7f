"""Finds methods by name, file or module. Ours are entry points like anyone's."""

import importlib
import inspect
import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from optikit.core.disk.storage import digest
from optikit.core.errors import InputError, cause_of, choices
from optikit.core.method import Method
from optikit.core.user_code.plugins import entry_points, import_file, importable, load_function

GROUP = "optikit.methods"

MethodSource = str | Method | type[Method]

_PLUG_IN = re.compile(r"(?P<name>[^=]+?\.py(:\w+)?|[\w.]+:[^\W\d]\w*)(:(?P<options>.*))?", re.DOTALL)
_QUOTED = r'''"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'''
_ITEM = re.compile(rf"[^,=]*=\s*{_QUOTED}\s*(?=,|$)|[^,]+")


def method_names() -> list[str]:
    return sorted(_installed())


def methods_that(fits: Callable[[type[Method]], bool]) -> list[str]:
    """Return the names of the installed methods that fit. One that cannot be loaded does not."""
    names = []
    for name in method_names():
        with suppress(InputError):
            names += [name] if fits(method_class(name)) else []
    return names


def method_class(name: str) -> type[Method]:
    """Return the class that an installed name, `file.py:Class` or `module:Class` stands for."""
    installed = _installed()
    if name in installed:
        return _checked(name, installed[name].load, "Fix or reinstall its package")
    home, _, attribute = name.rpartition(":")
    if name.endswith(".py"):
        raise InputError(f"{name} does not say which class. Write {name}:ClassName.")
    if home.endswith(".py"):
        if not Path(home).is_file():
            raise InputError(f"There is no file {home}. Check its path.")
        return _checked(name, lambda: getattr(import_file(Path(home).resolve()), attribute), "Fix its code")
    if not (home and importable(home)):
        raise InputError(f"There is no method {home or name!r}. {choices(home or name, sorted(installed))}")
    return _checked(name, lambda: getattr(importlib.import_module(home), attribute), "Fix its code")


def load_method(spec: str) -> Method:
    """Build the method that a SPEC names: `name` or `name:key=value,key=value`."""
    name, _, listed = (part.strip() for part in spec.partition(":"))
    if name not in _installed() and (match := _PLUG_IN.fullmatch(spec.strip())):
        name, listed = match["name"], match["options"] or ""
    kind = method_class(name)
    options = _options(listed, spec)
    for key in options:
        if key not in kind.model_fields:
            hint = choices(key, kind.model_fields) if kind.model_fields else "It takes none."
            raise InputError(f"{name} has no option {key!r}. {hint}")
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{first['loc'][0]}: " if first["loc"] else ""
        raise InputError(f"In {spec!r}, {where}{cause_of(first)}.") from error


def resolve(source: MethodSource) -> tuple[str, Method]:
    """Return a method's SPEC and the method. For an object, the SPEC is made from its options."""
    if isinstance(source, str):
        return source, load_method(source)
    method = (
        _checked(source.__name__, lambda: source, "Fix its code")() if isinstance(source, type) else source
    )
    if not isinstance(method, Method):
        raise InputError(f"{source!r:.60} is not a method. Give a method's name, or subclass optikit.Method.")
    name = _installed_name(type(method)) or type(method).__name__
    options = ",".join(
        f"{key}={spelled(value)}"
        for key, value in method.model_dump(mode="json", exclude_defaults=True).items()
    )
    return f"{name}:{options}" if options else name, method


def spelled(value: Any) -> str:
    """Write an option's value as a SPEC has it. One with a comma is quoted as in JSON."""
    if isinstance(value, bool):
        return str(value).lower()
    text = "+".join(map(str, value)) if isinstance(value, list) else str(value)
    return json.dumps(text, ensure_ascii=False) if re.search(r'^$|,|^[\s"]|\s$', text) else text


def stored_name(method: Method) -> str:
    """Return the name of a method's folder, which is the same however its options were spelled.

    For a class that is not installed it includes a hash of the source, so that an edit makes new runs.
    """
    kind, options = type(method), method.fingerprint()
    if name := _installed_name(kind):
        return f"{name}-{digest(options)[:8]}" if options else name
    return f"{kind.__name__[:40]}-{digest(options, _source(kind))[:8]}"


def is_installed_as(spec: str, name: str) -> bool:
    """Whether a stored SPEC builds the method with this `stored_name`, and runs no file's code to do it."""
    try:
        return spec.partition(":")[0].strip() in _installed() and stored_name(load_method(spec)) == name
    except InputError:
        return False


def plug_in_code(method: Method) -> dict[str, str]:
    """Return a hash of the source of another package's method, since its name outlasts an edit."""
    kind = type(method)
    name = None if kind.__module__.startswith("optikit.") else _installed_name(kind)
    return {f"the method {name}": digest(_source(kind))[:8]} if name else {}


def method_sources(method: Method) -> dict[str, Any]:
    """Return the user's code that a method's folder does not name: its own, and any `file.py:function`."""
    named = {f"the {key}": x for key, x in method if isinstance(x, str) and ".py:" in x}
    return plug_in_code(method) | {what: load_function(name) for what, name in named.items()}


def _source(kind: type) -> str:
    try:
        # A script also holds the call, and changing that must not lose its runs.
        return inspect.getsource(kind if kind.__module__ == "__main__" else sys.modules[kind.__module__])
    except (OSError, TypeError, KeyError):
        return ""


def _installed() -> dict[str, EntryPoint]:
    """Return the installed methods by name. Where names collide, optikit's own method wins."""
    points = sorted(entry_points(group=GROUP), key=lambda point: point.value.startswith("optikit."))
    return {point.name: point for point in points}


def _installed_name(kind: type) -> str | None:
    value = f"{kind.__module__}:{kind.__qualname__}"
    return next((name for name, point in _installed().items() if point.value == value), None)


def _checked(name: str, load: Callable[[], Any], fix: str) -> type[Method]:
    try:
        kind = load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The method {name!r} does not load ({type(error).__name__}: {error}). {fix}."
        ) from error
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise InputError(f"{name} is not a method. Make it a subclass of optikit.Method.")
    if inspect.isabstract(kind):
        raise InputError(f"{name} has no {min(kind.__abstractmethods__)}() method. Add it to the class.")
    return kind


def _options(listed: str, spec: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for item in filter(str.strip, _ITEM.findall(listed)):
        key, _, value = (part.strip() for part in item.partition("="))
        if not value:
            raise InputError(f"In {spec!r}, {key!r} has no value. Write key=value, and a list as key=a+b.")
        if key in options:
            raise InputError(f"In {spec!r}, {key!r} is given twice. Keep one.")
        options[key] = json.loads(value) if re.fullmatch(_QUOTED, value) else value
    return options
