"""What a model takes and returns: messages and replies. Both are strings too, so plain text still works."""

import json
import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

from optikit.core.disk.storage import Json, digest
from optikit.core.errors import InputError
from optikit.core.meter import Bill

Message = dict[str, Json]
"""A turn in OpenAI's chat form: a `role` and its `content`, and perhaps `tool_calls` or a `tool_call_id`."""
ToolCall = dict[str, Json]
"""A call in OpenAI's chat form: an `id`, and a `function` with its `name` and its `arguments` as JSON."""
TopTokens = dict[str, float]
"""A mapping from a token to its log-probability."""
# OpenAI's, LangChain's, Anthropic's and Llama's name for a call's arguments.
ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")


class Chat(str):
    """A prompt that is a list of messages. As a string it is their texts, for a model that takes no turns."""

    messages: tuple[Message, ...]
    draw: Json
    """Tells apart requests for the same messages, where each needs a reply of its own. No model sees it."""

    def __new__(cls, messages: Iterable[Mapping[str, Json]], draw: Json = None) -> Self:
        turns = tuple(map(dict, messages))
        made = super().__new__(cls, "\n\n".join(map(said_in, turns)))
        made.messages, made.draw = turns, draw
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Chat, (self.messages, self.draw)


class Reply(str):
    """A reply's text as the model wrote it, which may include its thinking.

    A function that stands for a model may return one in place of a text, with the tokens that its provider
    counted. The function then takes `input_price` and `output_price`, and a cap on money.

    Example:
        def ask(messages):
            return optikit.Reply("Yes", input_tokens=120, output_tokens=1)
    """

    cut: bool
    """Whether it ended because it reached the limit on tokens."""
    tool_calls: tuple[ToolCall, ...]
    """The tools that it calls. They are no part of the text, which is then often empty."""
    input_tokens: int | None
    """The tokens that the provider read."""
    output_tokens: int | None
    """The tokens that it wrote, with any hidden reasoning."""

    def __new__(
        cls,
        text: str,
        cut: bool = False,
        tool_calls: Iterable[ToolCall] = (),
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
    ) -> Self:
        counts = input_tokens, output_tokens
        are_counts = counts == (None, None) or all(isinstance(x, Integral) and x >= 0 for x in counts)
        if not (are_counts and cut in (False, True) and isinstance(text, str)):
            raise InputError(
                "Give Reply a text, and two whole numbers by name, as in "
                'Reply("Yes", input_tokens=120, output_tokens=1).'
            )
        made = super().__new__(cls, text)
        made.cut, made.tool_calls = cut, tuple(tool_calls)
        made.input_tokens, made.output_tokens = counts
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Reply, (str(self),), vars(self)

    @property
    def message(self) -> Message:
        """The reply as the assistant's turn of a conversation."""
        if not self.tool_calls:
            return {"role": "assistant", "content": str(self)}
        return {"role": "assistant", "content": str(self) or None, "tool_calls": list(self.tool_calls)}


def tool_calls_in(message: Mapping[str, Json]) -> list[ToolCall]:
    """Return a message's calls in OpenAI's form. Some servers give no `id`, or the arguments as an object."""
    older = message.get("function_call")
    # Anthropic's calls are parts of the content.
    parts = [x for x in _parts(message) if x.get("type") == "tool_use"]
    given: Json = message.get("tool_calls") or ([{"function": older}] if older else parts)
    calls = []
    for n, call in enumerate(_objects(given, "name")):
        function = call["function"] if isinstance(call.get("function"), Mapping) else call
        name = str(function.get("name") or "")
        arguments: Json = next(filter(None, map(function.get, ARGUMENT_KEYS)), {})
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        # Other fields stay, since Gemini wants the signature of its thinking back with a call.
        others = call if "function" in call else {}
        call_id = str(call.get("id") or digest(name, arguments, n)[:9])  # Mistral takes only nine characters.
        calls.append(
            others | {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        )
    # No request could carry half of a character back.
    return calls and json.loads(re.sub(r"[\ud800-\udfff]", "\ufffd", json.dumps(calls, ensure_ascii=False)))


def content_of(message: Mapping[str, Json]) -> str:
    """Return a message's text, without any tool calls."""
    return "\n".join(str(x["text"]) for x in _parts(message) if x.get("text") is not None)


def _parts(message: Mapping[str, Json]) -> list[Json]:
    return _objects(message.get("content"), "text")


def _objects(value: Json, key: str) -> list[Json]:
    """Return one value or several as a list of objects. A bare value, such as a text, goes under `key`."""
    items = value if isinstance(value, list | tuple) else [value]
    return [x if isinstance(x, Mapping) else {key: x} for x in items]


def said_in(message: Mapping[str, Json]) -> str:
    """Return a message as one text, in which each tool call is a line such as `name({"a": 1})`."""
    content = content_of(message)
    calls = ["{name}({arguments})".format_map(call["function"]) for call in tool_calls_in(message)]
    return "\n".join([content, *calls] if content else calls)


def is_cut(reply: str) -> bool:
    return isinstance(reply, Reply) and reply.cut


def messages_of(prompt: str, system: str | None = None) -> list[Message]:
    """Return a prompt's messages. A plain prompt is one user message, after the system message if any."""
    if isinstance(prompt, Chat):
        return [dict(turn) for turn in prompt.messages]
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, {"role": "user", "content": prompt}]


def text_of(prompt: str, system: str | None = None) -> str:
    """Return a prompt as one text, for a model without a chat template."""
    return str(prompt if isinstance(prompt, Chat) else Chat(messages_of(prompt, system)))


def transcript(prompt: str) -> str:
    """Return a prompt for a person to read, with each message under its role."""
    turns = prompt.messages if isinstance(prompt, Chat) else ()
    return "\n\n".join(f"[{turn['role']}]\n{said_in(turn)}" for turn in turns) or prompt


def prompt_key(prompt: str) -> Json:
    """Return JSON that tells prompts apart, also where they differ only in who says what."""
    if not isinstance(prompt, Chat):
        return prompt
    return [*prompt.messages, prompt.draw] if prompt.draw else list(prompt.messages)


class Request(NamedTuple):
    """What is wanted of a model for each prompt of a batch."""

    labels: tuple[str, ...] = ()
    """The labels to give log-probabilities for. With none, the model writes a reply."""
    top_tokens: int = 0
    """How many of the likeliest next tokens to show beside the labels."""
    max_tokens: int = 0
    """The most tokens that a reply may have. A model that scores labels by replying may take 0 as unset."""
    grow: bool = False
    """Whether that limit is only a first guess, so that a reply which is cut is asked for with more room."""
    seed: int | None = None
    """With a seed the reply is drawn by chance, at a temperature of 1 unless one is given."""
    temperature: float | None = None
    """A program's own temperature for this call, which overrules the model's."""
    response_format: str | None = None
    """A program's own `response_format` for a server, as JSON."""
    tools: str | None = None
    """The tools that the model may call, as a JSON list in OpenAI's chat form."""
    body: str | None = None
    """All that a program's own client asks of a server, as JSON. It is sent in place of the prompt."""

    @property
    def key(self) -> dict[str, Json]:
        """The fields by which the store knows it. A program's own count only if they are set."""
        return {name: x for name, x in self._asdict().items() if x is not None or name == "seed"}


class StatesRequest(NamedTuple):
    """The hidden states that are wanted for each prompt of a batch."""

    views: tuple[str, ...]
    blank: str
    """The prompt with an empty input. The tokens that a prompt starts with alike are not pooled."""
    alone: bool = False
    """Whether the labels are left unscored, so that the later layers need not run."""


class Response(NamedTuple):
    """A model's answer to one prompt. Parts that were not asked for, or not given, are `None`."""

    reply: Reply | None = None
    logprobs: list[float] | None = None
    """The labels' log-probabilities, normalised over the labels."""
    top: TopTokens | None = None
    refused: str | None = None
    """The server's reason, if it will not answer this prompt."""
    grown: int = 0
    """The limit on tokens that the reply fitted, if the first limit was too low."""
    usage: Bill | None = None
    """What it cost, if the model knows better than an estimate from the texts. It is not stored."""
    tokens: int | None = None
    """All that was read and written for it, if that was recorded. A search counts it each time it is used."""
    spare: int = 0
    """How many more tokens than that were held for it."""
    body: Json = None
    """The server's whole answer, if the request had a `body`."""

    @property
    def is_cut(self) -> bool:
        return self.reply is not None and self.reply.cut

    def to_json(self) -> dict[str, Json]:
        """Return the parts that it has."""
        parts = {
            "reply": self.reply,
            "cut": self.is_cut or None,
            "tool_calls": None if self.reply is None else list(self.reply.tool_calls) or None,
            "logprobs": self.logprobs,
            "top": self.top,
            "refused": self.refused,
            "grown": self.grown or None,
            "tokens": self.tokens,
            "spare": self.spare or None,
            "body": self.body,
        }
        return {name: part for name, part in parts.items() if part is not None}

    @classmethod
    def from_json(cls, stored: Json) -> "Response":
        # Release 0.2.0 stored a text for a function of messages, and a list for a model that takes batches.
        if isinstance(stored, str):
            stored = {"reply": stored}
        elif isinstance(stored, list):
            stored = dict(zip(("reply", "logprobs", "top", "refused", "cut"), stored, strict=True))
        text = stored.get("reply")
        reply = None if text is None else Reply(text, stored.get("cut", False), stored.get("tool_calls", ()))
        return cls(reply, **{name: stored[name] for name in cls._fields[1:] if name in stored})
