"""Loads what a study names as a task: a file, a data set, a program, a function or a task in memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from optikit.core.errors import InputError
from optikit.core.options import Options
from optikit.data.chat import as_chat, chat_turns
from optikit.data.load import read_task
from optikit.data.options import AnswerForm, ChatOptions, DataOptions, SideOptions
from optikit.data.task import Task
from optikit.functions.task import FunctionTask, installed_function
from optikit.metrics.options import answer_form
from optikit.prompts.programs.task import ProgramTask, load_program
from optikit.study.given import OWN_PROMPT, Given
from optikit.study.prepared import AnyTask
from optikit.study.simulations import simulation_of
from optikit.study.study_file import NamedTask

Source = NamedTask | AnyTask


def single_task(source: Any, options: Options) -> Task:
    """Load a task outside a study. As in one, a system message stands in for a missing instruction."""
    given = {key: x for key, x in options.given(DataOptions).items() if x is not None}
    if isinstance(source, Task):
        given = {key: x for key, x in given.items() if key in ChatOptions.model_fields}
    named = source if isinstance(source, AnyTask) else NamedTask(source)
    answers = answer_form(getattr(options, "metric", None))
    task = load_source(named, {}, given, getattr(options, "system", None), True, answers)
    if not isinstance(task, Task):
        kind = "program" if isinstance(task, ProgramTask) else "function"
        raise InputError(f"{task.name} is a {kind}, and this command needs labelled rows. Use evaluate.")
    return task


def is_function(source: Source) -> bool:
    return isinstance(source, FunctionTask) or _named_function(source) is not None


def _named_function(source: Source) -> FunctionTask | None:
    if isinstance(source, NamedTask) and isinstance(source.source, str):
        return installed_function(source.source)
    return None


def load_source(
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
    if function := _named_function(source):
        return replace(function, name=given.get("name", function.name))

    if simulation := simulation_of(source):
        source = simulation.task()
        if isinstance(source, Task):  # As rows, it takes options such as another instruction.
            given = {"name": source.name, "instruction": source.instruction} | given
            source = NamedTask(source.examples)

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
        if isinstance(source, Task) and options.search_system is False:
            return replace(source, plain_layout=True)
        return source

    # What can only be meant for the system message also implies it.
    chat = system and "search_system" not in given and "messages" not in given
    if chat and given.get("var"):
        given["search_system"] = True
    task = load(DataOptions(**given))
    if chat and implied and isinstance(task, Task) and not task.instruction:
        return load(DataOptions(**given, search_system=True))
    return task


def load_for_prompts(
    prompts: Sequence[Given], source: Source, shared: dict[str, Any], overrides: dict[str, Any], *how: Any
) -> AnyTask:
    """Load a task to test prompts on. Unless the user named its columns, the prompts suggest them."""
    if prompts[0].name == OWN_PROMPT or not isinstance(source, NamedTask) or load_program(source.source):
        return load_source(source, shared, overrides, *how)
    given = shared | source.reading | overrides
    if given.get("search_system") and not how[0]:
        given.setdefault("instruction", "Each prompt takes the place of this one.")
    if "messages" not in given:
        given.pop("var", None)  # Each prompt fills its own variables.
    load = partial(
        load_source, NamedTask(source.source), labels_known=all(prompt.stored for prompt in prompts)
    )
    *likely, last = next((x for x in prompts if x.stored), prompts[0]).readings()
    for reading in likely:
        with suppress(InputError):
            return load(reading, given, *how)
    return load(last, given, *how)
