"""What mkdocstrings cannot learn from the source alone. griffe is the library that reads it."""

import inspect
import re
import textwrap

import griffe

EXAMPLE = re.compile(r"^Example:\n((?:    .*\n?|\n)+)", re.MULTILINE)
# They have docstrings, but only optikit uses them, and whatever the page lists is promised to stay.
INTERNAL = (
    "FunctionTask.caller FunctionTask.delegated Problem.fault ProgramTask.own_layout Run.resume "
    "Problem.candidates_are_points Problem.from_json Problem.differs_by_rounding Problem.starting_from "
    "PromptProblem.starting_from TextProblem.graded TextProblem.rewritten TextProblem.lengths "
    "Prompt.is_chat Prompt.as_chat Score.is_top "
    "ProgramTask.row_by_position ProgramTask.sources Result.untested Result.was_made_on Run.finish Score.of "
    "Task.inputs_as_read Task.origins FunctionTask.known_outputs FunctionTask.sign Measurement.to_json "
    "Measurement.from_json Measurement.mean Problem.measure Problem.value_of Problem.known "
    "Problem.allowing_several_objectives"
)


class Hooks(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.parent and f"{obj.parent.name}.{obj.name}" in INTERNAL.split():
            obj.docstring = None  # Only members with a docstring are shown.
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(_fenced, obj.docstring.value)

    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        """`takes` gives a function its parameters at run time. The page lists the keywords apart."""
        if not any(str(decorator.value).startswith("takes(") for decorator in func.decorators):
            return
        parameters = inspect.signature(griffe.dynamic_import(func.path)).parameters.values()
        positional = [_parameter(one) for one in parameters if one.kind != one.KEYWORD_ONLY]
        options = griffe.Parameter("options", kind=griffe.ParameterKind.var_keyword)
        func.parameters = griffe.Parameters(*positional, options)


def _fenced(example: re.Match[str]) -> str:
    return f"```python\n{textwrap.dedent(example[1]).strip()}\n```\n\n"


def _parameter(one: inspect.Parameter) -> griffe.Parameter:
    default = None if one.default is one.empty else repr(one.default)
    return griffe.Parameter(one.name, kind=griffe.ParameterKind.positional_or_keyword, default=default)
