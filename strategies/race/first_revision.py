"""The race for one prompt as release 0.1.0 ran it, so that its journals replay and its figures repeat.

Every heat is as large as the budget allows, and takes a rival from each kind of move in turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from optikit.core.run import Run
from optikit.prompts.fitting import Fit
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.split import drawn
from optikit.tasks.task import Example

from ..shuffling import permuted
from .moves import MOST_SHOTS, Changes, Move, Moves, Rival
from .scoring import FITS, Scorer

LEAST_EXAMPLES, LEAST_FOR_A_LABEL, SETS_OF_EXAMPLES = 25, 3, 2


class PromptTrack:
    levels_off = True

    def __init__(
        self, run: Run, moves: Sequence[Move], proposer: str | None, fit: Fit, evidence: float
    ) -> None:
        problem: PromptProblem = run.problem
        self._run, self._problem, self._evidence, self._scorer = run, problem, evidence, Scorer(run)
        self.rivals = _EvenMoves(run, moves, proposer).in_turn
        most = min(fit, "readout" if problem.shows_top_tokens else "offsets", key=FITS.index)
        self._fits = FITS[: FITS.index(most) + 1]
        self.start = Rival(
            problem.showing(problem.start, self._fits[-1]) if problem.labels else problem.start
        )
        self.least_slice = max(LEAST_EXAMPLES, LEAST_FOR_A_LABEL * len(problem.labels))

    def examples(self, points: Sequence[Rival]) -> Sequence[Example]:
        return self._scorer.rows(*points)

    def merits(self, point: Rival, examples: Sequence[Example]) -> np.ndarray:
        if not self._scorer.smooth:
            return self._scorer.merits(point.prompt, examples, 0)
        observed = self._problem.observe(examples, self._scorer.outputs(point.prompt, examples))
        return self._scorer.expected(np.nan_to_num(np.exp(observed.held_out(self._fits[-1]))), examples)

    def tokens(self, point: Rival) -> float:
        return self._scorer.tokens(point)

    def set_best(self, point: Rival, examples: Sequence[Example]) -> None:
        best, _ = self._scorer.with_best_fit(point, examples, self._fits, self._evidence)
        self._run.recommend(best.candidate, best.score, best.steps)


class _EvenMoves(Moves):
    def in_turn(self, champion: Rival) -> Iterator[Rival]:
        self._tried.add(prompt := champion.prompt)
        self._chats = False
        every = {
            "template": self._template(prompt),
            "edit": self._edit(prompt),
            "examples": self._drawn(prompt),
            "labels": self._labels(prompt),
            "propose": self._proposed(prompt),
        }
        streams = [self._untried(every[kind]) for kind in self._kinds]
        while streams:
            stream = streams.pop(0)
            if change := next(stream, None):
                streams.append(stream)
                yield Rival(change[0], (*champion.steps, change[1]))

    def _drawn(self, prompt: Prompt) -> Changes:
        examples, labels = self._problem.examples, self._problem.labels
        shots = len(self._problem.start.examples) or min(len(labels) or MOST_SHOTS, MOST_SHOTS)
        for _ in range(min(SETS_OF_EXAMPLES, len(examples) // 5 // shots) * (prompt.labels == labels)):
            shown = drawn(permuted(examples, self._run.rng), shots, bool(labels))
            yield replace(prompt, examples=shown), {"edit": "show", "phrase": f"{shots} examples"}

    def _proposed(self, prompt: Prompt) -> Changes:
        _, wrong = Scorer(self._run).faults(Rival(prompt), 0)
        yield from self._propose(prompt, {row: wrong[row] for row in self._problem.examples if row in wrong})
