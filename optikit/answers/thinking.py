"""Removes a model's thinking from its reply.

Beside the text between its tags, that is all before a closing tag that nothing opened, all after an opening
tag that starts a line and is never closed, and every channel of gpt-oss except `final`.
"""

import re
from collections.abc import Collection

_NAMES = "think|thinking|reasoning|thought"
OPENING = rf"<(?:{_NAMES})>|\[THINK\]|<\|channel>thought|<\|START_THINKING\|>"
CLOSING = rf"</(?:{_NAMES})>|\[/THINK\]|<channel\|>|<\|END_THINKING\|>"
# A tag in backticks is one that the reply talks about.
_TAG = re.compile(rf"(?<!`)(?:(?P<opening>{OPENING})|{CLOSING})", re.IGNORECASE)

_CHANNEL = "<|channel|>"
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final[^<]*+(?:<\|constrain\|>[^<]*+)?<\|message\|>")
_END_OF_MESSAGE = re.compile(r"<\|(?:return|end|call)\|>")


def thinking_tokens(special: Collection[str]) -> set[str]:
    """Return those of a tokenizer's special tokens that tell a model's thinking from its answer."""
    channels = {_CHANNEL, "<|message|>", "<|start|>", "<|end|>"} if _CHANNEL in special else set()
    return {token for token in special if token in channels or _TAG.fullmatch(token) or token == "<|channel>"}


def without_thinking(reply: str) -> str:
    """Return what a reply says outside its thinking. Thinking that is never closed runs to the end."""
    text, start, thinking = _final_channel(reply), 0, False
    kept: list[str] = []
    last_closing = max((tag.start() for tag in _TAG.finditer(text) if not tag["opening"]), default=-1)
    for tag in _TAG.finditer(text):
        if tag["opening"] and not thinking:
            if tag.start() > last_closing and text[start : tag.start()].rpartition("\n")[2].strip():
                break  # A tag in the middle of a line that is never closed is one that the reply talks about.
            kept.append(text[start : tag.start()])
        elif not tag["opening"] and not thinking:
            kept.clear()  # The chat template wrote the opening tag, so all before this was thinking.
        start, thinking = tag.end(), bool(tag["opening"])
    return "".join(kept if thinking else [*kept, text[start:]]).strip()


def _final_channel(reply: str) -> str:
    """gpt-oss thinks in one channel and answers in another."""
    if _CHANNEL in reply:
        *before, final = _FINAL_CHANNEL.split(reply)
        return _END_OF_MESSAGE.split(final if before else reply.partition(_CHANNEL)[0], maxsplit=1)[0]
    # A server that drops special tokens leaves the channels' names run together with the text.
    return reply.rpartition("assistantfinal")[2] if reply.lstrip().startswith("analysis") else reply
