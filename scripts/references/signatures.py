"""Writes types and signatures as a reader would, and the same under every version of Python."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterable
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, ForwardRef, Literal, TypeVar, Union, get_args, get_origin

WIDTH = 80


def alternatives(kind: Any) -> list[str]:
    """Return the names of the types, or the values, that an annotation allows."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Annotated, ClassVar):
        return alternatives(parts[0])
    if origin is Literal:
        return [literal(part) for part in parts]
    if origin in (Union, UnionType):
        return list(dict.fromkeys(name for part in parts for name in alternatives(part)))
    if isinstance(kind, ForwardRef):
        return alternatives(kind.__forward_arg__)
    if isinstance(kind, str):
        return re.split(r" \| (?![^\[]*\])", kind)
    if kind in (None, NoneType, ...):
        return ["..." if kind is ... else "None"]
    if isinstance(kind, list):
        return [f"[{', '.join(map(type_name, kind))}]"]
    if isinstance(kind, TypeVar):
        return ["Any"]
    return [origin.__name__ + type_name(list(parts)) if parts else kind.__name__]


def type_name(kind: Any) -> str:
    return " | ".join(alternatives(kind))


def literal(value: Any) -> str:
    """Return a default as code. One that is too long to help, such as an object, is an ellipsis."""
    if isinstance(value, Enum):
        return literal(value.value)
    if isinstance(value, str):
        return repr(value) if '"' in value else f'"{repr(value)[1:-1]}"'
    return "..." if dataclasses.is_dataclass(value) or "<" in repr(value) else repr(value)


def call(name: str, parameters: Iterable[inspect.Parameter], returns: Any = inspect.Signature.empty) -> str:
    """Return a signature without its parameters' types."""
    parts: list[str] = []
    for one in parameters:
        if one.kind == one.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "")
        parts.append(stars + one.name + ("" if one.default is one.empty else f"={literal(one.default)}"))
    arrow = "" if returns is inspect.Signature.empty else f" -> {type_name(returns)}"
    if len(line := f"{name}({', '.join(parts)}){arrow}") <= WIDTH:
        return line
    # The spaces inside a default are hidden, so that no line breaks there.
    listed = ", ".join(part.replace(" ", "\0") for part in parts)
    lines = textwrap.wrap(listed, WIDTH - 4, break_long_words=False, break_on_hyphens=False)
    return "\n    ".join([f"{name}(", *lines]).replace("\0", " ") + f"\n){arrow}"
