"""Calibration: the prompt stays the same, and the way its answer is read is fitted."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optikit.core.budget import Budget
from optikit.core.errors import Refused
from optikit.core.run import Run
from optikit.prompts.answers import label_logprobs
from optikit.prompts.method import PromptMethod, require_labels, require_queries
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.task import Example

CONTENT_FREE = [Example(text, "") for text in ("N/A", "", "[MASK]")]


class Calibrate(PromptMethod):
    """Keeps the prompt, and corrects the labels' log-probabilities with offsets or a readout."""

    fit: Literal["offsets", "readout", "states", "content-free"] = "offsets"
    """What is fitted to the score set: an offset for each label, also a readout of the likeliest next tokens,
    or a readout that may also use a local model's hidden states. content-free instead picks offsets that make
    inputs such as `N/A` a tie (Zhao et al. 2021)."""
    encoder: str | None = None
    """A sentence encoder whose vectors join the readout, such as sentence-transformers/all-MiniLM-L6-v2. With
    one, the model need show no probabilities."""
    depth: Annotated[float, Field(gt=0, le=1)] = 1.0
    """With fit=states, the share of the model's layers that may run. A lower one predicts faster, but without
    the labels' own scores."""

    @model_validator(mode="after")
    def _options_are_used(self) -> Self:
        if self.encoder and self.fit not in ("readout", "states"):
            raise ValueError("encoder belongs to a readout. Add fit=readout or fit=states")
        if self.depth < 1 and self.fit != "states":
            raise ValueError("depth belongs to a readout of hidden states. Add fit=states")
        return self

    def pose(self, problem: PromptProblem, seed: int) -> PromptProblem:
        """Score the labels of a chat prompt, whose replies would otherwise be read."""
        problem = super().pose(problem, seed)
        scored = replace(problem, start=replace(problem.start, answer=None))
        return scored if problem.start.answer == "auto" else problem

    def check(self, problem: PromptProblem, budget: Budget) -> None:
        require_labels(problem)
        require_queries(budget, self.estimate(problem, budget)[0], "the fit")

    def estimate(self, problem: PromptProblem, budget: Budget) -> tuple[int, Prompt]:
        return len(CONTENT_FREE if self.fit == "content-free" else problem.examples), problem.start

    def search(self, run: Run) -> None:
        problem: PromptProblem = run.problem
        if self.fit == "states" and not problem.shows_states:
            raise Refused("Hidden states need a local model, with no --answer. Use fit=readout.")
        if not (problem.gives_probabilities or self.encoder):
            raise Refused(
                "It needs log-probabilities, and this model or --answer gives only replies. "
                "Use race, or fit=readout with an encoder."
            )
        if self.fit == "readout" and not (problem.shows_top_tokens or self.encoder):
            raise Refused("A readout needs the likeliest tokens, which this model does not show. Drop fit.")
        fit = "offsets" if self.fit == "content-free" else self.fit
        prompt = problem.showing(problem.start, fit, self.encoder, self.depth)
        [outputs] = run.evaluate([prompt], CONTENT_FREE if self.fit == "content-free" else None)
        logprobs = label_logprobs(outputs, len(problem.labels))
        if not len(named := logprobs[~np.isnan(logprobs[:, 0])]) and not self.encoder:
            raise Refused(
                "No reply named a label, so there is nothing to fit. List the labels in the instruction."
            )
        if self.fit == "content-free":
            offsets = -np.logaddexp.reduce(named, axis=0)
            run.recommend(replace(prompt, offsets=tuple((offsets - offsets.mean()).round(6).tolist())))
        else:
            run.recommend(*problem.fitted(prompt, problem.examples, outputs, fit))
