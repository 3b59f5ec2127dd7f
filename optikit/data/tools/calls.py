"""Reads tool calls in the forms that logs, data sets and people write them in."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from optikit.core.disk.storage import Json
from optikit.data.readers.values import require_whole_characters

FORMS = 'Write a call as {"name": "…", "arguments": {…}} or as a bare name, and no call as [].'


class ToolUse(NamedTuple):
    """One call of a tool, as data."""

    name: str
    arguments: Json = None
    """An object, or `None` if only the name is known. A text is what a model wrote in place of JSON."""
    lists_values: bool = False
    """Whether each argument is a list of the values that are accepted for it."""

    def to_json(self) -> dict[str, Json]:
        if self.lists_values:
            return {self.name: self.arguments}
        return {"name": self.name} | ({} if self.arguments is None else {"arguments": self.arguments})

    def in_chat_form(self, call_id: str) -> dict[str, Json]:
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": self.name, "arguments": self._written},
        }

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({self._written})"

    @property
    def _written(self) -> str:
        is_text = isinstance(self.arguments, str)
        return self.arguments if is_text else json.dumps(self.arguments or {}, ensure_ascii=False)


def calls_in(value: Any) -> list[ToolUse]:
    """Read a call, a list of calls or the assistant's message. A `ValueError` says what is wrong with it."""
    if isinstance(value, Mapping) and ("tool_calls" in value or isinstance(value.get("role"), str)):
        value = value.get("tool_calls") or value.get("function_call") or []
    return list(map(_call, value if isinstance(value, list) else [value]))


def right_calls(value: Any) -> list[ToolUse]:
    """Read the calls of a right answer, whose arguments must be objects."""
    calls = calls_in(value)
    if odd := [call for call in calls if not (call.name and isinstance(call.arguments, dict | None))]:
        raise ValueError(f"has a call with no name, or whose arguments are no JSON object: {odd[0]!s:.60}")
    return calls


def accepted(values: Any) -> list[Any]:
    """Return the values that are listed for an argument, or for a field of one."""
    return values if isinstance(values, list) else [values]


def first_accepted(value: Any) -> Any:
    """Return the arguments that take the first of each list of values. `""` stands for leaving one out."""
    if isinstance(value, dict):
        firsts = {key: accepted(values)[0] for key, values in value.items() if values != []}
        return {key: first_accepted(first) for key, first in firsts.items() if first != ""}
    return list(map(first_accepted, value)) if isinstance(value, list) else value


def _call(value: Any) -> ToolUse:
    require_whole_characters(value)
    if isinstance(value, str) and not value.lstrip().startswith(("{", "[")):  # JSON in a text is no name.
        return ToolUse(value.strip())
    if isinstance(value, Mapping):
        inner = value.get("function")
        fields = inner if isinstance(inner, Mapping) and isinstance(inner.get("name"), str) else value
        # Parquet gives every record all the keys, with `None` for those that it lacks.
        fields = {key: x for key, x in fields.items() if x is not None}
        if isinstance(name := fields.get("name"), str):
            given = [fields[key] for key in ("arguments", "args", "input", "parameters") if key in fields]
            if given or fields.keys() <= {"name", "id", "type"}:
                return ToolUse(name, _decoded(given[0]) if given else None)
        elif len(fields) == 1:
            [(name, arguments)] = fields.items()
            if isinstance(arguments, dict) and all(isinstance(x, list) for x in arguments.values()):
                return ToolUse(name, arguments, lists_values=True)
    raise ValueError(f"holds {json.dumps(value, default=str):.60}, which is not a tool call. {FORMS}")


def _decoded(arguments: Any) -> Json:
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(arguments.strip() or "{}"), dict | None):
                require_whole_characters(value)
                return value or {}
    return arguments
