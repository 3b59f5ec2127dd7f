"""`auto` beside random search, on functions with plateaus, steps, regions of NaN and optima on the boundary.

python -m scripts.measure.minimizing.awkward --out awkward.jsonl
"""

import argparse
import itertools
import logging
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import optikit
from scripts.measure.minimizing.measuring import Measurements, show_table

Function = Callable[[np.ndarray], float]


def functions(dimensions: int, seed: int) -> dict[str, Function]:
    """Each is on the unit cube, with an optimum that the seed places."""
    rng = np.random.default_rng([dimensions, seed])
    best, corner = rng.uniform(0.05, 0.95, dimensions), rng.integers(2, size=dimensions)
    turn = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
    sample = rng.random((1000, dimensions))

    def bowl(x: np.ndarray) -> float:
        return float(np.mean((x - best) ** 2))

    tenth, hundredth = np.quantile(list(map(bowl, sample)), [0.1, 0.02])
    return {
        "flat but for a tenth": lambda x: min(bowl(x), tenth),
        "flat but for a fiftieth": lambda x: min(bowl(x), hundredth),
        "flat in the middle": lambda x: tenth if np.abs(x - 0.5).max() < 0.3 else bowl(x),
        "steps in each number": lambda x: float(np.floor(5 * np.abs(x - best)).sum()),
        "terraces": lambda x: math.floor(4 * bowl(x) / tenth),
        "thresholds": lambda x: float((np.abs(x - best) > 0.15).sum()),
        "NaN in the middle": lambda x: math.nan if np.abs(x - 0.5).max() < 0.3 else bowl(x),
        "NaN beside the optimum": lambda x: math.nan if (x - best) @ turn[0] > 0.02 else bowl(x),
        "NaN in patches": lambda x: math.nan if math.sin(40 * x @ turn[0]) > 0.3 else bowl(x),
        "optimum in a corner": lambda x: float(np.sqrt(np.abs(x - corner)).sum()),
        "optimum on a face": lambda x: bowl(x) + abs(x[0] - corner[0]),
        "turned valley": lambda x: float(np.geomspace(1, 100, dimensions) @ (turn @ (x - best)) ** 2),
    }


def best_value(name: str, dimensions: int, budget: int, method: str, seed: int) -> float:
    function = functions(dimensions, seed)[name]
    space = optikit.Params(**{f"x{n}": optikit.Float(0, 1) for n in range(dimensions)})
    try:
        result = optikit.minimize(
            lambda point: function(np.array(list(point.values()))),
            space,
            method,
            budget=budget,
            seed=seed,
            on_error="continue",
            progress=False,
        )
    except optikit.RunFailed:  # Every call gave NaN.
        return 1e9
    return result.value or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="The file of finished runs.")
    parser.add_argument("--dimensions", type=int, nargs="+", default=[1, 2, 5, 20, 60, 200])
    parser.add_argument("--calls", type=int, nargs="+", default=[30, 100])
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(200, 210), help="0 to 9 were for design."
    )
    flags = parser.parse_args()
    store = Measurements(flags.out)
    logging.disable(logging.WARNING)

    def record(name: str, dimensions: int) -> str:
        """Count the runs that `auto` won, tied and lost."""
        keys = (
            [
                (name, dimensions, calls, x, seed)
                for calls, seed in itertools.product(flags.calls, flags.seeds)
            ]
            for x in ("auto", "random")
        )
        ours, theirs = (np.array([store.get(key, partial(best_value, *key)) for key in x]) for x in keys)
        return "/".join(str(x.sum()) for x in (ours < theirs, ours == theirs, ours > theirs))

    rows = ([name, *(record(name, n) for n in flags.dimensions)] for name in functions(1, 0))
    show_table(["Function", *map(str, flags.dimensions)], rows)


if __name__ == "__main__":
    main()
