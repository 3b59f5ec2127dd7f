"""pycma's lq-CMA-ES (Hansen, 2019), in which a quadratic model spares most of a generation's calls."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..cube import Cube, Position

# A quadratic model of more numbers than this takes too long to fit.
MOST_MODELLED = 20
# The model forgets all but a few hundred points anyway.
MOST_LEARNED = 1000
LAST_STEP = 1e-9
# A search ends when its losses agree to this share of their size.
PRECISION = 1e-12


@contextmanager
def quiet_cma() -> Iterator[None]:
    """Hide pycma's warnings, which are about flat losses and settings that the user did not choose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(cma|cobyqa|scipy|numpy)\b")
        yield


class LqCma:
    """One search from `start`. Its population is `growth` times the usual one, or what the workers need."""

    def __init__(self, cube: Cube, start: Position, step: float, growth: int = 1) -> None:
        import cma

        run, self._cube = cube.run, cube
        usual = (4 + int(3 * math.log(cube.dimensions))) * growth
        tolerance = PRECISION * abs(min((loss for _, loss in cube.known.values()), default=0))
        options = {
            "popsize": run.workers * math.ceil(usual / run.workers),
            "bounds": [0, 1],
            "tolx": LAST_STEP,
            "tolfun": tolerance,
            "tolfunhist": tolerance,
            "randn": lambda *shape: run.rng.standard_normal(shape),
            "seed": math.nan,  # Any other seeds NumPy's global generator.
            "signals_filename": "",
            "verbose": -9,
        }
        self._strategy = cma.CMAEvolutionStrategy(start, step, options)
        self._surrogate = cma.fitness_models.SurrogatePopulation(self._loss)
        self._model = self._surrogate.model if cube.dimensions <= MOST_MODELLED else None
        self._population: list[Position] = []
        self._losses: dict[bytes, float] = {}
        self._seeds: Sequence[int] | None = None

    @property
    def ended(self) -> bool:
        return bool(self._strategy.stop())

    @property
    def mean(self) -> Position:
        return np.array(self._strategy.result.xfavorite)

    def learn_known_points(self) -> None:
        known = list(self._cube.known.values())
        if len(known) > MOST_LEARNED:
            known = sorted(known, key=lambda pair: -pair[1])[-MOST_LEARNED:]
        if known and self._model is not None:
            self._model.add_data(*zip(*known, strict=True))

    def step(self, seeds: Sequence[int] | None = None) -> None:
        """Make one generation, whose points are scored with these seeds or else with all."""
        self._population, self._losses, self._seeds = self._strategy.ask(), {}, seeds
        if self._model is None:
            self._strategy.tell(self._population, self._cube.losses(self._population, seeds))
            return
        losses = self._surrogate(self._population)
        if len(self._losses) == len(self._population):
            losses = [self._losses[x.tobytes()] for x in self._population]
        self._strategy.tell(self._population, losses)
        if np.isfinite(self._model.xopt).all():
            self._strategy.inject([self._model.xopt])

    def _loss(self, position: Position) -> float:
        """pycma asks for one point at a time. The other workers score those that it would ask for next."""
        if (key := position.tobytes()) not in self._losses:
            run, batch = self._cube.run, [position]
            if (spare := (run.workers if self._seeds else run.batch_size) - 1) > 0:
                unscored = [x for x in self._population if x.tobytes() not in {key, *self._losses}]
                batch += sorted(unscored, key=self._surrogate.model.eval)[:spare]
            losses = self._cube.losses(batch, self._seeds)
            self._losses |= {x.tobytes(): loss for x, loss in zip(batch, losses, strict=True)}
        return self._losses[key]
