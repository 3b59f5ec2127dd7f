"""Optuna's samplers and pruners, by ask and tell."""

import copy
import json
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from pydantic import field_serializer, field_validator

from optikit.core.budget import Budget, StopReason
from optikit.core.disk.storage import digest
from optikit.core.errors import Refused, choices
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.prompts.method import SpaceMethod
from optikit.spaces.branch import is_conditional
from optikit.spaces.params import as_parameter
from optikit.spaces.scalars import Number

from .optuna_study import Study, quiet_optuna

Sampler = Literal["tpe", "cmaes", "gp", "qmc", "nsga2", "random"]
Pruner = Literal["none", "median", "halving", "hyperband"]

# A pruner is asked after each of these parts of the score set.
SLICES = 5


class Optuna(SpaceMethod):
    """Searches with one of Optuna's samplers, and can drop a poor candidate before it is scored in full.

    Use it for spaces that mix numbers, choices and branches, or to run a sampler that you already know. On a
    prompt, it searches what `vary` names.
    """

    needs = "a space made of Params, or a labelled task"
    takes_several_objectives = True

    sampler: Sampler | Any = "tpe"
    """The sampler that chooses the points. In Python it may also be one of Optuna's sampler objects, which
    you must seed, or the run cannot resume. `cmaes` and `qmc` draw the parameters of a `Branch` at random.
    `tpe`, `gp` and `nsga2` use a function's constraints and several objectives.
    """
    pruner: Pruner | Any = "none"
    """The pruner, which may drop a candidate after each fifth of the score set. The run pays only for the
    rows that were scored. In Python it may also be one of Optuna's pruner objects.
    """

    @field_validator("sampler", "pruner")
    @classmethod
    def _check_choice(cls, given: Any, info: Any) -> Any:
        names, method = {"sampler": (Sampler, "sample_relative"), "pruner": (Pruner, "prune")}[
            info.field_name
        ]
        if given not in get_args(names) and not hasattr(given, method):
            raise ValueError(f"there is no {given!r}. {choices(str(given), get_args(names))}")
        return given

    @field_serializer("sampler", "pruner")
    def _serialize(self, given: Any) -> str:
        if isinstance(given, str):
            return given
        return f"{type(given).__name__}-{digest(json.dumps(given, default=_json_state, skipkeys=True))[:6]}"

    def check(self, problem: Problem, budget: Budget) -> None:
        super().check(problem, budget)
        scalars = as_parameter(problem.domain().space).scalars().values()
        if self.sampler == "cmaes" and not any(isinstance(scalar, Number) for scalar in scalars):
            raise Refused("CMA-ES searches numbers, and this space has only choices. Use sampler=tpe.")
        if self.pruner != "none" and len(problem.examples) == 1:
            raise Refused(
                "A pruner needs several examples, or repeats of a noisy function, so that it can stop a "
                "candidate part-way. Remove pruner."
            )

    def search(self, run: Run) -> StopReason:
        with quiet_optuna():
            study = self.study(run)
            while not study.exhausted:
                study.step()
        return StopReason.EXHAUSTED

    def study(self, run: Run) -> Study:
        return Study(run, partial(self._sampler, run), self._pruner(), 1 if self.pruner == "none" else SLICES)

    def _sampler(self, run: Run) -> Any:
        from optuna import samplers

        seed, conditional, has_several = run.seed, is_conditional(run.space), run.problem.objectives > 1
        if has_several and (self.sampler == "cmaes" or self.pruner != "none"):
            raise Refused(
                "The function has several objectives, and CMA-ES and pruners take one. Use plain optuna."
            )
        # Samplers that draw a choice or a branch's parameter at random would warn of it at every call.
        quiet: dict[str, Any] = {"seed": seed, "warn_independent_sampling": False}
        match self.sampler:
            case "tpe":  # Spelled out, since Optuna's defaults change between versions.
                return samplers.TPESampler(
                    seed=seed,
                    n_startup_trials=10,
                    n_ei_candidates=24,
                    multivariate=conditional or not has_several,
                    group=conditional,
                    constant_liar=True,
                )
            case "cmaes":
                return samplers.CmaEsSampler(**quiet)
            case "gp":
                return samplers.GPSampler(**quiet)
            case "qmc":
                return samplers.QMCSampler(**quiet, scramble=True)
            case "nsga2":
                return samplers.NSGAIISampler(seed=seed)
            case "random":
                return samplers.RandomSampler(seed=seed)
        # A copy, so that every run and every replay begins with it as it was given.
        return copy.deepcopy(self.sampler)

    def _pruner(self) -> Any:
        from optuna import pruners

        match self.pruner:
            case "none":
                return pruners.NopPruner()
            case "median":
                return pruners.MedianPruner()
            case "halving":
                return pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
            case "hyperband":
                return pruners.HyperbandPruner(min_resource=1, max_resource=SLICES, reduction_factor=2)
        return copy.deepcopy(self.pruner)


def _json_state(part: Any) -> Any:
    """An object's settings and seed as JSON, so that different samplers give different method ids."""
    if isinstance(part, np.random.RandomState):
        return part.get_state(legacy=False)["state"]
    if isinstance(part, np.ndarray | np.generic):
        return part.tolist()
    return getattr(part, "__qualname__", None) or [type(part).__name__, getattr(part, "__dict__", None)]
