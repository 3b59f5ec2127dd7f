"""Tasks that are made ready for runs. Each poses its problem to a method, and tests what comes back."""

from optikit.core.errors import InputError
from optikit.programs.task import ProgramTask
from optikit.study.given import Given
from optikit.study.prepared.base import PreparedTask
from optikit.study.prepared.functions import PreparedFunctionTask
from optikit.study.prepared.given import PreparedGivenProgram, PreparedGivenPrompt
from optikit.study.prepared.programs import PreparedProgramTask
from optikit.study.prepared.prompts import PreparedPromptTask
from optikit.study.settings import Settings
from optikit.tasks.function import FunctionTask
from optikit.tasks.task import Task

AnyTask = Task | ProgramTask | FunctionTask


def prepare_task(task: AnyTask, settings: Settings, given: Given | None = None) -> PreparedTask:
    """With a `given` prompt, the task tests it and poses no search."""
    if given:
        if isinstance(task, FunctionTask):
            raise InputError(f"{task.name} is a function, and has no prompt. Drop --prompt or --all-rows.")
        if isinstance(task, ProgramTask):
            return PreparedGivenProgram(task, settings, given)
        return PreparedGivenPrompt(task, settings, given)
    if isinstance(task, ProgramTask):
        return PreparedProgramTask(task, settings)
    return (
        PreparedFunctionTask(task, settings)
        if isinstance(task, FunctionTask)
        else PreparedPromptTask(task, settings)
    )
