"""The problem of a single prompt, which adds what only one step can have: labels, layouts and readouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from optikit.core.disk.storage import Json, digest
from optikit.core.errors import Refused
from optikit.core.problem import Ask, Domain
from optikit.data.task import Example
from optikit.editing.personal import copies_personal_data, personal_last
from optikit.metrics.output import read_outputs
from optikit.models.local.checkpoint import Checkpoint
from optikit.models.sentences import DEFAULT_ENCODER
from optikit.prompts.evaluator import room_for
from optikit.prompts.prompt import Prompt
from optikit.prompts.spaces.prompt_params import PromptParams, VaryOptions
from optikit.prompts.text_problem import TextProblem
from optikit.readout.features import ENCODER
from optikit.readout.fitting import TOP_TOKENS, Fit, Observed
from optikit.readout.mix_shift import MixShift
from optikit.readout.retrieval import Retrieval

# A prompt that leaves an input less than this would be judged on scraps.
MIN_INPUT_TOKENS = 16


@dataclass(frozen=True)
class PromptProblem(TextProblem[Prompt]):
    """What a prompt method finds as `run.problem`: the start, the score set, and ways to read outputs.

    An output is the raw record that `run.evaluate` returns for one row, such as the labels'
    log-probabilities. `predict` turns outputs into answers, and `score` into the task's metric.

    Example:
        def search(self, run):
            problem = run.problem
            [outputs] = run.evaluate([problem.start])
            answers = problem.predict(problem.start, outputs)
            print(sum(problem.are_right(problem.examples, answers)), "answers are right")
    """

    vary: VaryOptions = field(default_factory=VaryOptions)
    """Which parts of the prompt are the parameters of `run.space`, as a `SpaceMethod` sets them."""
    instruction_only: bool = field(default=True, kw_only=True)
    """Whether the user gave only an instruction, and no system message, messages, template or `--answer`."""

    def domain(self, ask: Ask | None = None) -> Domain:
        paraphraser = self.helpers.paraphraser(self.vary.paraphraser)
        space = PromptParams(
            self.start, self.vary, lambda phrase: ask(paraphraser, phrase) if ask else (), self.fits
        )
        return Domain(space, space.start, (space.start,))

    @property
    def gives_probabilities(self) -> bool:
        """Whether outputs have each label's probability. If not, they only say which label a reply named."""
        return self.start.answer is None and self._model.scoring != "reply"

    @property
    def has_system_message(self) -> bool:
        """Whether a fixed system message, from `--system`, is sent before each prompt."""
        return bool(self._model.settings.get("system"))

    @property
    def may_fit_unasked(self) -> bool:
        """Whether a result may use offsets or a readout by default. Otherwise an application needs text."""
        return self.is_local and self.instruction_only

    @property
    def has_usual_chat_layout(self) -> bool:
        """Whether the start is a chat prompt only because the model is a chat model."""
        return self.instruction_only and self.start == self.start.as_chat()

    @property
    def own_texts(self) -> tuple[str, ...]:
        """The texts of the starting prompt and its labels, without any examples."""
        return replace(self.start, examples=()).render(""), *self.labels

    @property
    def shows_top_tokens(self) -> bool:
        """Whether outputs can show the likeliest next tokens, which a readout needs."""
        return self.gives_probabilities and self._model.shows_top_tokens

    @property
    def shows_states(self) -> bool:
        """Whether outputs can show the model's hidden states."""
        return self.gives_probabilities and self._model.shows_states

    @property
    def can_chat(self) -> bool:
        """Whether the instruction could be sent as the system message, with any examples as turns."""
        return self._model.reads_turns and not self._model.settings.get("system")

    def showing(self, prompt: Prompt, fit: Fit, encoder: str | None = None, depth: float = 1.0) -> Prompt:
        """Return a copy of the prompt whose outputs also record what a fit needs, such as hidden states.

        Args:
            prompt: The prompt that you will evaluate, and then pass to `fitted`.
            fit: What you will fit: "none", "offsets", "readout" or "states".
            encoder: The name of a sentence encoder whose vectors join the readout.
            depth: The share of the model's layers that may run. Below 1, the labels are not scored.
        """
        views = self._model.views(depth) if fit == "states" and self.shows_states else ()
        shallow = bool(views) and depth < 1
        reads_tokens = fit in ("readout", "states") and self.shows_top_tokens and not shallow
        return replace(
            prompt,
            top_tokens=TOP_TOKENS if reads_tokens else 0,
            vectors=(*views, *([ENCODER + encoder] if encoder else [])),
            vectors_only=shallow,
        )

    def retrieving(self, prompt: Prompt, count: int, encoder: str | None = None) -> Prompt:
        """Return a copy of the prompt that shows each input the rows of `pool` that are most like it.

        That costs no query. A row is never shown for itself, or for another of its group.

        Args:
            prompt: The prompt. Any examples that it has stay, and come first.
            count: How many rows to show. Fewer are shown where these would not fit.
            encoder: The name of a sentence encoder that finds them. The default is TF-IDF.
        """
        return replace(prompt, retrieval=Retrieval(count, encoder, self._pool_hash, self.max_prompt_tokens))

    @property
    def usual_encoder(self) -> str | None:
        """The sentence encoder that a method may load unasked. It has none unless the model needs torch."""
        return DEFAULT_ENCODER if self._model.checkpoint else None

    @cached_property
    def _pool_hash(self) -> str:
        return digest(self.pool, self.groups)

    def fitted(
        self, prompt: Prompt, examples: Sequence[Example], outputs: Sequence[Json], fit: Fit
    ) -> tuple[Prompt, float]:
        """Return the prompt with offsets or a readout fitted to these outputs, and its held-out score."""
        observed = self.observe(examples, outputs)
        return prompt.with_fit(observed.fitted(fit)), self.score_of(observed.held_out(fit), examples)

    def starting_from(self, candidate: Prompt, scored: Sequence[Prompt] = ()) -> "PromptProblem":
        """Only the words carry over. Offsets and readouts were fitted to them, and are fitted again."""
        words = "instruction", "examples", "template", "conversation"
        return replace(self, start=replace(self.start, **{name: getattr(candidate, name) for name in words}))

    def score_of(self, scores: np.ndarray, examples: Sequence[Example]) -> float:
        """Return the task's metric for an array [examples, labels], in which NaN stands for no answer."""
        said = ["" if np.isnan(row[0]) else self.labels[row.argmax()] for row in scores]
        return self.metric.of_set([example.label for example in examples], said)

    def observe(self, examples: Sequence[Example], outputs: Sequence[Json]) -> Observed:
        """Return the outputs and their right labels in the form that offsets or a readout are fitted to."""
        shift = MixShift.of(self.metric.of_set, self.labels)
        gold = [self.labels.index(x.label) for x in examples]
        return Observed.of(read_outputs(outputs), gold, len(self.labels), shift)

    @property
    def checkpoint(self) -> Checkpoint:
        """The model's weights, for methods that train a copy and pay with `run.charge`."""
        if not (self._model.can_train and self._model.checkpoint):
            raise Refused(
                f"{self._model.name} gives no gradients, so it cannot be trained. Give --model the name or "
                "folder of a local model."
            )
        return self._model.checkpoint

    @property
    def room(self) -> int:
        """The most tokens that a prompt and its input may take together."""
        return room_for(self._model, self.start)

    def fits(self, prompt: Prompt) -> bool:
        """Whether the prompt may be tried.

        It must have a place for the input, leave room for it, and be within any limit. Its instruction must
        not copy an e-mail address, a telephone number or a card number from the rows.
        """
        if prompt.lacking_variables or self._copies_personal_data(prompt.instruction):
            return False
        most = min(self.room - MIN_INPUT_TOKENS, self.max_prompt_tokens or self.room)
        return self.count_tokens(prompt)[0] <= most

    def for_showing(self, rows: Sequence[Example]) -> list[Example]:
        """Return the rows in the order in which to take examples from them.

        Rows with an e-mail address, a telephone number or a card number come after the others of their label.
        """
        return personal_last(rows, bool(self.labels))

    def _may_try(self, prompt: Prompt, request: str) -> bool:
        return self.fits(prompt)

    def _copies_personal_data(self, instruction: str) -> bool:
        if instruction == self.start.instruction:
            return False
        sources = chain(self._personal_texts(), *self.start.examples, *self.vary.spare_examples)
        return copies_personal_data(instruction, sources, self.own_texts)
