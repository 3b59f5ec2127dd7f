"""The `race` method. The best candidate so far is the champion, and variations of it are its rivals.

In each round, or heat, rivals are scored on growing slices of the score set, and the worse ones are dropped
after each slice. `prompts` has the race for one prompt, and `programs` for a program.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from optikit.core.budget import Budget, StopReason
from optikit.core.errors import Refused
from optikit.core.method import Several
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.programs.problem import ProgramProblem
from optikit.prompts.checks import require_labels, require_queries
from optikit.prompts.fitting import Fit
from optikit.prompts.method import PromptMethod
from optikit.prompts.problem import PromptProblem

from .first_revision import PromptTrack
from .halving import affordable, cost, lead, slice_sizes, winner, within_tokens
from .moves import Move
from .program_moves import ProgramMoves
from .programs import ProgramRace
from .prompts import PromptRace
from .tracks import SpaceTrack, Track


class Race(PromptMethod):
    """Searches the prompt's layout, wording and examples, and fits how its answer is read.

    In each round, changed prompts are scored on a few rows, and only the most promising go on to more rows.
    It is the default of `optimize`, and the method to try first. It also works on free text, without
    log-probabilities, on programs and on noisy functions, and it needs a budget of at least two score sets.
    """

    needs = "a labelled task, a program, or a noisy function"
    takes_functions = takes_programs = True

    fit: Fit = "states"
    """The most that may be fitted to the model's outputs. `offsets` allows a constant for each label.
    `readout` also allows a linear function of the likeliest next tokens, and `states` lets that use a local
    model's hidden states. The race uses only what the model can show, and keeps a fit only if it beats the
    text alone on held-out rows. With `none`, the result is plain text that can be pasted anywhere.
    """
    encoder: str | None = None
    """A sentence encoder whose vector for the input joins the readout, such as
    `sentence-transformers/all-MiniLM-L6-v2`. It runs on your machine, so it also serves a model that gives no
    probabilities.
    """
    moves: Several[Move] | None = None
    """The kinds of change to try. Join several with `+`. `template` changes the words around the instruction
    and the input, unless you gave your own template, and on a chat model it also tries the instruction as the
    system message. `edit` deletes or swaps a phrase or a sentence, but keeps half of the original text and
    every label that it names. `examples` shows rows of the score set, and then adds, replaces, drops and
    reorders them. It shows `shots` rows, or else up to 20 and at most a fifth of the score set, and
    `--shots 0` keeps your rows out of the prompt. `labels` respells the labels, such as `Card arrival` for
    `card_arrival`. `propose` adds a sentence that a helper model writes from four mistakes and the metric's
    feedback on them.

    The default is `template+edit+examples`, as far as `mode` and `shots` allow. `propose` joins them if the
    model is served or a function, or if you name a `proposer`. On a program the default is `propose+examples`
    in that case, and otherwise `edit+examples`.
    """
    proposer: str | None = None
    """The helper model for the move `propose`. It takes the same values, and has the same default, as the
    option `proposer` of `opro`.
    """
    shown_examples: PositiveInt = 8
    """On a program, the number of failed rows that the helper is shown for one rewrite."""
    candidates: PositiveInt = 24
    """The most changed prompts that race in one round."""
    evidence: NonNegativeFloat = 1.0
    """The lead, in standard errors, that a round's winner needs to replace the best so far. For a single
    prompt it is multiplied by `sqrt(2 ln n)`, where n counts the prompts tried, to allow for luck. A fit must
    lead the text alone by `evidence` standard errors.
    """
    patience: PositiveInt = 2
    """The search for a prompt ends after this many rounds in a row with no clear gain."""
    revision: int = Field(2, ge=1, le=2)
    """With 1, a single prompt is searched as in release 0.1.0: in one large round at a time, with no hidden
    states, and with no examples on a local model. A run that 0.1.0 began resumes that way without this
    option.
    """

    @model_validator(mode="after")
    def _proposer_is_used(self) -> Self:
        if self.proposer and self.moves and "propose" not in self.moves:
            raise ValueError(
                "proposer is used only by the move propose. Add propose to moves, or remove proposer"
            )
        if self.encoder and (self.fit in ("none", "offsets") or self.revision == 1):
            raise ValueError(
                "encoder is used only by a readout, which fit=none, fit=offsets and revision=1 leave out. "
                "Remove encoder or that option"
            )
        return self

    def check(self, problem: Problem, budget: Budget) -> None:
        require_queries(budget, 2 * len(problem.examples), "scoring the start and one candidate")
        if isinstance(problem, ProgramProblem):
            self._program_moves(problem)
        if isinstance(problem, PromptProblem) and self.encoder:
            require_labels(problem)
        if isinstance(problem, PromptProblem | ProgramProblem):
            return
        if len(problem.examples) == 1:
            raise Refused(
                "race compares repeated calls, so it needs a noisy function with repeats above 1. "
                "Use auto, local, optuna or nevergrad."
            )
        if given := sorted(self.model_fields_set - {"candidates", "evidence"}):
            raise Refused(
                f"{given[0]} is an option for prompts, but a function is being optimized. Remove it."
            )

    def search(self, run: Run) -> StopReason:
        if isinstance(run.problem, ProgramProblem):
            moves = ProgramMoves(run, self._program_moves(run.problem), self.proposer, self.shots)
            return ProgramRace(run, moves, self.evidence, self.shown_examples).search(
                self.candidates, self.patience
            )
        if not isinstance(run.problem, PromptProblem):
            return self._even_heats(run, SpaceTrack(run))
        first = run.revision(self.revision) == 1
        kinds = self.moves or self._usual_moves(run.problem, first)
        if first:
            return self._even_heats(run, PromptTrack(run, kinds, self.proposer, self.fit, self.evidence))
        race = PromptRace(run, kinds, self.proposer, self.fit, self.encoder, self.evidence)
        return race.search(self.candidates, self.patience)

    def _even_heats(self, run: Run, track: Track[Any]) -> StopReason:
        champion, stale = track.start, 0
        track.set_best(champion, track.examples([champion]))
        sizes = slice_sizes(len(run.problem.examples), track.least_slice)
        while count := affordable(run.remaining, sizes, self.candidates):
            entrants = itertools.islice(track.rivals(champion), count)
            rivals, cut = within_tokens(
                entrants, track.tokens, partial(cost, sizes=sizes), run.remaining_tokens
            )
            if not rivals:
                return StopReason.BUDGET if cut else StopReason.EXHAUSTED
            examples = track.examples([champion, *rivals])
            best = winner(rivals, track.merits, examples, sizes)
            if lead(track.merits(best, examples), track.merits(champion, examples)) > self.evidence:
                champion, stale = best, 0
                track.set_best(champion, examples)
            elif (stale := stale + 1) == self.patience and track.levels_off:
                return StopReason.PATIENCE
        return StopReason.BUDGET

    def _usual_moves(self, problem: PromptProblem, first_revision: bool) -> list[Move]:
        moves: list[Move] = ["template", "edit"]
        capable = self.proposer or not problem.is_local
        if (capable or not first_revision) and self.shots != 0 and self.mode != "instruction":
            moves.append("examples")
        if capable and self.mode != "examples":
            moves.append("propose")
        return moves

    def _program_moves(self, problem: ProgramProblem) -> Sequence[Move]:
        self.require_own_start()
        if self.encoder:
            raise Refused("encoder is used only by a readout, and a program has none. Remove encoder.")
        shows = problem.traced and self.shots != 0 and self.mode != "instruction"
        possible: list[Move] = ["propose", "edit", *["examples"] * shows]  # type: ignore[list-item]
        if odd := [move for move in self.moves or () if move not in possible]:
            raise Refused(
                f"The move {odd[0]} does not apply to this program. Choose from: {', '.join(possible)}."
            )
        unused = "propose" if problem.is_local and not self.proposer else "edit"
        return self.moves or [move for move in possible if move != unused]
