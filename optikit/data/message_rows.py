"""Cells that hold a list of chat messages, in OpenAI's form or in ShareGPT's."""

import json
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal, Self

from optikit.core.disk.storage import Json, digest
from optikit.data.readers.values import as_text, is_list, json_within, native, require_whole_characters
from optikit.data.tools.calls import ToolUse, calls_in

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant")
RESULT_ROLES = ("tool", "function")
SHAREGPT_CALL = "function_call"
SHAREGPT_ROLES = {"human": "user", "observation": "tool"}
SHAREGPT_ROLES |= dict.fromkeys(("gpt", "chatgpt", SHAREGPT_CALL), "assistant")
CALL_KEYS = ("tool_calls", "function_call")
TEXT_PARTS = ("text", "input_text", "output_text")
# ShareGPT's names for the role and the content, and a turn's weight in fine-tuning.
NOT_SENT = ("from", "value", "weight")

Part = Literal["system", "reply"]
"""What the input may leave out: system messages that are the instruction, or a reply that is the label."""
Message = dict[str, Json]


class Dialogue(str):
    """An input that is more than a text. As a string it is what a model that takes no turns reads."""

    turns: tuple[Message, ...]
    """The row's history, as its application sent it."""
    question: str
    """The input as it would be if the history were only the user's last turn."""
    tools: list[Json] | None
    """The row's own tools, if the rows have a column of them."""

    def __new__(
        cls, text: str, turns: Sequence[Message] = (), question: str = "", tools: list[Json] | None = None
    ) -> Self:
        made = super().__new__(cls, text)
        made.turns, made.question, made.tools = tuple(turns), question, tools
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Dialogue, (str(self), self.turns, self.question, self.tools)

    def with_text(self, text: str) -> "Dialogue":
        return Dialogue(text, self.turns, self.question, self.tools)

    def after(self, messages: Sequence[Message]) -> list[Message]:
        """Return a prompt's messages for `question`, with the history in place of the last of them."""
        *before, asked = messages
        turns, at = list(self.turns), last_question(self.turns)
        if asked["content"] != text_in(turns[at]):  # The prompt puts words around it.
            turns[at] = turns[at] | {"content": asked["content"]}
        return with_history(before, turns)


def turns_of(text: str | None) -> tuple[Message, ...]:
    return text.turns if isinstance(text, Dialogue) else ()


def tools_of(text: str) -> list[Json] | None:
    return text.tools if isinstance(text, Dialogue) else None


def with_history(before: Sequence[Message], turns: Sequence[Message]) -> list[Message]:
    """Join two lists of messages, so that the system messages which open either still come first."""
    ours, theirs = (
        next((n for n, x in enumerate(some) if x["role"] not in SYSTEM_ROLES), len(some))
        for some in (before, turns)
    )
    return [*before[:ours], *turns[:theirs], *before[ours:], *turns[theirs:]]


def last_question(turns: Sequence[Message]) -> int:
    return max(n for n, turn in enumerate(turns) if turn["role"] == "user")


def is_messages(cell: Any) -> bool:
    return (
        is_list(cell)
        and all(isinstance(x, Mapping) and isinstance(_either(x, "role", "from"), str) for x in cell)
        and any(("content" in x or "value" in x) and _role(x) in ROLES for x in cell)
    )


def ends_in_reply(cell: Any) -> bool:
    return is_messages(cell) and _role(cell[-1]) == "assistant"


def ends_in_call(messages: Any) -> bool:
    last = messages[-1]
    is_call = any(_call_fields(last).values())
    return _role(last) == "assistant" and (is_call or _written_role(last) == SHAREGPT_CALL)


def reply_in(messages: Any) -> str:
    return text_in(messages[-1]) if ends_in_reply(messages) else ""


def calls_of(message: Mapping[str, Any]) -> list[ToolUse]:
    if _written_role(message) == SHAREGPT_CALL:
        return calls_in(native(json_within(text := _content(message))) or {"value": text})
    return calls_in(next(filter(None, _call_fields(message).values()), []))


def system_in(cell: Any) -> str:
    """Return the system messages that open a conversation. A later one is a turn like any other."""
    found = _opening(cell) if is_messages(cell) else []
    # Evals write worked examples as system messages with names.
    lines = (f"{x['name']}: {text_in(x)}" if x.get("name") else text_in(x) for x in found)
    return "\n".join(lines).strip()


def input_in(messages: Any, without: Collection[Part]) -> str:
    """Return the one message that is left, or else a `role: text` line for each.

    If it is the assistant's turn to answer those, the lines are a `Dialogue`, which keeps the messages too.
    """
    kept = messages[:-1] if "reply" in without and ends_in_reply(messages) else messages
    kept = kept[len(_opening(kept)) :] if "system" in without else kept
    kept = [x for x in kept if _role(x) not in SYSTEM_ROLES or text_in(x)]
    require_whole_characters(kept)
    if len(kept) == 1:
        return _said(kept[0])
    lines = "\n".join(f"{x.get('name') or _role(x)}: {_said(x)}" for x in kept)
    roles = list(map(_role, kept))
    if "user" not in roles or roles[-1] == "assistant" or not {*roles} <= {*ROLES, *RESULT_ROLES}:
        return lines
    turns = _as_sent(kept)
    return Dialogue(lines, turns, text_in(turns[last_question(turns)]))


def text_in(message: Mapping[str, Any]) -> str:
    """Return a message's text, without any tool calls."""
    return "" if _written_role(message) == SHAREGPT_CALL else _content(message)


def _call_fields(message: Mapping[str, Any]) -> dict[str, Json]:
    """Data sets often keep calls as JSON in a text, since their arguments differ from row to row."""
    cells = {key: native(message.get(key)) or None for key in CALL_KEYS if key in message}
    spelled = {key: native(json_within(x)) for key, x in cells.items() if isinstance(x, str)}
    return cells | {key: x or None for key, x in spelled.items() if x is not None}


def _opening(messages: Any) -> list[Any]:
    return list(takewhile(lambda x: _role(x) in SYSTEM_ROLES, messages))


def _said(message: Mapping[str, Any]) -> str:
    return "\n".join(filter(None, [text_in(message), *map(str, calls_of(message))]))


def _as_sent(messages: Sequence[Mapping[str, Any]]) -> list[Message]:
    """Return the messages in OpenAI's chat form. Those that have it already stay as they are."""
    turns, unanswered = [], list[str]()
    for number, message in enumerate(messages):
        fields = native(message) | _call_fields(message)
        turn = {key: x for key, x in fields.items() if x not in (None, []) and key not in NOT_SENT}
        turn["role"], content, calls = _role(message), turn.get("content"), calls_of(message)
        parts = content if isinstance(content, list) and not _is_data(content) else []
        if not (parts and all(x["type"] == "text" and isinstance(x.get("text"), str) for x in parts)):
            turn["content"] = text_in(message) or (content if calls else "")
        if calls and "function_call" not in turn:
            written = turn["tool_calls"] if isinstance(turn.get("tool_calls"), list) else [{}] * len(calls)
            turn["tool_calls"] = [
                _call_as_sent(one, call, digest(number, n)[:9])  # Mistral takes only nine characters.
                for n, (one, call) in enumerate(zip(written, calls, strict=True))
            ]
            unanswered = [call["id"] for call in turn["tool_calls"]]
        elif turn["role"] == "tool" and unanswered:
            turn.setdefault("tool_call_id", unanswered.pop(0))
        turns.append(turn)
    return turns


def _call_as_sent(written: Json, call: ToolUse, spare_id: str) -> Json:
    """Data sets often give a call no id, and its arguments as an object."""
    own = written if isinstance(written, dict) else {}
    function = own.get("function")
    if own.get("id") and isinstance(function, dict) and isinstance(function.get("arguments"), str):
        return own
    return call.in_chat_form(own.get("id") or spare_id)


def _either(fields: Mapping[str, Any], key: str, other: str) -> Any:
    """Parquet gives every record all the keys, with `None` for those that it lacks."""
    return fields.get(other) if fields.get(key) is None else fields[key]


def _written_role(message: Mapping[str, Any]) -> str:
    return _either(message, "role", "from").strip().casefold()


def _role(message: Mapping[str, Any]) -> str:
    role = _written_role(message)
    return SHAREGPT_ROLES.get(role, role)


def _content(message: Mapping[str, Any]) -> str:
    content = _either(message, "content", "value")
    if _role(message) in RESULT_ROLES and _is_data(content):
        return as_text(json.dumps(native(content), ensure_ascii=False, default=str))
    parts = content if is_list(content) else [{"type": "text", "text": content}]
    if not all(isinstance(x, Mapping) and x.get("type") in TEXT_PARTS for x in parts):
        raise ValueError(
            "holds an image, a file or another part that is no text. Give only text, and any tool calls in "
            "OpenAI's form."
        )
    if not all("text" in part or "value" in part for part in parts):
        raise ValueError("has a part with no text. Put each part's text under `text` or `value`.")
    return "".join(as_text(_either(part, "text", "value")) for part in parts)


def _is_data(content: Any) -> bool:
    """Whether a tool's result is an object or a list of its own, and not a list of a message's parts."""
    if is_list(content):
        return not (len(content) and all(isinstance(x, Mapping) and "type" in x for x in content))
    return isinstance(content, Mapping)
