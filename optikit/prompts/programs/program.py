"""The candidate of a search on a program: one prompt for each name."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from optikit.core.disk.storage import Json
from optikit.core.errors import choices
from optikit.data.task import Example
from optikit.models.messages import Message
from optikit.prompts.prompt import Prompt


@dataclass(frozen=True)
class Demo:
    """A worked example: one call from a run that did well, with made-up values for its personal data."""

    input: str
    reply: str
    row: str
    """A hash of the row that it came from. That row is run without it, since it gives the answer away."""


@dataclass(frozen=True)
class NamedPrompt:
    name: str
    instruction: str
    examples: tuple[Demo, ...] = ()

    def messages(self, instruction: str, turns: list[Message]) -> list[Message]:
        """Return the instruction as the system message, the examples as turns, and then the call's own turns.

        With no turns, the instruction is itself the user's.
        """
        pairs = (pair for x in self.examples for pair in (("user", x.input), ("assistant", x.reply)))
        shown = [{"role": role, "content": text} for role, text in pairs]
        if not turns:
            return [*shown, {"role": "user", "content": instruction}]
        system = [{"role": "system", "content": instruction}] if instruction else []
        return [*system, *shown, *turns]


@dataclass(frozen=True)
class Program:
    prompts: tuple[NamedPrompt, ...]

    def __getitem__(self, name: str) -> NamedPrompt:
        if name not in self._by_name:
            raise KeyError(f"There is no prompt {name!r}. {choices(str(name), self.texts)}")
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, NamedPrompt]:
        return {prompt.name: prompt for prompt in self.prompts}

    @property
    def texts(self) -> dict[str, str]:
        return {prompt.name: prompt.instruction for prompt in self.prompts}

    def step(self, name: str) -> Prompt:
        shown = tuple(Example(demo.input, demo.reply) for demo in self[name].examples)
        return Prompt(self[name].instruction, (), shown).as_chat()

    def with_step(self, name: str, prompt: Prompt) -> "Program":
        """An edit can take examples away. New ones are calls, which only `changed` can add."""
        kept = tuple(demo for demo in self[name].examples if (demo.input, demo.reply) in prompt.examples)
        return self.changed(name, instruction=prompt.instruction, examples=kept)

    def chats(self, sent_as_user: Collection[str]) -> dict[str, list[Message]]:
        """Return each prompt's messages, with `{input}` for a call's text unless the prompt is sent alone."""
        row = [{"role": "user", "content": "{input}"}]
        return {
            x.name: x.messages(x.instruction, [] if x.name in sent_as_user else row) for x in self.prompts
        }

    def changed(self, name: str, **changes: Any) -> "Program":
        return Program(tuple(replace(x, **changes) if x.name == name else x for x in self.prompts))

    def without_row(self, row: str) -> "Program":
        kept = (replace(x, examples=tuple(d for d in x.examples if d.row != row)) for x in self.prompts)
        return Program(tuple(kept))

    def to_json(self) -> Json:
        return asdict(self)
