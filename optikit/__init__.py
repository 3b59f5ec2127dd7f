"""Gradient-free optimization under one hard budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optikit.core.budget import Budget, StopReason
    from optikit.core.errors import InputError, Refused
    from optikit.core.method import Method
    from optikit.core.params import Params, Permutation, Subset
    from optikit.core.run import Run
    from optikit.core.scalars import Choice, Float, Int
    from optikit.core.space import Space
    from optikit.harness.calls import compare, evaluate, optimize
    from optikit.harness.comparison import summarise
    from optikit.harness.numeric import maximize, minimize
    from optikit.harness.optuna_export import to_optuna
    from optikit.harness.predict import load_result, predict
    from optikit.harness.probe import probe
    from optikit.harness.result import Result
    from optikit.harness.results import Results, load_results
    from optikit.models.options import load_model
    from optikit.models.trained import load_trained
    from optikit.prompts.method import PromptMethod, SpaceMethod
    from optikit.prompts.prompt import Prompt
    from optikit.report.export import export
    from optikit.report.formats import render
    from optikit.report.plots import save_plots
    from optikit.tasks.function import FunctionTask
    from optikit.tasks.load import load_task
    from optikit.tasks.task import Task

# Each is imported at its first use, so that `optikit --help` waits for none of them.
_HOMES = {
    "Budget": "core.budget",
    "Choice": "core.scalars",
    "Float": "core.scalars",
    "FunctionTask": "tasks.function",
    "InputError": "core.errors",
    "Int": "core.scalars",
    "Method": "core.method",
    "Params": "core.params",
    "Permutation": "core.params",
    "Prompt": "prompts.prompt",
    "PromptMethod": "prompts.method",
    "Refused": "core.errors",
    "Result": "harness.result",
    "Results": "harness.results",
    "Run": "core.run",
    "Space": "core.space",
    "SpaceMethod": "prompts.method",
    "StopReason": "core.budget",
    "Subset": "core.params",
    "Task": "tasks.task",
    "compare": "harness.calls",
    "evaluate": "harness.calls",
    "export": "report.export",
    "load_model": "models.options",
    "load_result": "harness.predict",
    "load_results": "harness.results",
    "load_task": "tasks.load",
    "load_trained": "models.trained",
    "maximize": "harness.numeric",
    "minimize": "harness.numeric",
    "optimize": "harness.calls",
    "predict": "harness.predict",
    "probe": "harness.probe",
    "render": "report.formats",
    "save_plots": "report.plots",
    "summarise": "harness.comparison",
    "to_optuna": "harness.optuna_export",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optikit' has no attribute {name!r}")
    return getattr(import_module(f"optikit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
