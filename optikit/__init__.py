"""Gradient-free optimization of prompts, programs and functions, under a hard budget.

Start with `optimize` to improve a prompt, `compare` to compare methods, or `minimize` for a function. The
names here and `optikit.testing.check_method` are the public interface. Anything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optikit.analysis.comparison import Comparison, summarise
    from optikit.analysis.pairs import Pairs, summarise_pairs
    from optikit.api.evaluate import evaluate
    from optikit.api.export import export
    from optikit.api.failures import RunFailed
    from optikit.api.functions.ask_tell import AskTell
    from optikit.api.functions.minimize import maximize, minimize
    from optikit.api.inspection import inspect_task, list_methods
    from optikit.api.loading import load_model, load_task
    from optikit.api.optimize import compare, estimate, optimize, optimize_seeds
    from optikit.api.predict import predict
    from optikit.api.predictor import Predictor
    from optikit.api.probe import probe
    from optikit.api.rows import rows
    from optikit.api.to_optuna import to_optuna
    from optikit.core.budget import Budget, StopReason
    from optikit.core.errors import InputError, Outage, Refused
    from optikit.core.measurement import Measurement
    from optikit.core.method import Method, Several
    from optikit.core.problem import Problem
    from optikit.core.run import Progress, Run
    from optikit.core.space import Space
    from optikit.data.task import Example, Task
    from optikit.functions.task import FunctionTask
    from optikit.integrations.dspy.entry import from_dspy
    from optikit.metrics.score import Score
    from optikit.models.local.trained import load_trained
    from optikit.models.messages import Reply
    from optikit.models.protocol import LanguageModel
    from optikit.prompts.checks import require_labels, require_queries
    from optikit.prompts.method import PromptMethod, SpaceMethod
    from optikit.prompts.phrases import load_splitter
    from optikit.prompts.problem import PromptProblem
    from optikit.prompts.programs.task import ProgramTask
    from optikit.prompts.prompt import Prompt, Template
    from optikit.report.formats.notebook import to_html
    from optikit.report.render import render
    from optikit.report.tables.plots import save_plots
    from optikit.results.loading import load_result, load_results
    from optikit.results.probe import Probe
    from optikit.results.result import Result
    from optikit.results.runs import Results
    from optikit.spaces.branch import Branch
    from optikit.spaces.params import Params, Permutation, Subset
    from optikit.spaces.scalars import Choice, Float, Int
    from optikit.study.estimate import Estimate

# Each is imported at its first use, so that `optikit --help` waits for none of them.
_HOMES = {
    "AskTell": "api.functions.ask_tell",
    "Branch": "spaces.branch",
    "Budget": "core.budget",
    "Choice": "spaces.scalars",
    "Comparison": "analysis.comparison",
    "Estimate": "study.estimate",
    "Example": "data.task",
    "Float": "spaces.scalars",
    "FunctionTask": "functions.task",
    "InputError": "core.errors",
    "Int": "spaces.scalars",
    "LanguageModel": "models.protocol",
    "Measurement": "core.measurement",
    "Method": "core.method",
    "Outage": "core.errors",
    "Pairs": "analysis.pairs",
    "Params": "spaces.params",
    "Permutation": "spaces.params",
    "Predictor": "api.predictor",
    "Probe": "results.probe",
    "Problem": "core.problem",
    "ProgramTask": "prompts.programs.task",
    "Progress": "core.run",
    "Prompt": "prompts.prompt",
    "PromptMethod": "prompts.method",
    "PromptProblem": "prompts.problem",
    "Refused": "core.errors",
    "Reply": "models.messages",
    "Result": "results.result",
    "Results": "results.runs",
    "Run": "core.run",
    "RunFailed": "api.failures",
    "Score": "metrics.score",
    "Several": "core.method",
    "Space": "core.space",
    "SpaceMethod": "prompts.method",
    "StopReason": "core.budget",
    "Subset": "spaces.params",
    "Task": "data.task",
    "Template": "prompts.prompt",
    "compare": "api.optimize",
    "estimate": "api.optimize",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "from_dspy": "integrations.dspy.entry",
    "inspect_task": "api.inspection",
    "list_methods": "api.inspection",
    "load_model": "api.loading",
    "load_result": "results.loading",
    "load_results": "results.loading",
    "load_splitter": "prompts.phrases",
    "load_task": "api.loading",
    "load_trained": "models.local.trained",
    "maximize": "api.functions.minimize",
    "minimize": "api.functions.minimize",
    "optimize": "api.optimize",
    "optimize_seeds": "api.optimize",
    "predict": "api.predict",
    "probe": "api.probe",
    "rows": "api.rows",
    "render": "report.render",
    "require_labels": "prompts.checks",
    "require_queries": "prompts.checks",
    "save_plots": "report.tables.plots",
    "summarise": "analysis.comparison",
    "summarise_pairs": "analysis.pairs",
    "to_html": "report.formats.notebook",
    "to_optuna": "api.to_optuna",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optikit' has no attribute {name!r}")
    return getattr(import_module(f"optikit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
