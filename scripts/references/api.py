"""The reference of the Python interface: which names mkdocstrings shows, and the keywords that they share."""

import inspect
import json
from collections.abc import Iterator
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import optikit
from optikit.core.options import Options

from .commands import headings
from .docstrings import Docstring
from .groups import Groups, Option
from .markdown import code, series, table

SECTIONS = {
    "Running a search": "optimize optimize_seeds compare evaluate probe estimate Budget Progress",
    "Data and models": "load_task inspect_task Task Example load_splitter load_model load_trained "
    "LanguageModel Reply",
    "Programs and metrics": "ProgramTask from_dspy Score",
    "Functions and spaces": "minimize maximize AskTell FunctionTask Params Float Int Choice Subset "
    "Permutation Branch Space",
    "Reading results": "Result Results load_result load_results rows predict Predictor export Prompt "
    "Template StopReason Probe Estimate",
    "Tables and plots": "render summarise Comparison summarise_pairs Pairs save_plots to_html to_optuna",
    "Writing a strategy": "Method PromptMethod SpaceMethod Several Run Measurement Problem PromptProblem "
    "require_queries require_labels list_methods testing.check_method",
    "Errors": "InputError RunFailed Refused Outage",
}
# Users make these, so their constructors are shown. The other classes come from optikit's functions.
CONSTRUCTED = (
    "AskTell Branch Budget Choice Example Float FunctionTask Int Params Permutation Predictor ProgramTask "
    "Prompt Score Reply Subset Template"
)
# Not exported, but what a public attribute or method gives.
PARTS = {
    "core.budget": "Spend",
    "analysis.comparison": "Row Gain",
    "analysis.lead": "Lead",
    "analysis.pairs": "Pair",
    "analysis.statistics": "Interval",
    "results.findings": "RealMix Confidence Shortening RowCost",
    "results.result": "Change",
}
HEADER = ["Argument", "Type", "Meaning"]
OPENING = """\
# Python API

This page lists every public name of the package, in the words of its docstring.
[Commands and Python](../commands.md) explains what the functions have in common, and
[Concepts](../concepts.md) defines the terms.
The entries are filled in on the site, which `make site` builds. In Python, `help(optikit.NAME)` shows one.

```python
import optikit

result = optikit.minimize(lambda x: (x - 1) ** 2, optikit.Float(-5, 5), budget=20)
print(result.best, result.value)
```"""
ABOUT_PARTS = """\
## Parts of results

You get these from the attributes above. You never need to import them."""
SHARED = """\
## Shared options

Several functions take these keywords. Each function's section says which of them it takes."""


def blocks() -> Iterator[str]:
    things = {name: public(name) for names in SECTIONS.values() for name in names.split()}
    arguments = {name: list(arguments_of(x)) for name, x in things.items() if takes_options(x)}
    groups = Groups(list(arguments.values()), headings())
    yield OPENING
    for section, listed in SECTIONS.items():
        yield f"## {section}"
        for name in listed.split():
            yield from entry(name)
            if name in arguments:
                yield table(HEADER, groups.own(arguments[name]))
                if links := groups.links(arguments[name]):
                    yield f"Its other `options` are the keywords of these groups:\n\n{links}"
    yield ABOUT_PARTS
    for home, listed in PARTS.items():
        for name in listed.split():
            yield from entry(f"{home}.{name}")
    yield SHARED
    yield from groups.sections(HEADER)


def public(name: str) -> Any:
    home, _, last = f"optikit.{name}".rpartition(".")
    return getattr(import_module(home), last)


def takes_options(thing: Any) -> bool:
    """Whether `takes` made the function's keywords from a class of options."""
    return inspect.isfunction(thing) and "__signature__" in vars(thing)


def entry(name: str) -> Iterator[str]:
    # The manual links to a name in lower case, where a function goes before a class that is named like it.
    anchor = name.rpartition(".")[2].lower()
    if name == anchor or anchor not in optikit.__all__:
        yield f'<a id="{anchor}"></a>'
    if name in CONSTRUCTED.split():
        yield f"::: optikit.{name}\n    options:\n      merge_init_into_class: true"
    else:
        yield f"::: optikit.{name}"


def arguments_of(thing: Any) -> Iterator[Option]:
    described = Docstring(thing.__doc__).entries("Args")
    options = get_type_hints(thing.__wrapped__)["arguments"]
    for name, one in inspect.signature(thing).parameters.items():
        heading = group_of(name, options) if one.kind == one.KEYWORD_ONLY else None
        yield Option(code(name), heading, (code(name), type_cell(one.annotation), described[name]))


def group_of(name: str, options: type[Options]) -> str | None:
    try:
        return options.heading_of(name)
    except AttributeError:  # Only a group that has flags needs a heading.
        return None


def type_cell(annotation: Any) -> str:
    names = alternatives(annotation)
    return "" if "Any" in names else series(map(code, dict.fromkeys(names)), "or")


def alternatives(kind: Any) -> list[str]:
    """Return the names of the types, or the values, that an annotation allows."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return alternatives(parts[0])
    if origin is Literal:
        return [json.dumps(part) if isinstance(part, str) else repr(part) for part in parts]
    if origin in (Union, UnionType):
        return [name for part in parts for name in alternatives(part)]
    if kind in (None, NoneType, ...):
        return ["..." if kind is ... else "None"]
    if origin:
        # The two kinds of Markdown disagree on how a table's code escapes a bar.
        inner = ", ".join(" or ".join(alternatives(part)) for part in parts)
        return [f"{origin.__name__}[{inner}]"]
    if isinstance(kind, list):  # The parameters of a `Callable`.
        return [f"[{', '.join(name for part in kind for name in alternatives(part))}]"]
    return [kind.__name__]
