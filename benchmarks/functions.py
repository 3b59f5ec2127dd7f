"""The numeric suite. The optima are shifted, or a method that begins at the centre would win for free."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from optikit import Choice, Float, FunctionTask, Int, Params

OPTIMUM = np.array([1.7, -2.3, 0.9, 2.9, -1.4])
BOX = Params(**{f"x{i}": Float(-5, 5) for i in range(len(OPTIMUM))})
NOISE = 1.0


def _shifted(point: dict[str, float]) -> np.ndarray:
    return np.array([point[name] for name in BOX.parts]) - OPTIMUM


def sphere(point: dict[str, float]) -> float:
    return float(np.sum(_shifted(point) ** 2))


def rosenbrock(point: dict[str, float]) -> float:
    x = _shifted(point) + 1
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def rastrigin(point: dict[str, float]) -> float:
    x = _shifted(point)
    return float(np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)))


def ackley(point: dict[str, float]) -> float:
    x = _shifted(point)
    funnel, ripples = np.sqrt(np.mean(x**2)), np.mean(np.cos(2 * np.pi * x))
    return float(20 - 20 * np.exp(-0.2 * funnel) + math.e - np.exp(ripples))


def mixed(point: dict[str, Any]) -> float:
    """Shaped like the tuning of a network: the best rate depends on the choice of optimizer."""
    best_rate, penalty = {"sgd": (1e-1, 1.0), "adam": (2e-3, 0.0), "rmsprop": (1e-4, 0.5)}[point["optimizer"]]
    return (
        math.log10(point["rate"] / best_rate) ** 2
        + penalty
        + abs(point["layers"] - 9) / 4
        + math.log2(point["width"] / 192) ** 2 / 4
        + 8 * (point["dropout"] - 0.15) ** 2
    )


def noisy(point: dict[str, float], seed: int) -> float:
    """Each point has noise of its own, or the same seeds for all would cancel it."""
    own = np.array(list(point.values())).view(np.uint32).tolist()
    return sphere(point) + NOISE * np.random.default_rng([seed, *own]).normal()


def _on_the_box(function: Callable[..., float], **options: Any) -> FunctionTask:
    return FunctionTask(function.__name__, function, BOX, **options)


SPHERE, ROSENBROCK, RASTRIGIN, ACKLEY = map(_on_the_box, [sphere, rosenbrock, rastrigin, ackley])
NOISY = _on_the_box(noisy, noisy=True, repeats=2, test_repeats=100)
MIXED = FunctionTask(
    "mixed",
    mixed,
    Params(
        rate=Float(1e-5, 1, log=True),
        optimizer=Choice(["sgd", "adam", "rmsprop"]),
        layers=Int(1, 12),
        width=Int(32, 1024, step=32),
        dropout=Float(0, 0.6),
    ),
)
