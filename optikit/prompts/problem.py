"""What a prompt method is told: the start and the score set, and never a test example."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from optikit.core.errors import Refused
from optikit.core.problem import Ask, Domain, Problem
from optikit.core.storage import Json
from optikit.models.base import LanguageModel
from optikit.models.checkpoint import Checkpoint
from optikit.models.local import LocalModel
from optikit.prompts.metrics import grips_score
from optikit.prompts.paraphrase import Paraphraser
from optikit.prompts.prompt import Prompt
from optikit.prompts.prompt_params import Freedom, PromptParams
from optikit.tasks.task import Example

# A prompt that leaves an input less than this would be judged on scraps.
MIN_INPUT_TOKENS = 16


@dataclass(frozen=True)
class PromptProblem(Problem[Prompt, Example]):
    task: str
    labels: tuple[str, ...]
    _model: LanguageModel = field(repr=False)
    """For counting tokens. Outputs come only through the run."""
    device: str = "auto"
    """Where a method's own models, such as a paraphraser, should run."""
    freedom: Freedom = field(default_factory=Freedom)
    """What `domain` lets a method vary."""

    def domain(self, ask: Ask | None = None) -> Domain:
        paraphraser = Paraphraser(self.freedom.paraphraser, device=self.device)
        space = PromptParams(
            self.start, self.freedom, lambda phrase: ask(paraphraser, phrase) if ask else (), self.fits
        )
        return Domain(space, space.start, (space.start,))

    def predict(self, prompt: Prompt, outputs: Sequence[Json]) -> list[str]:
        logprobs = np.asarray(outputs) + np.asarray(prompt.offsets or 0.0)
        return [self.labels[index] for index in logprobs.argmax(axis=1)]

    def score(
        self, candidate: Prompt, examples: Sequence[Example], outputs: Sequence[Json], alpha: float = 0.0
    ) -> float:
        """Balanced accuracy, plus `alpha` times the entropy of the predictions."""
        return grips_score([example.label for example in examples], self.predict(candidate, outputs), alpha)

    @property
    def checkpoint(self) -> Checkpoint:
        """The model's weights, for methods that train a copy and pay with `run.charge`."""
        if type(self._model) is not LocalModel:
            raise Refused(f"{self._model.name} gives no gradients. Choose a model by name or folder.")
        return self._model.checkpoint

    @property
    def room(self) -> int:
        """The most tokens that the model reads before a label."""
        return self._model.room(self.start.labels)

    def count_tokens(self, prompt: Prompt, inputs: Sequence[str] = ("",)) -> list[int]:
        return self._model.count_tokens([prompt.render(text) for text in inputs])

    def fits(self, prompt: Prompt) -> bool:
        return self.count_tokens(prompt)[0] + MIN_INPUT_TOKENS <= self.room
