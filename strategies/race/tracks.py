"""A track supplies a race's rivals and scores them. There is one for prompts and one for any space."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any, Protocol, TypeVar, get_args

import numpy as np

from optikit.core.run import Run
from optikit.core.storage import Json
from optikit.prompts.fitting import TOP_TOKENS, Fit
from optikit.prompts.metrics import Mean
from optikit.prompts.problem import PromptProblem
from optikit.tasks.split import drawn
from optikit.tasks.task import Example

from .halving import lead
from .moves import Moves, Rival

Point = TypeVar("Point")

FITS: tuple[Fit, ...] = get_args(Fit)
# A fit to fewer examples than these says little about a prompt.
LEAST_EXAMPLES, LEAST_FOR_A_LABEL = 25, 3


class Track(Protocol[Point]):
    start: Point
    least_slice: int
    levels_off: bool
    """Whether several heats without a gain mean that there is little more to find."""

    def rivals(self, champion: Point) -> Iterator[Point]: ...

    def examples(self, points: Sequence[Point]) -> Sequence[Any]:
        """Return the examples that all these points can be scored on, in the order of the slices."""

    def merits(self, point: Point, examples: Sequence[Any]) -> np.ndarray:
        """Evaluate the point. Return values whose mean is its score and whose spread is its uncertainty."""

    def tokens(self, point: Point) -> float:
        """Return the mean number of tokens in one query of this point."""

    def set_best(self, point: Point, examples: Sequence[Any]) -> None: ...


class SpaceTrack:
    least_slice, levels_off = 1, False

    def __init__(self, run: Run) -> None:
        self._run, self.start, self._given = run, run.start, iter(run.starts[1:])

    def rivals(self, champion: Any) -> Iterator[Any]:
        """Yield the user's other starts, and then three neighbours for each random point."""
        yield from self._given
        space, rng = self._run.space, self._run.rng
        for turn in itertools.count():
            near = None
            with suppress(NotImplementedError):
                near = space.neighbour(champion, rng) if turn % 4 else None
            yield space.sample(rng) if near is None else near

    def examples(self, points: Sequence[Any]) -> Sequence[Any]:
        return self._run.problem.examples

    def merits(self, point: Any, examples: Sequence[Any]) -> np.ndarray:
        run, candidate = self._run, self._run.space.decode(point)
        run.score(point, examples)  # So that the history has the point's parameters.
        pairs = zip(examples, run.evaluate([candidate], examples)[0], strict=True)
        return np.array([run.problem.score(candidate, [example], [output]) for example, output in pairs])

    def tokens(self, point: Any) -> float:
        return 0

    def set_best(self, point: Any, examples: Sequence[Any]) -> None:
        if np.isfinite(score := self._run.score(point, examples)):
            self._run.recommend(self._run.space.decode(point), score)


class PromptTrack:
    levels_off = True

    def __init__(self, run: Run, fit: Fit, evidence: float, moves: Moves) -> None:
        problem: PromptProblem = run.problem
        self._run, self._problem, self._evidence, self.rivals = run, problem, evidence, moves.rivals
        self.smooth = bool(problem.labels) and problem.gives_probabilities
        self._fits = [x for x in FITS[: FITS.index(fit) + 1] if x != "readout" or problem.shows_top_tokens]
        reads_out = self.smooth and "readout" in self._fits
        self.start = Rival(replace(problem.start, top_tokens=TOP_TOKENS * reads_out))
        self.least_slice = max(LEAST_EXAMPLES, LEAST_FOR_A_LABEL * len(problem.labels))
        by_row = problem.metric.takes("row")
        values = cache(lambda gold, _: [problem.metric.of_set([gold], [x]) for x in (*problem.labels, "")])
        self._answer_values = lambda example: values(example.label, by_row and example.input)

    def examples(self, points: Sequence[Rival]) -> Sequence[Example]:
        shown = {example for rival in points for example in rival.prompt.examples}
        rest = [example for example in self._problem.examples if example not in shown]
        return drawn(rest, len(rest), bool(self._problem.labels))

    def merits(self, point: Rival, examples: Sequence[Example]) -> np.ndarray:
        problem, [outputs] = self._problem, self._run.evaluate([point.prompt], examples)
        if self.smooth:
            return self._expected_score(problem.observe(examples, outputs).held_out(self._fits[-1]), examples)
        gold = [example.label for example in examples]
        return np.array(problem.metric.parts(gold, problem.predict(point.prompt, outputs)))

    def tokens(self, point: Rival) -> float:
        return fmean(self._problem.count_tokens(point.prompt, [x.input for x in self._problem.examples]))

    def set_best(self, point: Rival, examples: Sequence[Example]) -> None:
        """Recommend the prompt, with the best cross-validated fit if any clearly beats the plain text."""
        problem, (prompt, steps) = self._problem, point
        [outputs] = self._run.evaluate([prompt], examples)
        if self.smooth:
            observed = problem.observe(examples, outputs)
            held_out = {fit: observed.held_out(fit) for fit in self._fits}
            merits = {fit: self._expected_score(logprobs, examples) for fit, logprobs in held_out.items()}
            scores = {fit: problem.score(prompt, examples, [*map(_output, x)]) for fit, x in held_out.items()}
            # A fit that is only surer of itself can lead, so its answers must be better too.
            better = [fit for fit in self._fits if scores[fit] > scores["none"]]
            if leading := [fit for fit in better if lead(merits[fit], merits["none"]) > self._evidence]:
                fit = max(leading, key=lambda fit: merits[fit].mean())
                self._run.recommend(
                    observed.fitted(prompt, fit), scores[fit], [*steps, {"edit": "fit", "phrase": fit}]
                )
                return
        self._run.recommend(prompt, problem.score(prompt, examples, outputs), steps)

    def _expected_score(self, logprobs: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
        """Return each example's expected metric, if the answer were drawn by its probability."""
        gold = [example.label for example in examples]
        chances = np.column_stack([np.nan_to_num(np.exp(logprobs)), np.isnan(logprobs[:, 0])])  # Or no label.
        merits = (chances * list(map(self._answer_values, examples))).sum(axis=1)
        if isinstance(self._problem.metric.of_set, Mean):
            return merits
        counts = Counter(gold)  # The other metrics weigh every label the same.
        return merits * [len(gold) / len(counts) / counts[label] for label in gold]


def _output(logprobs: np.ndarray) -> Json:
    return None if np.isnan(logprobs[0]) else logprobs.tolist()
