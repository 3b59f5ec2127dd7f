"""A user's tools: their descriptions by name, and the form in which a model is given them."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.disk.storage import Json
from optikit.core.errors import InputError
from optikit.data.readers.files import parse_json, read_text
from optikit.data.readers.values import as_text, is_list, json_within, native, require_whole_characters

# Where OpenAI, Anthropic and the Model Context Protocol keep the schema of a tool's arguments.
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
NAMED_PARTS = ("properties", "$defs", "definitions")
UNNAMED_PARTS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
# Data sets name types as Python does, and servers accept only JSON Schema's names.
JSON_TYPES = {"dict": "object", "float": "number", "int": "integer", "str": "string", "bool": "boolean"}
JSON_TYPES |= {"list": "array", "tuple": "array"}
FORM = 'Write a list of {"type": "function", "function": {"name": …, "description": …, "parameters": …}}.'

Tool = dict[str, Json]


def read_tools(source: Any) -> Json:
    """Read a JSON file or a Python value, and return the tools in the form that they have there."""
    is_file = isinstance(source, str | PathLike)
    tools = native(parse_json(read_text(Path(source)), Path(source)) if is_file else source)
    try:
        require_whole_characters(tools)
        if not as_sent(tools):
            raise ValueError(f"holds no tool. {FORM}")
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "is nested too deeply. Give flatter schemas."
        raise InputError(f"{source if is_file else 'tools'} {cause}") from None
    return tools


def tools_in(cell: Any) -> list[Tool]:
    """Read a row's own tools. A `ValueError` says what is wrong with the cell."""
    value = native(cell)
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    if not isinstance(
        tools := native(json_within(as_text(value))) if isinstance(value, str) else value, list
    ):
        raise ValueError(f"is not a list of tools. {FORM}")
    require_whole_characters(tools)
    as_sent(tools)
    return tools


def holds_tools(cell: Any) -> bool:
    """Whether a cell defines tools. A list of their names or of calls does not."""
    value = json_within(cell) if isinstance(cell, str) else cell
    fields = [_function(x) for x in value if isinstance(x, Mapping)] if is_list(value) else []
    return any("name" in x and not x.keys().isdisjoint(("description", *SCHEMA_KEYS)) for x in fields)


def name_of(tool: Tool) -> str:
    return _function(tool)["name"]


def descriptions(tools: Json) -> dict[str, str]:
    """Return each tool's and parameter's description, under a name such as `weather` or `weather(city)`."""
    return {name: holder.get("description") or "" for name, holder in _holders(_listed(tools))}


def described(tools: Json, texts: Mapping[str, str]) -> Json:
    """Return a copy of the tools, in their own form, with any of these descriptions in place of theirs."""
    if _is_by_name(tools):
        return {name: texts.get(name, text) for name, text in tools.items()}
    tools = native(tools)  # Unlike a deep copy, this parts two parameters that share one object.
    for name, holder in _holders(_listed(tools)):
        if name in texts and texts[name] != (holder.get("description") or ""):
            holder["description"] = texts[name]
    return tools


def as_sent(tools: Json) -> list[Tool]:
    """Return the tools in OpenAI's chat form. A `ValueError` says what is wrong with them."""
    sent = list(map(_in_chat_form, _listed(tools)))
    holders = list(_holders(sent))  # A tool may also have the name that stands for another's parameter.
    if repeated := [name for name, count in Counter(name for name, _ in holders).items() if count > 1]:
        raise ValueError(f"has two tools named {repeated[0]!r:.60}. Rename one.")
    if odd := [name for name, x in holders if not isinstance(x.get("description"), str | None)]:
        raise ValueError(f"has a description of {odd[0]:.60} that is not a text. Give it one.")
    return sent


def _is_by_name(tools: Json) -> bool:
    """Whether it maps each name to a description, as tools with no parameters may be given."""
    is_texts = isinstance(tools, dict) and all(isinstance(text, str) for text in tools.values())
    return is_texts and not {"name", "description"} <= tools.keys()


def _listed(tools: Json) -> list[Tool]:
    if _is_by_name(tools):
        return [{"name": name, "description": text} for name, text in tools.items()]
    if isinstance(found := tools.get("tools") if isinstance(tools, dict) else tools, list):
        return found
    raise ValueError(f"is not a list of tools. {FORM}")


def _function(tool: Mapping[str, Json]) -> Any:
    return tool["function"] if isinstance(tool.get("function"), Mapping) else tool


def _schema(function: Tool) -> Json:
    return next((function[key] for key in SCHEMA_KEYS if function.get(key) is not None), None)


def _in_chat_form(tool: Json) -> Tool:
    function = _function(tool) if isinstance(tool, dict) else {}
    is_function = function and tool.get("type") in (None, "function")
    if not (is_function and isinstance(name := function.get("name"), str) and name.strip()):
        raise ValueError(f"holds {tool!r:.60}, which is not a function with a name. {FORM}")
    schema = copy.deepcopy(_schema(function))
    if schema and not (isinstance(schema, dict) and schema.get("type", "object") in ("object", "dict")):
        raise ValueError(
            f"has parameters of {name:.60} that are not the JSON Schema of an object. Mend them."
        )
    for _, part, _ in _parts(schema):
        if (kind := part.get("type")) == "any":
            del part["type"]
        elif isinstance(kind, str):
            part["type"] = JSON_TYPES.get(kind, kind)
    if function is not tool:
        return {"type": "function", **tool, "function": function | ({"parameters": schema} if schema else {})}
    kept = {key: function[key] for key in ("name", "description", "strict") if function.get(key) is not None}
    parameters = schema or {"type": "object", "properties": {}}
    return {"type": "function", "function": kept | {"parameters": parameters}}


def _holders(tools: Iterable[Tool]) -> Iterator[tuple[str, dict[str, Json]]]:
    """Yield each object that may have a description, with a name that no other has."""
    for function in map(_function, tools):
        yield function["name"], function
        uses = Counter[str]()
        for path, part, is_named in _parts(_schema(function)):
            if is_named:
                uses[name := f"{function['name']}({'.'.join(path)})"] += 1
                yield name if uses[name] == 1 else f"{name} #{uses[name]}", part


def _parts(
    schema: Json, path: tuple[str, ...] = (), is_named: bool = False
) -> Iterator[tuple[tuple[str, ...], dict[str, Json], bool]]:
    """Yield a schema and each one within it, with its path and whether that path ends in its own name."""
    if isinstance(schema, list):
        for item in schema:
            yield from _parts(item, path)
    elif isinstance(schema, dict):
        yield path, schema, is_named
        for key in NAMED_PARTS:
            for name, part in schema[key].items() if isinstance(schema.get(key), dict) else ():
                # OpenAI's strict tools allow no description beside a reference.
                yield from _parts(part, (*path, name), isinstance(part, dict) and part.keys() != {"$ref"})
        for key in UNNAMED_PARTS:
            yield from _parts(schema.get(key), path)
