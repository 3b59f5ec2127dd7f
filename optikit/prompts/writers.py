"""Helpers that put a request in words to a model that writes, such as a served one."""

import re
from typing import Any

from optikit.models.base import Sampler, estimated_tokens
from optikit.prompts.paraphrase import BEAMS, tidy

PROPOSER_CALLS = 20
PARAPHRASES = (
    "Say this fragment of an instruction in {count} other ways. Keep its meaning, its language "
    'and its place in a sentence. Write one on each line, and nothing else.\n\n"{phrase}"'
)


class Proposer:
    max_calls: int | None = PROPOSER_CALLS

    def __init__(self, model: Any, max_tokens: int) -> None:
        self._model, self._max_tokens = model, max_tokens
        self.samples = isinstance(model, Sampler)

    @property
    def identity(self) -> str | None:
        return self._model.identity and f"{type(self).__name__} {self._model.identity} {self._max_tokens}"

    def reply(self, request: str, seed: int) -> Any:
        if self.samples:
            return self._model.sample(request, self._max_tokens, seed)
        return self._model.generate([request], self._max_tokens)[0]


class ServedParaphraser(Proposer):
    """A server has no beams, so it is asked for a list."""

    max_calls = None

    def __init__(self, model: Any) -> None:
        super().__init__(model, 0)
        self.samples = False

    def reply(self, request: str, seed: int) -> list[str]:
        limit = 2 * estimated_tokens(request) + 6
        [reply] = self._model.generate([PARAPHRASES.format(count=BEAMS, phrase=request)], BEAMS * (limit + 4))
        lines = (re.sub(r"^\s*(\d+[.)]|[-*•])\s+", "", line) for line in reply.splitlines())
        # A line that ends in a colon introduces the list.
        found = (
            tidy(line, request) for line in lines if request.endswith(":") or not line.rstrip().endswith(":")
        )
        return [text for text in dict.fromkeys(found) if text and estimated_tokens(text) <= limit][:BEAMS]
