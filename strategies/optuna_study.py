"""An Optuna study that is taken through a run, one batch of trials at a time."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from optikit.core.disk.storage import Json
from optikit.core.run import Run
from optikit.spaces.branch import is_conditional
from optikit.spaces.optuna_bridge import distribution, named_constraints, new_study
from optikit.spaces.params import as_parameter
from optikit.spaces.scalars import is_move

if TYPE_CHECKING:
    import optuna

# The search for an unscored point takes this many steps from the repeated one, and then random draws.
MOST_STEPS, DRAWS_FOR_EACH_POINT, MOST_DRAWS = 20, 20, 20_000


def quiet_optuna() -> AbstractContextManager[Any]:
    import optuna

    return warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning)


class Study:
    """`slices` is the number of parts of the score set after which the pruner may drop a trial."""

    def __init__(self, run: Run, sampler: Callable[[], Any], pruner: Any, slices: int) -> None:
        self._run, self._space, self._sampler, self._pruner = run, as_parameter(run.space), sampler, pruner
        self._slices = min(slices, len(run.problem.examples))
        self._scalars = {name: scalar.describe() for name, scalar in self._space.scalars().items()}
        always_used = {} if is_conditional(self._space) else self._scalars
        self._distributions = {name: distribution(scalar) for name, scalar in always_used.items()}
        self.exhausted = self._was_stuck = False
        self.best: tuple[float, Any] = -math.inf, None
        """The best score so far, and its point."""
        self.scores: dict[str, float] = {}
        """The score of each distinct point."""
        self._open(run.starts)

    def learn(self, points: Iterable[Any]) -> None:
        """Add those of the points that have a value already, and try the others next."""
        from optuna.trial import create_trial

        for point in points:
            if not self._run.is_scored(point):
                self.enqueue(point)
                continue
            flat, score = self._space.flatten(point), self._run.score(point)
            if score > -math.inf and _key(flat) not in self.scores:
                values, constraints = self._note(point, flat, score)
                used = {
                    name: self._distributions.get(name) or distribution(self._scalars[name]) for name in flat
                }
                self._study.add_trial(
                    create_trial(params=flat, distributions=used, values=values, constraints=constraints)
                )

    def enqueue(self, point: Any) -> None:
        self._study.enqueue_trial(self._space.flatten(point))

    def step(self) -> None:
        run = self._run
        trials = [self._study.ask(self._distributions) for _ in range(run.batch_size)]
        points = [self._space.assemble(_Suggestions(trial, self._scalars)) for trial in trials]
        # Once a sampler only repeats itself, each repeat is followed by a new point near it.
        self._was_stuck = self._was_stuck or run.is_stuck()
        repeats = [point for point in points if run.is_scored(point)] if self._was_stuck else []
        self._score(list(zip(trials, points, strict=True)))
        for point in repeats:
            self._enqueue_unscored(point)

    def _open(self, points: Iterable[Any]) -> None:
        directions = ["maximize"] * self._run.problem.objectives
        self._study = new_study("optikit", directions, sampler=self._sampler(), pruner=self._pruner)
        # A sampler with no points left calls `stop`. Optuna's own raises outside `Study.optimize`.
        self._study.stop = lambda: setattr(self, "exhausted", True)  # type: ignore[method-assign]
        self.learn(points)

    def _note(self, point: Any, flat: Json, score: float) -> tuple[list[float], dict[str, float]]:
        """Keep a point's score, and return its values and constraints as Optuna takes them."""
        self.scores[_key(flat)] = score
        self.best = max(self.best, (score, point), key=lambda pair: pair[0])
        problem = self._run.problem
        if problem.candidates_are_points and (found := self._run.measured(point)):
            return [problem.sign * value for value in found.values], named_constraints(found.constraints)
        return [score], {}

    def _score(self, running: list[tuple["optuna.Trial", Any]]) -> None:
        from optuna.trial import TrialState

        examples = self._run.problem.examples
        for step in range(1, self._slices + 1):
            part = examples[: len(examples) * step // self._slices]
            scores, kept = self._run.score_many([point for _, point in running], part), []
            if self._run.problem.objectives != len(self._study.directions):  # The first value has come.
                self._open([*(point for _, point in running), *self._run.starts])
                return
            for (trial, point), score in zip(running, scores, strict=True):
                if score == -math.inf:
                    self._study.tell(trial, state=TrialState.FAIL)
                elif step == self._slices:
                    values, constraints = self._note(point, trial.params, score)
                    for name, constraint in constraints.items():
                        trial.set_constraint(name, constraint)
                    self._study.tell(trial, values)
                else:
                    trial.report(score, step)
                    if trial.should_prune():
                        self._study.tell(trial, state=TrialState.PRUNED)
                    else:
                        kept.append((trial, point))
            running = kept

    def _enqueue_unscored(self, point: Any) -> None:
        run, space = self._run, self._space
        for attempt in range(MOST_STEPS + int(min(DRAWS_FOR_EACH_POINT * space.size, MOST_DRAWS))):
            if not (attempt < MOST_STEPS and is_move(space, point := space.neighbour(point, run.rng))):
                point = space.sample(run.rng)
            if not run.is_scored(point):
                self.enqueue(point)
                return
        self.exhausted = True


def _key(flat: Json) -> str:
    return str(sorted(flat.items()))


class _Suggestions(dict[str, Any]):
    """A trial's parameters. Those of a branch are drawn only when the branch is chosen."""

    def __init__(self, trial: "optuna.Trial", scalars: dict[str, Json]) -> None:
        super().__init__(trial.params)
        self._trial, self._scalars = trial, scalars

    def __missing__(self, name: str) -> Any:
        kind, one = self._scalars[name]["kind"], distribution(self._scalars[name])
        if kind == "Choice":
            return self._trial.suggest_categorical(name, one.choices)
        suggest = self._trial.suggest_int if kind == "Int" else self._trial.suggest_float
        return suggest(name, one.low, one.high, step=one.step, log=one.log)
