"""Renders messages by a model's chat template, and finds where the template puts an answer.

That place is outside the thinking block that R1-Distill, Qwen3-Thinking and OLMo-3-Think open, in gpt-oss's
`final` channel, and after the space that older Mistral templates write. The text was checked against these
models' real templates, without running their weights.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

from optikit.answers.thinking import CLOSING, OPENING
from optikit.core.disk.storage import Json
from optikit.core.errors import InputError, headline
from optikit.models.local.tool_calls import asks_for_tags, is_result, with_calls_as_text
from optikit.models.messages import Message

# Some templates write today's date, which would change scores from day to day. This is Llama 3.1's default.
DATE = datetime(2024, 7, 26)
_DATE_PARTS = {f"%{code}": DATE.strftime(f"%{code}") for code in "aAbBdHIjmMpSwyYzZ"}
_DATE_PARTS |= {"%-d": "26", "%e": "26", "%-m": "7", "%F": "2024-07-26", "%D": "07/26/24", "%T": "00:00:00"}
# transformers passes no functions to a template, so a macro hides its `strftime_now`.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('{code}', '{part}')" for code, part in _DATE_PARTS.items())
    + " }}{% endmacro %}\n"
)

_USER = {"role": "user", "content": "UserProbe"}
_ASSISTANT = {"role": "assistant", "content": "AnswerProbe"}
_TOOL: Json = {
    "type": "function",
    "function": {"name": "f", "description": "ToolProbe", "parameters": {"type": "object", "properties": {}}},
}
_PROBE_CALL = {
    "id": "probe0001",
    "type": "function",
    "function": {"name": "f", "arguments": {"a": "CallProbe"}},
}
_CALL = {"role": "assistant", "content": "", "tool_calls": [_PROBE_CALL]}
_RESULT = {"role": "tool", "tool_call_id": "probe0001", "content": "ResultProbe"}
_SYSTEM_ROLES = ("system", "developer")
_OPEN_THINKING = re.compile(rf"(?:{OPENING})\s*\Z")

Arrangement = Callable[[list[Message]], list[Message]]


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._arrangement = lru_cache(self._find_arrangement)
        self._moves_label = lru_cache(self._find_whether_label_moves)

    def before_reply(self, messages: list[Message]) -> str:
        """Return the text that the model writes on from. A last turn of the assistant's is continued."""
        return self.before_replies([messages])[0]

    def before_replies(self, chats: list[list[Message]], tools: Json = None) -> list[str]:
        chats = [self._arrangement(_roles(chat))(chat) for chat in map(self._with_calls, chats)]
        return [text for _, x in groupby(chats, _is_begun) for text in self._render_all(list(x), tools)]

    @cached_property
    def shows_tools(self) -> bool:
        return self._writes([_USER], _TOOL["function"]["description"])

    def _with_calls(self, chat: list[Message]) -> list[Message]:
        if not any(is_result(turn) or "tool_calls" in turn for turn in chat) or self._shows_calls:
            return chat
        return with_calls_as_text(chat, asks_for_tags(self._tokenizer))

    @cached_property
    def _shows_calls(self) -> bool:
        return self._writes([_USER, _CALL, _RESULT], "CallProbe", _RESULT["content"])

    def _writes(self, messages: list[Message], *texts: str) -> bool:
        try:
            [written] = self._render_all([messages], [_TOOL])
        except InputError:
            return False
        return all(text in written for text in texts)

    def before_label(self, messages: list[Message], text: str) -> str:
        """Turn the text before a reply into the one that a label follows, which is outside any thinking."""
        if _is_begun(messages):
            return text if text[-1:].isspace() else text + " "
        for_reply, for_label = self._endings
        if text.endswith(for_reply):
            return text.removesuffix(for_reply) + for_label
        # A message can turn thinking on, as `/think` does. The reply then lacks the empty thinking block.
        before_thinking, closed = re.split(OPENING, for_reply)[0], _OPEN_THINKING.sub("", text)
        return closed.removesuffix(before_thinking) + for_label if closed.endswith(before_thinking) else text

    def was_misread(self, messages: list[Message]) -> bool:
        """Return whether the template would drop one of these messages, or one turns its thinking on."""
        if any(is_result(turn) or not isinstance(turn.get("content"), str) for turn in messages):
            return False  # That release had no such messages.
        roles = _roles(messages)
        if ("developer" in roles or "system" in roles[1:]) and self._arrangement(roles) is not list:
            return True
        return self._moves_label("\n\n".join(_system_and_others(messages)[0]))

    def _find_whether_label_moves(self, system: str) -> bool:
        text = self.before_reply([{"role": "system", "content": system}, _USER])
        return not text.endswith(self._endings[0])

    @cached_property
    def is_adjusted(self) -> bool:
        """Whether the label's place, the system text or the date differs from a plain rendering."""
        for_reply, for_label = self._endings
        dated = "strftime_now" in self._tokenizer.get_chat_template()
        return for_reply != for_label or dated or self._arrangement(("system", "user")) is not list

    @cached_property
    def _endings(self) -> tuple[str, str]:
        """What follows the user's turn before a reply, and before a label.

        They are found once, on a probe. Whole prompts are not rendered with their answer, since older Mistral
        templates then drop the system message.
        """
        for_reply = self._render([_USER]).rpartition(_USER["content"])[2]
        try:
            answered = self._render([_USER, _ASSISTANT]).rpartition(_USER["content"])[2]
        except InputError:
            return for_reply, for_reply
        for_label = answered.rpartition(_ASSISTANT["content"])[0]
        # Where the model is not about to think, a label belongs where its reply starts.
        closed = re.search(rf"(?:{CLOSING})\s*\Z", for_reply) and not for_label.startswith(for_reply)
        needless = re.fullmatch(rf"{re.escape(for_reply)}(?:{OPENING})\s*(?:{CLOSING})\s*", for_label)
        return for_reply, for_reply if closed or needless else for_label

    def _find_arrangement(self, roles: tuple[str, ...]) -> Arrangement:
        """Return the least change to messages of these roles with which the template writes them all.

        A template either refuses a role that it does not know in that place, or drops its message.
        """
        probe = [{"role": role, "content": f"Probe{n}Text"} for n, role in enumerate(roles)]
        for arrange in list, _one_system_message:
            with suppress(InputError):
                if not _dropped(probe, self._render(arrange(probe))):
                    return arrange
        if dropped := _dropped(probe, self._render(_system_as_user(probe))):
            raise InputError(
                f"The model's chat template leaves out message {dropped[0] + 1}, which has the role "
                f"{roles[dropped[0]]!r}. Join its text to another message, or choose another model."
            )
        return _system_as_user

    def _render(self, messages: list[Message]) -> str:
        return self._render_all([messages])[0]

    def _render_all(self, chats: list[list[Message]], tools: Json = None) -> list[str]:
        """Most of the cost is for each call, so chats that end alike are rendered together."""
        from jinja2 import TemplateError

        begun = _is_begun(chats[0])
        try:
            return self._tokenizer.apply_chat_template(
                chats,
                tools=tools,
                tokenize=False,
                add_generation_prompt=not begun,
                continue_final_message=begun,
                chat_template=_FIXED_CLOCK + self._tokenizer.get_chat_template(tools=tools),
                enable_thinking=False,
                date_string=DATE.strftime("%d %b %Y"),
            )
        except (TemplateError, ValueError) as error:
            cause = headline(error)
            raise InputError(
                f"The model's chat template refuses the messages ({cause}). Change them, or pass --no-chat."
            ) from None


def _roles(messages: list[Message]) -> tuple[str, ...]:
    """Calls and their results are left out, since whether a template writes those is found apart."""
    return tuple(turn["role"] for turn in messages if not (is_result(turn) or "tool_calls" in turn))


def _is_begun(messages: list[Message]) -> bool:
    return messages[-1]["role"] == "assistant"


def opened_thinking(text: str) -> str:
    """Return the tag with which the text before a reply opens the model's thinking, or an empty text."""
    found = _OPEN_THINKING.search(text)
    return found[0] if found else ""


def _dropped(messages: list[Message], text: str) -> list[int]:
    return [n for n, turn in enumerate(messages) if turn["content"] not in text]


def _system_and_others(messages: list[Message]) -> tuple[list[str], list[Message]]:
    system = [turn["content"] for turn in messages if turn["role"] in _SYSTEM_ROLES]
    return system, [turn for turn in messages if turn["role"] not in _SYSTEM_ROLES]


def _one_system_message(messages: list[Message]) -> list[Message]:
    """Join all system and developer messages into a first system message."""
    system, turns = _system_and_others(messages)
    return [{"role": "system", "content": "\n\n".join(system)}, *turns] if system else turns


def _system_as_user(messages: list[Message]) -> list[Message]:
    """Join the system text to the first user turn."""
    system, turns = _system_and_others(messages)
    if not system:
        return turns
    first = next((n for n, turn in enumerate(turns) if turn["role"] == "user"), None)
    if first is None:
        return [{"role": "user", "content": "\n\n".join(system)}, *turns]
    turns[first] = turns[first] | {"content": "\n\n".join([*system, turns[first]["content"]])}
    return turns
