"""From what the user gave, in files and in arguments, to a study that has not yet run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError, Refused
from optikit.core.options import Options, listed
from optikit.core.registry import MethodSource
from optikit.programs.task import ProgramTask, load_program
from optikit.prompts.method import NoInstruction
from optikit.prompts.options import answer_form
from optikit.study.given import OWN_PROMPT, Given, read_given
from optikit.study.options import SWEPT
from optikit.study.pairs import pair_settings
from optikit.study.prepared import AnyTask
from optikit.study.settings import Settings
from optikit.study.study import Study
from optikit.study.study_file import NamedTask, StudyFile, find_study_file, read_study_file
from optikit.study.sweep import sweep
from optikit.tasks.catalogue import task_number
from optikit.tasks.chat import as_chat, chat_turns
from optikit.tasks.function import FunctionTask, installed_function
from optikit.tasks.load import read_task
from optikit.tasks.options import AnswerForm, ChatOptions, DataOptions, SideOptions
from optikit.tasks.task import Task

Source = NamedTask | AnyTask

# The methods of one run, and those of a comparison.
PROMPT_DEFAULTS = ["race"], ["no-search", "grips"]
FUNCTION_DEFAULTS = ["optuna"], ["random", "local", "optuna", "nevergrad"]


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
    options, sources = from_files | given, _without_repeats(sources)
    prompts = _given_prompts(options, sources)
    combinations, loaded = (pair_settings if prompts else sweep)(options), dict[str, list[AnyTask]]()

    def tasks_of(reading: dict[str, Any], settings: Settings, implied: bool) -> list[AnyTask]:
        how = settings.system_message, implied, answer_form(settings.metric)
        if (key := repr((reading, how))) not in loaded:
            overrides = _reading(given) | reading
            load = partial(_load_for, prompts) if prompts else _load
            loaded[key] = [load(source, shared, overrides, *how) for source in sources]
        return loaded[key]

    def tables(implied: bool) -> list[tuple[Settings, list[AnyTask]]]:
        return [(one, tasks_of(swept, one, implied)) for swept, one in combinations]

    numeric = any(isinstance(task, FunctionTask) for task in tables(implied=False)[0][1])
    methods = _named(options.get("methods", (FUNCTION_DEFAULTS if numeric else PROMPT_DEFAULTS)[not alone]))
    methods = [(None, prompt) for prompt in prompts] or methods
    seeds, baseline = options.get("seeds", 1), options.get("baseline")
    # The file's baseline may be none of the methods that took the place of its own.
    if "methods" in given and "baseline" not in given and not any(baseline in row for row in methods):
        baseline = None
    make = partial(
        Study,
        methods=methods,
        seeds=range(seeds) if isinstance(seeds, int) else seeds,
        baseline=baseline,
        significance_test=options.get("significance_test"),
        margin=options.get("margin"),
        smaller_budgets=options.get("smaller_budgets", ()),
        alone=alone,
        fresh=options.get("fresh", False),
    )
    study = make(tables(implied=False))
    return make(tables(implied=True)) if _lacks_an_instruction(study) else study


def single_task(source: Any, options: Options) -> Task:
    """Load a task outside a study. As in one, a system message stands in for a missing instruction."""
    given = {key: x for key, x in options.given(DataOptions).items() if x is not None}
    if isinstance(source, Task):
        given = {key: x for key, x in given.items() if key in ChatOptions.model_fields}
    named = source if isinstance(source, AnyTask) else NamedTask(source)
    answers = answer_form(getattr(options, "metric", None))
    task = _load(named, {}, given, getattr(options, "system", None), True, answers)
    if not isinstance(task, Task):
        kind = "program" if isinstance(task, ProgramTask) else "function"
        raise InputError(f"{task.name} is a {kind}, and this command needs labelled rows. Use evaluate.")
    return task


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


def _load_for(
    prompts: Sequence[Given], source: Source, shared: dict[str, Any], overrides: dict[str, Any], *how: Any
) -> AnyTask:
    """Load a task to test prompts on. Unless the user named its columns, the prompts suggest them."""
    if not isinstance(source, NamedTask) or load_program(source.source):
        return _load(source, shared, overrides, *how)
    given = shared | source.reading | overrides
    if given.get("search_system") and not how[0]:
        given.setdefault("instruction", "Each prompt takes the place of this one.")
    if "messages" not in given and prompts[0].name != OWN_PROMPT:
        given.pop("var", None)  # Each prompt fills its own variables.
    load = partial(_load, NamedTask(source.source), labels_known=all(prompt.stored for prompt in prompts))
    *likely, last = next((x for x in prompts if x.stored), prompts[0]).readings()
    for reading in likely:
        with suppress(InputError):
            return load(reading, given, *how)
    return load(last, given, *how)


def _lacks_an_instruction(study: Study) -> bool:
    """Whether a method needs an instruction that its task lacks, where a system message can be one."""
    for cell in study.cells:
        if cell.task.settings.system_message:
            with suppress(Refused):
                try:
                    _ = cell.problem
                except NoInstruction:
                    return True
    return False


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


def _load(
    source: Source,
    shared: dict[str, Any],
    overrides: dict[str, Any],
    system: str | None,
    implied: bool,
    answers: AnswerForm,
    labels_known: bool = False,
) -> AnyTask:
    """A task's own data options override those that its study file gives to all tasks.

    With `implied`, a task that has no instruction takes the system message for one.
    """
    given = shared | (source.reading if isinstance(source, NamedTask) else {}) | overrides
    if (
        isinstance(source, NamedTask)
        and isinstance(source.source, str)
        and (function := installed_function(source.source))
    ):
        return replace(function, name=given.get("name", function.name))

    if program := load_program(source.source if isinstance(source, NamedTask) else source):
        if unused := sorted(given.keys() - {"name", "data_dir", *SideOptions.model_fields}):
            raise InputError(
                f"{program.name} is a program, which has its own rows and prompts. Drop {unused[0]}."
            )
        own = {key: x for key, x in given.items() if key != "data_dir"}
        return replace(program, **own) if own else program

    def load(options: DataOptions) -> AnyTask:
        if isinstance(source, NamedTask):
            return read_task(source.source, options, system, answers, labels_known)
        if unused := sorted(given.keys() - {"data_dir", *ChatOptions.model_fields}):
            raise InputError(
                f"{source.name} is already loaded, so {unused[0]} comes too late. Pass it to load_task."
            )
        if (
            isinstance(source, Task)
            and not source.conversation
            and (turns := chat_turns(options, system, source.instruction))
        ):
            return as_chat(source, turns, options)
        return source

    # What can only be meant for the system message also implies it.
    chat = system and "search_system" not in given and "messages" not in given
    if chat and given.get("var"):
        given["search_system"] = True
    task = load(DataOptions(**given))
    if chat and implied and isinstance(task, Task) and not task.instruction:
        return load(DataOptions(**given, search_system=True))
    return task
