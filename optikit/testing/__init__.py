"""The conformance suite for methods. In a test, write `check_method(HillClimb)`."""

import warnings

from optikit.core.errors import Refused
from optikit.core.registry import MethodSource, resolve
from optikit.models.protocol import LanguageModel
from optikit.testing.checks import CHECKS
from optikit.testing.problems import small_tasks
from optikit.testing.runner import Runner

__all__ = ["check_method"]


def check_method(
    method: MethodSource, *, model: LanguageModel | None = None, programs: bool = False
) -> list[str]:
    """Test that a method keeps its budget, repeats from its seed, resumes and evaluates what it returns.

    The method runs on a function, a noisy function and a labelled task, and may refuse any of them. Each
    function has two spaces, one of mixed kinds and one of real numbers, and is also searched with parallel
    workers. The plain one also comes with a constraint and a known value, and with two objectives. The
    task's model and helpers are stand-ins that need no download.

    Args:
        method: A method's class, an instance, or its name with options, such as "local:beam=2".
        model: A real model for the labelled task. Only a method that trains needs one.
        programs: Whether to also run it on a program of two prompts.

    Returns:
        The names of the problems that the method ran on.

    Raises:
        AssertionError: If the method breaks a rule. The message lists every failed check.

    Example:
        from optikit.testing import check_method

        class Guess(optikit.Method):
            def search(self, run):
                while True:
                    run.score(run.space.sample(run.rng))

        check_method(Guess)
    """
    spec, built = resolve(method)
    ran, refusals, faults = [], [], []
    first_error: BaseException | None = None
    for task, counter in small_tasks(model, programs):
        runner = Runner(built, task, counter)
        try:
            for name, check in CHECKS.items():
                try:
                    check(runner)
                except AssertionError as fault:
                    faults.append(f"{name}, on the {task.name}: {fault}")
                    first_error = first_error or fault.__cause__
                    if name == "runs":
                        break  # Every other check would only say the same.
            ran.append(task.name.partition(" with ")[0])
        except Refused as why:
            refusals.append(str(why))
    if faults:
        raise AssertionError(
            "\n  ".join([f"{spec} fails these checks:", *dict.fromkeys(faults)])
        ) from first_error
    if not ran:
        warnings.warn(f"{spec} refused every problem, so it was not checked. {refusals[-1]}", stacklevel=2)
    return list(dict.fromkeys(ran))
