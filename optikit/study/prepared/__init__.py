"""Tasks that are made ready for runs. Each poses its problem to a method, and tests what comes back."""

from optikit.programs.task import ProgramTask
from optikit.study.prepared.base import PreparedTask
from optikit.study.prepared.functions import PreparedFunctionTask
from optikit.study.prepared.programs import PreparedProgramTask
from optikit.study.prepared.prompts import PreparedPromptTask
from optikit.study.settings import Settings
from optikit.tasks.function import FunctionTask
from optikit.tasks.task import Task

AnyTask = Task | ProgramTask | FunctionTask


def prepare_task(task: AnyTask, settings: Settings) -> PreparedTask:
    if isinstance(task, ProgramTask):
        return PreparedProgramTask(task, settings)
    return (
        PreparedFunctionTask(task, settings)
        if isinstance(task, FunctionTask)
        else PreparedPromptTask(task, settings)
    )
