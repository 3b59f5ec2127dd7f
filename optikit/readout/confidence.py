"""Turns a prompt's label scores into probabilities that mean what they say.

One scale, and an offset for each label, are fitted on the score set and then moved to the file's mix. A
readout is first refitted in five folds, so that no row is scored by a fit that saw it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from optikit.readout.fitting import LEAST_SPREAD

# A label that a server did not show is far below the others, and would otherwise decide the fit.
DEEPEST = 20.0
# The prior standard deviations of the scale's logarithm, and of each label's offset.
SCALE_PRIOR, OFFSET_PRIOR = 1.5, 1.0


@dataclass(frozen=True)
class Calibration:
    """A label's probability is the softmax of `scale` times its score, plus its offset."""

    scale: float
    offsets: tuple[float, ...]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.scale * _below_the_top(scores) + self.offsets)


@dataclass(frozen=True)
class Scored:
    """A prompt's label scores on the score set's examples that named a label."""

    labels: tuple[str, ...]
    scores: np.ndarray
    gold: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """The number of examples of each label. One that has none counts as half of one."""
        return np.maximum(np.bincount(self.gold, minlength=len(self.labels)), 0.5)

    def shares(self, mix: Mapping[str, float]) -> np.ndarray:
        return np.array([max(mix.get(label, 0.0), 1e-6) for label in self.labels])

    def calibration(self, mix: Mapping[str, float]) -> Calibration:
        """Fit by logistic loss at the score set's own mix of labels, and then move to the file's."""
        from scipy.optimize import minimize

        scores, targets = _below_the_top(self.scores), np.eye(len(self.labels))[self.gold]
        # Each label's usual score is taken out, so that a biased prompt needs no large offset.
        usual = np.average(scores, axis=0, weights=1 / self.sizes[self.gold])
        spread = spread_of(scores) + LEAST_SPREAD
        standard = (scores - usual) / spread
        precisions = np.array([SCALE_PRIOR, *[OFFSET_PRIOR] * len(self.labels)]) ** -2.0

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = np.exp(point[0]) * standard
            chances = softmax(scaled + point[1:] + np.log(self.sizes))
            errors = chances - targets
            loss = precisions @ point**2 / 2 - np.log((chances * targets).sum(axis=1) + 1e-300).sum()
            return loss, np.append((scaled * errors).sum(), errors.sum(axis=0)) + precisions * point

        bounds = [(-6, 6)] * len(precisions)
        best = minimize(loss_and_gradient, np.zeros(len(precisions)), jac=True, bounds=bounds).x
        scale = np.exp(best[0]) / spread
        offsets = best[1:] - scale * usual + np.log(self.shares(mix))
        return Calibration(float(f"{scale:.5g}"), tuple((offsets - offsets.mean()).round(4).tolist()))


def softmax(scores: np.ndarray) -> np.ndarray:
    """A row that named no label stays NaN."""
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def confidences(scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the probability of each row's answer, which is 0 if it named no label."""
    return np.nan_to_num(probabilities[np.arange(len(scores)), scores.argmax(axis=1)])


def _below_the_top(scores: np.ndarray) -> np.ndarray:
    """Differences up to about `DEEPEST` stay as they are. Larger ones shrink, and keep their order."""
    return DEEPEST * np.arcsinh((scores - scores.max(axis=1, keepdims=True)) / DEEPEST)


def spread_of(scores: np.ndarray) -> float:
    return float((scores - scores.mean(axis=1, keepdims=True)).std(axis=0).mean())
