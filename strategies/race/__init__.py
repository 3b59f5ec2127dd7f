"""The `race` method. The best candidate so far is the champion, and variations of it are its rivals.

In each round, or heat, rivals are scored on growing slices of the score set, and the worse half is dropped
after each slice. The winner replaces the champion only if it clearly beats it.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from optikit.core.budget import Budget, StopReason
from optikit.core.errors import Refused
from optikit.core.method import Several
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.programs.problem import ProgramProblem
from optikit.prompts.fitting import Fit
from optikit.prompts.method import PromptMethod, require_queries
from optikit.prompts.problem import PromptProblem

from .halving import affordable, cost, lead, slice_sizes, winner
from .moves import Move, Moves
from .program_moves import ProgramMoves
from .programs import ProgramRace
from .tracks import PromptTrack, SpaceTrack, Track


class Race(PromptMethod):
    """Races changes to the prompt, drops the losers early, and fits how the answer is read."""

    needs = "a labelled task, a program, or a noisy function"
    takes_functions = takes_programs = True

    fit: Fit = "readout"
    """The most that may be fitted to the model's outputs: an offset for each label, or also a readout of the
    likeliest next tokens. With none, the result is plain text that can be pasted anywhere."""
    moves: Several[Move] | None = None
    """The kinds of change to try. The default is template+edit. If the model is served or a function, or a
    proposer is named, it also has examples and propose, where mode and shots allow them. On a program the
    default is propose+examples with such a model, and otherwise edit+examples."""
    proposer: str | None = None
    """The model that writes sentences for the move propose. It takes the same values as in opro."""
    shown_examples: PositiveInt = 8
    """On a program, how many failed rows the helper is shown for one rewrite."""
    candidates: PositiveInt = 24
    """The most candidates that race in one round."""
    evidence: NonNegativeFloat = 1.0
    """How many standard errors a round's winner must lead the best so far by, to replace it. A fit must lead
    the plain text by as many."""
    patience: PositiveInt = 2
    """The search for a prompt ends after this many rounds in a row with no new best."""

    @model_validator(mode="after")
    def _proposer_is_used(self) -> Self:
        if self.proposer and self.moves and "propose" not in self.moves:
            raise ValueError("proposer belongs to the move propose. Add that to moves")
        return self

    def check(self, problem: Problem, budget: Budget) -> None:
        require_queries(budget, 2 * len(problem.examples), "scoring the start and one rival")
        if isinstance(problem, ProgramProblem):
            self._program_moves(problem)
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
        track, stale = self.track(run), 0
        champion = track.start
        track.set_best(champion, track.examples([champion]))
        sizes = slice_sizes(len(run.problem.examples), track.least_slice)
        while count := affordable(run.remaining, sizes, self.candidates):
            entrants = itertools.islice(track.rivals(champion), count)
            rivals, cut = _within_tokens(entrants, track, sizes, run.remaining_tokens)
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

    def track(self, run: Run) -> Track[Any]:
        if isinstance(run.problem, PromptProblem):
            moves = Moves(run, self.moves or self._usual_moves(run.problem), self.proposer)
            return PromptTrack(run, self.fit, self.evidence, moves)
        return SpaceTrack(run)

    def _usual_moves(self, problem: PromptProblem) -> list[Move]:
        moves: list[Move] = ["template", "edit"]
        if self.proposer or not problem.is_local:
            if self.shots != 0 and self.mode != "instruction":
                moves.append("examples")
            if self.mode != "examples":
                moves.append("propose")
        return moves

    def _program_moves(self, problem: ProgramProblem) -> Sequence[Move]:
        self.require_own_start()
        shows = problem.traced and self.shots != 0 and self.mode != "instruction"
        possible: list[Move] = ["propose", "edit", *["examples"] * shows]  # type: ignore[list-item]
        if odd := [move for move in self.moves or () if move not in possible]:
            raise Refused(
                f"The move {odd[0]} does not apply to this program. Choose from: {', '.join(possible)}."
            )
        unused = "propose" if problem.is_local and not self.proposer else "edit"
        return self.moves or [move for move in possible if move != unused]


def _within_tokens(
    entrants: Iterator[Any], track: Track[Any], sizes: list[int], tokens: float
) -> tuple[list[Any], bool]:
    """Return the rivals that the tokens can pay for in this heat, and whether any had to be left out."""
    if tokens == math.inf:
        return list(entrants), False
    rivals: list[Any] = []
    prices = []
    for rival in entrants:
        prices.append(track.tokens(rival))
        if cost(prices, sizes) > tokens:
            return rivals, True
        rivals.append(rival)
    return rivals, False
