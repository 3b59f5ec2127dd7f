"""The reference of the methods, from what `optikit methods` prints."""

from collections.abc import Iterator
from typing import Any

import optikit
from optikit.core.registry import method_class, spelled

from .docstrings import Docstring
from .groups import Groups, Option
from .markdown import code, link, prose, series, table

HEADER = ["Option", "Default", "Meaning"]
BASES = {optikit.PromptMethod: "The starting prompt", optikit.SpaceMethod: "The space of prompts"}
OPENING = """\
# Method reference

This page lists every built-in method and its options, in the words of `optikit methods`. To choose one, read
[Methods](../methods.md) for prompts or [Functions](../functions.md) for functions.

Options follow the method's name after a colon, and `+` joins several values:

```sh
optikit optimize --method grips:beam=5,edits=del+swap
```"""
SHARED = """\
## Shared options

Several methods take these options. They apply to prompts, and not to functions."""


def blocks() -> Iterator[str]:
    methods = {x["name"]: x for x in optikit.list_methods() if is_built_in(x)}
    about = {name: Docstring(method["summary"]) for name, method in methods.items()}
    options = {name: list(map(option_of, method["options"])) for name, method in methods.items()}
    groups = Groups(sorted(options.values(), key=len))
    yield OPENING
    yield table(
        ["Method", "What it does"], [(link(x, code(x)), next(about[x].introduction())) for x in about]
    )
    for name, method in methods.items():
        yield f"## {name}"
        yield from about[name].introduction()
        yield f"**Needs:** {prose(method['needs'])}."
        yield table(HEADER, groups.own(options[name]))
        if links := groups.links(options[name]):
            yield f"It takes these shared options:\n\n{links}"
    yield SHARED
    yield from groups.sections(HEADER)


def is_built_in(method: dict[str, Any]) -> bool:
    """Leave out any plug-in that is installed here. One that does not load has no `needs`."""
    return bool(method["needs"]) and method_class(method["name"]).__module__.startswith("optikit.")


def option_of(option: dict[str, Any]) -> Option:
    name, default, about = option["name"], option["default"], prose(option["description"])
    if option["choices"]:
        about += f" The choices are {series(map(code, option['choices']))}."
    default = list(default) if isinstance(default, tuple) else default
    heading = next((heading for base, heading in BASES.items() if name in base.model_fields), None)
    return Option(code(name), heading, (code(name), "" if default is None else code(spelled(default)), about))
