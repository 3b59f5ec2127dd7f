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
from optikit.prompts.fitting import Fit
from optikit.prompts.method import PromptMethod, require_labels, require_queries
from optikit.prompts.problem import PromptProblem

from .first_revision import PromptTrack
from .halving import affordable, cost, lead, slice_sizes, winner, within_tokens
from .moves import Move
from .program_moves import ProgramMoves
from .programs import ProgramRace
from .prompts import PromptRace
from .tracks import SpaceTrack, Track


class Race(PromptMethod):
    """Races changes to the prompt, drops the losers early, and fits how the answer is read."""

    needs = "a labelled task, a program, or a noisy function"
    takes_functions = takes_programs = True

    fit: Fit = "states"
    """The most that may be fitted to the model's outputs: an offset for each label, also a readout of the
    likeliest next tokens, or a readout that may use a local model's hidden states too. With none, the result
    is plain text that can be pasted anywhere."""
    encoder: str | None = None
    """A sentence encoder whose vectors join the readout, such as sentence-transformers/all-MiniLM-L6-v2. With
    one, the model need show no probabilities."""
    moves: Several[Move] | None = None
    """The kinds of change to try. The default is template+edit+examples, where mode and shots allow them. If
    the model is served or a function, or a proposer is named, it also has propose. On a program the
    default is propose+examples with such a model, and otherwise edit+examples."""
    proposer: str | None = None
    """The model that writes sentences for the move propose. It takes the same values as in opro."""
    shown_examples: PositiveInt = 8
    """On a program, how many failed rows the helper is shown for one rewrite."""
    candidates: PositiveInt = 24
    """The most candidates that race in one round."""
    evidence: NonNegativeFloat = 1.0
    """How many standard errors a round's winner must lead the best so far by, to replace it. For one prompt
    this grows with the number of rivals that were tried. A fit must lead the plain text by as many."""
    patience: PositiveInt = 2
    """The search for a prompt ends after this many rounds in a row with no new best."""
    revision: int = Field(2, ge=1, le=2)
    """With 1, one prompt is searched as in release 0.1.0. A run that was begun by that release goes on so."""

    @model_validator(mode="after")
    def _proposer_is_used(self) -> Self:
        if self.proposer and self.moves and "propose" not in self.moves:
            raise ValueError("proposer belongs to the move propose. Add that to moves")
        if self.encoder and (self.fit in ("none", "offsets") or self.revision == 1):
            raise ValueError("encoder belongs to a readout. Drop fit and revision")
        return self

    def check(self, problem: Problem, budget: Budget) -> None:
        require_queries(budget, 2 * len(problem.examples), "scoring the start and one rival")
        if isinstance(problem, ProgramProblem):
            self._program_moves(problem)
        if isinstance(problem, PromptProblem) and self.encoder:
            require_labels(problem)
        if isinstance(problem, PromptProblem | ProgramProblem):
            return
        if len(problem.examples) == 1:
            raise Refused("It needs examples or noise seeds to race on. Use local, optuna or nevergrad.")
        if given := sorted(self.model_fields_set - {"candidates", "evidence"}):
            raise Refused(f"{given[0]} is an option for prompts, and this is a function. Drop it.")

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
            raise Refused("A program has no readout. Drop encoder.")
        shows = problem.traced and self.shots != 0 and self.mode != "instruction"
        possible: list[Move] = ["propose", "edit", *["examples"] * shows]  # type: ignore[list-item]
        if odd := [move for move in self.moves or () if move not in possible]:
            raise Refused(
                f"The move {odd[0]} does not apply to this program. Choose from: {', '.join(possible)}."
            )
        unused = "propose" if problem.is_local and not self.proposer else "edit"
        return self.moves or [move for move in possible if move != unused]
