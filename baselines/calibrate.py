"""Offsets that correct a model's bias between labels."""

from dataclasses import replace
from typing import Literal

import numpy as np

from optikit.core.budget import Budget
from optikit.core.errors import Refused
from optikit.core.run import Run
from optikit.prompts.method import PromptMethod, require_labels, require_queries
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.task import Example

CONTENT_FREE = [Example(text, "") for text in ("N/A", "", "[MASK]")]
# Only to keep the fit finite when the labels can be told apart perfectly.
RIDGE = 0.01


class Calibrate(PromptMethod):
    """Keeps the prompt, and adds an offset to each label's log-probability."""

    fit: Literal["score-set", "content-free"] = "score-set"
    """Fit the offsets to the score set, or make inputs such as `N/A` a tie (Zhao et al. 2021)."""

    def check(self, problem: PromptProblem, budget: Budget) -> None:
        require_labels(problem)
        require_queries(budget, self.estimate(problem, budget)[0], "fitting the offsets")

    def estimate(self, problem: PromptProblem, budget: Budget) -> tuple[int, Prompt]:
        return len(problem.examples if self.fit == "score-set" else CONTENT_FREE), problem.start

    def search(self, run: Run) -> None:
        problem: PromptProblem = run.problem
        if not problem.gives_probabilities:
            raise Refused("It needs log-probabilities, and this model gives only replies. Use grips.")
        examples = problem.examples if self.fit == "score-set" else CONTENT_FREE
        outputs = run.evaluate([problem.start], examples)[0]
        named = [(example, row) for example, row in zip(examples, outputs, strict=True) if row is not None]
        if not named:
            raise Refused(
                "No reply named a label, so there is nothing to fit. List the labels in the instruction."
            )
        logprobs = np.array([row for _, row in named])
        if self.fit == "score-set":
            offsets = fitted_offsets(logprobs, np.array([problem.labels.index(x.label) for x, _ in named]))
        else:
            offsets = -np.logaddexp.reduce(logprobs, axis=0)
        run.recommend(replace(problem.start, offsets=tuple((offsets - offsets.mean()).round(6).tolist())))


def fitted_offsets(logprobs: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """By logistic loss, with every label weighing the same, as it does in balanced accuracy.

    A temperature is fitted too and then dropped: it changes no prediction, but without it the offsets
    would have to make up for a model that is too sure of itself.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    # Nothing is known of a label with no example, so it keeps an offset of zero.
    seen, gold, counts = np.unique(gold, return_inverse=True, return_counts=True)
    targets, weights = np.eye(len(seen))[gold], (counts.mean() / counts)[gold, None]

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness = np.exp(point[-1])
        logits = sharpness * (logprobs[:, seen] + point[:-1])
        fitted = log_softmax(logits, axis=1)
        errors = weights * (np.exp(fitted) - targets)
        gradient = np.append(sharpness * errors.sum(axis=0), (errors * logits).sum())
        return -(weights * targets * fitted).sum() + RIDGE * point @ point, gradient + 2 * RIDGE * point

    offsets = np.zeros(logprobs.shape[1])
    offsets[seen] = minimize(loss_and_gradient, np.zeros(len(seen) + 1), jac=True, method="L-BFGS-B").x[:-1]
    return offsets
