"""From what the user gave, in files and in arguments, to a study that has not yet run."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.budget import DEFAULT_CALLS
from optikit.core.errors import InputError
from optikit.core.options import listed
from optikit.core.registry import MethodSource
from optikit.data.catalogue import task_number
from optikit.data.options import DataOptions
from optikit.functions.task import DEFAULT_METHOD, FunctionTask
from optikit.metrics.options import answer_form
from optikit.study.given import OWN_PROMPT, Given, read_given
from optikit.study.options import SWEPT
from optikit.study.pairs import pair_settings
from optikit.study.prepared import AnyTask
from optikit.study.settings import Settings
from optikit.study.simulations import with_simulated_model
from optikit.study.sources import Source, is_function, load_for_prompts, load_source
from optikit.study.study import Study
from optikit.study.study_file import NamedTask, StudyFile, find_study_file, read_study_file
from optikit.study.sweep import sweep

# The methods of one run, and those of a comparison.
PROMPT_DEFAULTS = ["race"], ["no-search", "grips"]
FUNCTION_DEFAULTS = [DEFAULT_METHOD], ["random", DEFAULT_METHOD]


def plan(tasks: Any, given: Mapping[str, Any], *, on_tasks: Any = None, alone: bool = False) -> Study:
    """Plan a study.

    Args:
        tasks: A task, or a list of tasks, study files and suites.
        given: The `StudyOptions`, `seeds` and `methods` that were passed. They override the study files.
        on_tasks: Tasks that take the place of the study files' own.
        alone: Whether the study has one task and one method, and shares its folder with no other.
    """
    given = {key: value for key, value in given.items() if value is not None}
    sources, files = _expand([tasks] if alone else _several(tasks), alone)
    from_files, shared = _gathered(files, given), {}
    if on_tasks:
        theirs = (task.reading.get("data_dir") for task in sources if isinstance(task, NamedTask))
        given = {"data_dir": next(filter(None, theirs), None), **given}
        shared = {key: value for file in files for key, value in file.shared.items()}
        sources, _ = _expand(_several(on_tasks), alone)
    options, sources = with_simulated_model(from_files | given, sources), _without_repeats(sources)
    prompts = _given_prompts(options, sources)
    if all(map(is_function, sources)):
        options = {"budget": DEFAULT_CALLS} | options
    # Methods that are compared must all have the same rows.
    options = options | {"whole_pool": alone and "score_size" not in options}
    combinations, loaded = (pair_settings if prompts else sweep)(options), dict[str, list[AnyTask]]()

    # A system message stands in for a missing instruction, unless the prompts bring their own.
    implied = not prompts or prompts[0].name == OWN_PROMPT

    def tasks_of(reading: dict[str, Any], settings: Settings) -> list[AnyTask]:
        how = settings.system_message, implied, answer_form(settings.metric)
        if (key := repr((reading, how))) not in loaded:
            overrides = _reading(given) | reading
            load = partial(load_for_prompts, prompts) if prompts else load_source
            loaded[key] = [load(source, shared, overrides, *how) for source in sources]
        return loaded[key]

    tables = [(one, tasks_of(swept, one)) for swept, one in combinations]
    numeric = any(isinstance(task, FunctionTask) for task in tables[0][1])
    of_one_run, of_a_comparison = FUNCTION_DEFAULTS if numeric else PROMPT_DEFAULTS
    methods = _named(options.get("methods", of_one_run if alone else of_a_comparison))
    methods = [(None, prompt) for prompt in prompts] or methods
    seeds, baseline = options.get("seeds", 1), options.get("baseline")
    # The file's baseline may be none of the methods that took the place of its own.
    if "methods" in given and "baseline" not in given and not any(baseline in row for row in methods):
        baseline = None
    return Study(
        tables,
        methods=methods,
        seeds=range(seeds) if isinstance(seeds, int) else seeds,
        baseline=baseline,
        significance_test=options.get("significance_test"),
        margin=options.get("margin"),
        caption=options.get("caption"),
        smaller_budgets=options.get("smaller_budgets", ()),
        alone=alone,
        fresh=options.get("fresh", False),
    )


def _given_prompts(options: Mapping[str, Any], sources: Sequence[Source]) -> list[Given]:
    """Return the prompts that are only tested. It is empty for a study of methods."""
    if "prompt" not in options:
        return [Given(OWN_PROMPT)] if options.get("all_rows") else []
    of_files = (task.reading.get("var") for task in sources if isinstance(task, NamedTask))
    if not (
        prompts := read_given(options["prompt"], options.get("var") or next(filter(None, of_files), None))
    ):
        raise InputError("prompt is empty. Give at least one, or leave it out.")
    return prompts


def _several(tasks: Any) -> Sequence[Any]:
    """Return the tasks as a list. A list of records is itself one task."""
    return tasks if isinstance(tasks, list | tuple) and not (tasks and _is_record(tasks[0])) else [tasks]


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping | tuple | list) and not (
        isinstance(row, Sequence) and row and isinstance(row[0], Mapping | tuple | list)
    )


def _named(methods: Any) -> list[tuple[str | None, MethodSource | Given]]:
    """Pair each method with its display name, if it has one."""
    if isinstance(methods, Mapping):
        return list(methods.items())
    return [row if isinstance(row, tuple) else (None, row) for row in listed(methods)]


def _reading(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the data options, with the first value of each that is swept."""
    found = {key: value for key, value in options.items() if key in DataOptions.model_fields}
    return {key: listed(value)[0] if key in SWEPT else value for key, value in found.items()}


def _expand(tasks: Sequence[Any], alone: bool) -> tuple[list[Source], list[StudyFile]]:
    """Replace each study file by its tasks, and return the files too."""
    sources: list[Source] = []
    files: list[StudyFile] = []
    for task in tasks:
        if isinstance(task, AnyTask):
            sources.append(task)
        elif not isinstance(task, str | PathLike):
            sources.append(NamedTask(task))
        elif not (file := find_study_file(str(task))):
            sources.append(NamedTask(str(task)))
        elif alone:
            raise InputError(f"{task} is a study, and this command takes one task. Use compare.")
        else:
            files.append(read_study_file(file))
            sources += files[-1].tasks
    return sources, files


def _gathered(files: list[StudyFile], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the files' options that `given` leaves open."""
    options: dict[str, Any] = {}
    for key, value in (item for file in files for item in file.options.items()):
        if key not in given and options.setdefault(key, value) not in [value]:
            raise InputError(f"The study files disagree on {key}. Run them one at a time, or override it.")
    return options


def _without_repeats(sources: list[Source]) -> list[Source]:
    """Keep the first spelling of each: `109` repeats `task109`, and `./a.csv` repeats `a.csv`."""
    first: dict[Any, Source] = {}
    for position, task in enumerate(sources):
        key: Any = position
        if isinstance(task, NamedTask) and isinstance(task.source, str):
            reading = {name: value for name, value in task.reading.items() if name != "data_dir"}
            key = task_number(task.source) or os.path.normpath(Path.cwd() / task.source), str(reading)
        first.setdefault(key, task)
    return list(first.values())
