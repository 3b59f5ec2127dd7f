"""Every installed method and its options, from its class."""

import inspect
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from rich.console import Console
from rich.padding import Padding

from optikit.core.errors import InputError
from optikit.core.registry import method_class, method_names
from optikit.core.storage import Json
from optikit.report.text import Trimmed, facts, heading, plain


def describe_methods(names: Sequence[str] = ()) -> list[Json]:
    """In the whole list a broken plug-in shows its error, and the others stand as usual."""
    if names:
        return [_describe(name) for name in names]
    methods = []
    for name in method_names():
        try:
            methods.append(_describe(name))
        except InputError as error:
            methods.append({"name": name, "summary": str(error), "needs": None, "options": []})
    return methods


def show_methods(console: Console, methods: list[Json]) -> None:
    console.print("Choose one with --method NAME, or --method NAME:key=value,key=value.")
    for method in methods:
        console.print(heading(method["name"]), plain(method["summary"]), sep="\n")
        if method["needs"]:
            console.print(plain(f"Needs {method['needs']}."))
        if method["options"]:
            console.print(Trimmed(Padding.indent(facts(map(_option_row, method["options"])), 2)))


def _describe(name: str) -> Json:
    kind = method_class(name)
    options = [_option(key, field) for key, field in kind.model_fields.items()]
    return {
        "name": name,
        "summary": inspect.cleandoc(kind.__doc__ or ""),
        "needs": kind.needs,
        "options": options,
    }


def _option(name: str, field: FieldInfo) -> Json:
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    return {
        "name": name,
        "default": default,
        "choices": _choices(field.annotation),
        "description": " ".join((field.description or "").split()),
    }


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    inner = [choice for part in get_args(annotation) for choice in _choices(part)]
    return ["true", "false", *inner] if inner and bool in get_args(annotation) else inner


def _option_row(option: Json) -> tuple[str, str]:
    default = option["default"]
    if isinstance(default, bool):
        default = str(default).lower()
    elif isinstance(default, tuple):
        default = "+".join(map(str, default))
    name, text = option["name"], option["description"]
    if option["choices"]:
        text += f" ({', '.join(option['choices'])})"
    return name, text if default is None else f"{text} Default: {default}"
