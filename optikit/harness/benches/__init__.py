"""A bench is a task made ready for runs: it poses the problem, and tests what comes back."""

from optikit.harness.benches.base import Bench
from optikit.harness.benches.functions import FunctionBench
from optikit.harness.benches.prompts import PromptBench
from optikit.harness.settings import Settings
from optikit.tasks.function import FunctionTask
from optikit.tasks.task import Task


def bench_for(task: Task | FunctionTask, settings: Settings) -> Bench:
    return FunctionBench(task, settings) if isinstance(task, FunctionTask) else PromptBench(task, settings)
