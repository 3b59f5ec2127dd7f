"""What a run has paid to learn about each candidate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from optikit.core.disk.storage import Json
from optikit.core.measurement import Measurement
from optikit.core.problem import Problem


@dataclass(slots=True)
class Evaluation:
    """One candidate, and its outputs so far by example key."""

    candidate: Any
    point: Any = None
    """The candidate's point in the problem's space, if the method gave one."""
    outputs: dict[str, Json] = field(default_factory=dict)
    queries: int = 0
    """The queries that the run had spent when the last output came."""
    score: float | None = None
    """The score on the whole score set, or `None` while an output is missing."""


class Evaluations:
    def __init__(self, problem: Problem, score_keys: list[str]) -> None:
        self._problem, self._keys = problem, score_keys
        self.by_key: dict[str, Evaluation] = {}
        self.complete = 0
        self.best: Evaluation | None = None
        """The best on the whole score set, and the earliest on a tie. So a lucky 8 out of 8 never wins."""

    def open(self, key: str, candidate: Any, point: Any) -> Evaluation:
        if key not in self.by_key:
            self.by_key[key] = Evaluation(candidate, point)
        return self.by_key[key]

    def score(self, evaluation: Evaluation, candidate: Any) -> None:
        """Score a candidate whose outputs are all in. Candidates that share outputs can differ in score."""
        outputs = evaluation.outputs
        if len(outputs) < len(self._keys) or not all(key in outputs for key in self._keys):
            return
        score = self._problem.score(candidate, self._problem.examples, [outputs[key] for key in self._keys])
        if evaluation.score is None:
            evaluation.score = score
            self.complete += 1
        if score > (-math.inf if self.best is None or self.best.score is None else self.best.score):
            self.best = Evaluation(candidate, score=score)

    def known_score(self, key: str, candidate: Any) -> float | None:
        """Return the score on as much of the score set as has been paid for."""
        paid = self._paid(key)
        return self._problem.score(candidate, *zip(*paid, strict=True)) if paid else None

    def measured(self, key: str, candidate: Any) -> Measurement | None:
        """Return the objectives and constraints, in the same way."""
        paid = self._paid(key)
        return self._problem.measure(candidate, *zip(*paid, strict=True)) if paid else None

    def scored(self) -> Iterator[tuple[Evaluation, float]]:
        """Yield each evaluation that has a score, be it only on a part of the score set."""
        for key, evaluation in self.by_key.items():
            score = (
                self.known_score(key, evaluation.candidate) if evaluation.score is None else evaluation.score
            )
            if score is not None:
                yield evaluation, score

    def _paid(self, key: str) -> list[tuple[Any, Json]]:
        outputs = self.by_key[key].outputs if key in self.by_key else {}
        pairs = zip(self._problem.examples, self._keys, strict=True)
        return [(example, outputs[key]) for example, key in pairs if key in outputs]
