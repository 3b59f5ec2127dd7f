"""A DSPy module and its metric as a program task.

A predictor that runs twice on a row has one prompt, and an example from that row shows its last call. DSPy's
default sentence takes the place of an empty instruction, both in the search and in the copy.
"""

import copy
import inspect
import json
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import dspy

from optikit.core.errors import InputError
from optikit.integrations.dspy.adapter import PlainAdapter
from optikit.integrations.dspy.calls import PROMPT_NAME, MeteredLM, MetricCalls, ModuleCalls, kept_settings
from optikit.integrations.dspy.parts import all_predictors, named_parts, searched_predictors
from optikit.integrations.dspy.rows import as_example, entry_of, input_names, with_inputs
from optikit.integrations.dspy.sources import described, parts_of
from optikit.metrics.judge import Judge
from optikit.metrics.score import Score
from optikit.models.awaiting import called
from optikit.prompts.programs.llm import Llm
from optikit.prompts.programs.program import Program
from optikit.prompts.programs.rows import listed_rows
from optikit.prompts.programs.task import ProgramTask

log = logging.getLogger(__name__)

_copying = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Runner:
    """The program: it runs a copy of the module that has the candidate's prompts."""

    module: dspy.Module
    inputs: list[str]
    settings: dict[str, Any]
    """What the user configured DSPy with, which a worker would not have."""

    def __call__(self, row: Any, llm: Llm) -> Any:
        with _copying:  # Or every row of a new candidate would make a copy of its own.
            module = _working_copy(self, llm.trace.program)
        inputs = as_example(row, self.inputs).inputs()
        with ModuleCalls(llm).metered(self.settings):
            return called(_caller_of(module), **inputs)


class _Metric:
    def __init__(self, metric: Callable[..., Any], inputs: list[str], settings: dict[str, Any]) -> None:
        self.metric, self.inputs, self.settings = metric, inputs, settings
        self.__name__ = getattr(metric, "__name__", type(metric).__name__)
        self._nones = [None] * _further_parameters(metric)

    def __call__(self, output: Any, row: Any, judge: Judge) -> Score:
        with MetricCalls(judge.complete).metered(self.settings):
            found = called(_caller_of(self.metric), as_example(row, self.inputs), output, *self._nones)
        if isinstance(found, dspy.Example | Mapping) and "score" in found:
            return Score(found["score"], found.get("feedback", ""))
        return Score.of(found)


class DspyTask(ProgramTask):
    """What `from_dspy` returns."""

    function: _Runner
    metric: _Metric
    own_layout = True

    @property
    def adapter(self) -> dspy.Adapter:
        """The adapter that the scores were measured with."""
        return self.function.settings["adapter"]

    @property
    def input_fields(self) -> Sequence[str]:
        return self.function.inputs

    @property
    def own_texts(self) -> list[str]:
        """The module's own demos may be rows of the task."""
        demos = (demo for predictor in all_predictors(self.function.module) for demo in predictor.demos)
        return [*super().own_texts, *(str(value) for demo in demos for value in demo.values())]

    @property
    def sources(self) -> dict[str, Any]:
        runner, metric = self.function, self.metric.metric
        settings = {key: described(value) for key, value in runner.settings.items()}
        found = {"the program": SimpleNamespace(**parts_of(runner.module), **settings, inputs=runner.inputs)}
        if isinstance(metric, dspy.Module):
            found["the metric's module"] = SimpleNamespace(**parts_of(metric))
        return found

    def built(self, program: Program | None) -> dspy.Module:
        """Return a copy of the module with the instructions and examples of a result's `program`."""
        if not isinstance(program, Program) or program.texts.keys() != self.prompts.keys():
            raise InputError(
                f"That is not a program with the prompts {', '.join(self.prompts)}. Pass `result.program` "
                "from a result of this task."
            )
        return _with_prompts(self.function.module, program)


def task_of(
    module: Any,
    rows: Any,
    metric: Callable[..., Any],
    inputs: str | Sequence[str] | None,
    adapter: Any,
    test_rows: Any,
    name: str,
    **limits: Any,
) -> DspyTask:
    if not (isinstance(module, dspy.Module) and entry_of(module)):
        raise InputError(
            f"{module!r:.60} is not a DSPy module. Give an instance of a dspy.Module that has a `forward`."
        )
    if not (predictors := searched_predictors(module)):
        raise InputError(
            f"{type(module).__name__} has no predictor to optimize. Keep each predictor in an attribute of "
            "the module. If a part was compiled, set its `_compiled = False` to unfreeze it."
        )
    saved = set(map(id, module.predictors()))
    if unsaved := [key for key, predictor in predictors.items() if id(predictor) not in saved]:
        log.warning(
            "%s will be searched, but DSPy's `save` does not look so deep into a module. To keep the result, "
            "give `out`, and rebuild the module with `task.built`.",
            ", ".join(unsaved),
        )
    if not (rows := listed_rows(rows)):
        raise InputError("There are no rows. Give dspy.Examples, dictionaries or a file.")
    held = None if test_rows is None else listed_rows(test_rows)
    names, settings = input_names(module, [*rows, *(held or ())], inputs), _settings(adapter)
    if inputs is not None:
        rows, held = (x and [with_inputs(row, names) for row in x] for x in (rows, held))
    return DspyTask(
        _Runner(_copy_of(module), names, settings),
        rows,
        prompts={key: _instruction(predictor.signature) for key, predictor in predictors.items()},
        metric=_Metric(metric, names, settings),
        name=name or type(module).__name__,
        test_rows=held,
        **limits,
    )


def _settings(adapter: Any) -> dict[str, Any]:
    adapter = PlainAdapter() if adapter == "plain" else adapter or dspy.settings.adapter or dspy.XMLAdapter()
    if not isinstance(adapter, dspy.Adapter):
        raise InputError(
            f'{adapter!r:.60} is not a DSPy adapter. Give "plain", or one such as dspy.JSONAdapter().'
        )
    adapter = copy.copy(adapter)
    adapter.use_native_function_calling = False  # Our calls carry only text.
    return {"adapter": adapter} | ({} if dspy.settings.rm is None else {"rm": dspy.settings.rm})


def _further_parameters(metric: Any) -> int:
    """Count what it needs after the prediction. As in DSPy's evaluation, `trace` and the rest are `None`."""
    is_module = isinstance(metric, dspy.Module)
    for count in range(4):
        with suppress(TypeError, ValueError):
            inspect.signature(entry_of(metric) if is_module else metric).bind(*range(is_module + 2 + count))
            return count
    raise InputError(
        f"{metric!r:.60} is not a DSPy metric. Give a function of (example, prediction, trace=None)."
    )


def _caller_of(target: Any) -> Callable[..., Any]:
    only_async = isinstance(target, dspy.Module) and not hasattr(type(target), "forward")
    return target.acall if only_async else target


def _instruction(signature: Any) -> str:
    return signature.instructions.strip() or dspy.Signature(signature.fields).instructions


def _copy_of(module: dspy.Module) -> dspy.Module:
    made = module.deepcopy()
    # DSPy falls back on sharing what it cannot copy.
    theirs = {id(part) for _, part in named_parts(module)}
    if shared := [name for name, part in named_parts(made) if id(part) in theirs]:
        raise InputError(
            f"The module's part {shared[0]} cannot be copied, so the search would change your original. "
            "Keep that part in an attribute of its own."
        )
    return made


def _with_prompts(module: dspy.Module, program: Program) -> dspy.Module:
    made = _copy_of(module)
    for name, predictor in searched_predictors(made).items():
        prompt = program[name]
        if prompt.instruction != predictor.signature.instructions:
            predictor.signature = predictor.signature.with_instructions(prompt.instruction)
        shown = [(json.loads(demo.input), json.loads(demo.reply)) for demo in prompt.examples]
        predictor.demos = [*predictor.demos, *(with_inputs(given | said, given) for given, said in shown)]
    return made


@lru_cache(maxsize=16)
def _working_copy(runner: _Runner, program: Program) -> dspy.Module:
    """Return a copy for rows to share, in which ours takes the place of every model, frozen parts' too."""
    made = _with_prompts(runner.module, program)
    stand_ins: dict[str, MeteredLM] = {}

    def stand_in(lm: dspy.BaseLM | None) -> MeteredLM:
        """Models with the same settings share one, since BestOfN refuses a module that has several."""
        settings = kept_settings(lm) or None
        return stand_ins.setdefault(repr(settings), MeteredLM(settings))

    for _, part in list(named_parts(made)):
        vars(part).update({key: stand_in(x) for key, x in vars(part).items() if isinstance(x, dspy.BaseLM)})
        if isinstance(part, dspy.Predict) and not isinstance(part.lm, MeteredLM):
            part.lm = stand_in(None)
    for name, predictor in searched_predictors(made).items():
        setattr(predictor, PROMPT_NAME, name)
    return made
