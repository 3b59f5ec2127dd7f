"""The base classes of prompt methods and their shared options."""

from dataclasses import replace
from typing import ClassVar, Self

from pydantic import NonNegativeInt, model_validator

from optikit.core.budget import Budget
from optikit.core.errors import Refused
from optikit.core.method import Method, Several
from optikit.core.problem import Problem
from optikit.core.run import Run
from optikit.data.splitting.split import drawn, shuffled
from optikit.data.task import Example
from optikit.data.variables import variables_in
from optikit.prompts.checks import require_instruction, require_queries, require_shots
from optikit.prompts.options import Mode, Start
from optikit.prompts.phrases import Level
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.prompts.spaces.prompt_params import Aspect, VaryOptions
from optikit.prompts.text_problem import TextProblem

PAPER_SHOTS = 4
POOL_PER_SHOT = 4
# A cap on tokens or time is only forecast, so one request takes at most this share of what is left.
SAFE_SHARE = 1 / 2
ROWS_AT_ONCE = 500
AGNOSTIC = "You will be given a task. Read and understand the task carefully, and appropriately answer {}."


class PromptMethod(Method):
    """The base class of a method that optimizes prompts. Its `run.problem` is a `PromptProblem`.

    Subclass it and write `search`, which passes prompts to `run.evaluate`. The result is the prompt that
    scores best on the whole score set, unless you call `run.recommend`. The class adds the options `mode`,
    `shots` and `start`, which set up the starting prompt.

    Example:
        from dataclasses import replace

        class Polite(optikit.PromptMethod):
            def search(self, run):
                start = run.problem.start
                run.evaluate([start, replace(start, instruction=f"Please. {start.instruction}")])
    """

    needs = "a labelled task"
    takes_functions: ClassVar[bool] = False
    """Whether the method can also optimize a plain function."""
    takes_programs: ClassVar[bool] = False
    """Whether the method takes all of a program's prompts at once. Otherwise it is given them in turn."""
    shortens: ClassVar[bool] = False
    """Whether the method aims at a shorter prompt. It must then have an option `margin`: the points of the
    metric that its result may lose."""

    mode: Mode | None = None
    """What the prompt contains: the instruction, the instruction and some examples, or examples alone. The
    default is the instruction, with examples if `shots` asks for some.
    """
    shots: NonNegativeInt | None = None
    """The number of examples that the starting prompt shows. The default is 4 in the modes with examples.
    Each seed draws them from the score set, as balanced as the labels allow, and prefers rows without
    personal data. They may take at most half of the score set, and they are not scored.
    """
    start: Start = "task"
    """The instruction to start from. `task` is the task's own. `agnostic` is the GrIPS paper's generic
    sentence, which only lists the labels.
    """

    @model_validator(mode="after")
    def _mode_agrees(self) -> Self:
        if self.mode == "instruction" and self.shots:
            raise ValueError(
                "mode=instruction shows no examples, so shots has no effect. Remove shots, or use "
                "mode=instruction+examples"
            )
        if self.mode == "examples" and self.start == "agnostic":
            raise ValueError(
                "mode=examples shows no instruction, so start has no effect. Remove start, or use "
                "mode=instruction+examples"
            )
        return self

    @property
    def own_model(self) -> str | None:
        """The name of the model that answers in place of the run's, if the method brings its own."""
        return None

    def pose(self, problem: PromptProblem, seed: int) -> PromptProblem:
        """Return the problem with the starting prompt that `mode`, `shots` and `start` ask for.

        Rows that the prompt shows as examples leave the score set, because it gives their answers away.
        """
        shots = (
            self.shots if self.shots is not None else 0 if self.mode in (None, "instruction") else PAPER_SHOTS
        )
        require_shots(problem, shots)
        picked = _examples_from(problem, shots, f"shots {seed}")
        shown = tuple(shuffled(picked, f"order {seed}"))
        start = replace(problem.start, instruction=self.starting_instruction(problem), examples=shown)
        return replace(problem, start=start, examples=tuple(e for e in problem.examples if e not in shown))

    def require_own_start(self, shows_examples: bool = True) -> None:
        """Refuse `mode` and `start` where they would replace a program's prompts. Call it from `check`.

        Args:
            shows_examples: Whether the method can add examples to a program. If not, `shots` is refused too.
        """
        if self.mode == "examples" or self.start == "agnostic":
            raise Refused("A program starts from its own prompts. Remove the options mode and start.")
        if not shows_examples and (self.shots or self.mode == "instruction+examples"):
            raise Refused(
                "This method adds no examples to a program's prompts. Remove the options mode and shots, "
                "or use race or example-search."
            )

    def starting_instruction(self, problem: PromptProblem) -> str:
        """Return the instruction that `mode` and `start` select. It is empty with `mode=examples`."""
        if problem.start.locked and (self.mode == "examples" or self.start == "agnostic"):
            raise Refused(
                "This mode or start replaces the instruction, which would drop the locked text. Use "
                "mode=instruction+examples and start=task."
            )
        if (
            (self.mode == "examples" or self.start == "agnostic")
            and problem.start.is_chat
            and variables_in(problem.start.instruction)
        ):
            raise Refused(
                "This mode or start replaces the instruction, which would drop the prompt's variables. Use "
                "mode=instruction+examples and start=task."
            )
        if self.mode == "examples":
            return ""
        if self.start == "agnostic" and not problem.labels:
            return AGNOSTIC.format("it")
        if self.start == "agnostic":
            *others, last = (f"'{label}'" for label in problem.labels)
            return AGNOSTIC.format(f"{', '.join(others)} or {last}")
        return require_instruction(problem)


class SpaceMethod(PromptMethod):
    """The base class of a method that searches `run.space`, and so works on functions and prompts.

    For a function, the space is the user's own. For a prompt, the options `vary` and `level` turn its phrases
    and examples into parameters.

    Example:
        class Sample(optikit.SpaceMethod):
            def search(self, run):
                while True:  # The run ends the loop when the budget is spent.
                    run.score(run.space.sample(run.rng))
    """

    needs = "any problem"
    takes_functions = True

    vary: Several[Aspect] | None = None
    """What may change in a prompt. Join several with `+`. `keep` searches which phrases stay, and `order`
    searches their order. `paraphrase` chooses between each phrase's own words and three paraphrases.
    `examples` searches which examples are shown, from a pool four times as large that is not scored. The
    default is `keep`, and also `examples` if the prompt shows any.
    """
    level: Level = "phrase"
    """The size of the pieces that a prompt's instruction is split into."""
    paraphraser: str | None = None
    """The model that writes paraphrases for `vary=paraphrase`. It takes the same values, and has the same
    default, as the option `paraphraser` of `grips`.
    """

    def pose(self, problem: PromptProblem, seed: int) -> PromptProblem:
        """Return the problem with its starting prompt, and with the space that `vary` asks for.

        Rows that any candidate may show leave the score set, so that all are scored on the same rows.
        """
        most = len(problem.examples) // 2
        problem = super().pose(problem, seed)
        start, shown = problem.start, problem.start.examples
        usual: list[Aspect] = ["keep"] if start.instruction else []
        if shown:
            usual.append("examples")
        aspects = self.vary or tuple(usual)
        spare: tuple[Example, ...] = ()
        if "examples" in aspects:
            count = min(POOL_PER_SHOT * len(shown), most) - len(shown)
            spare = _examples_from(problem, count, f"pool {seed}")
        rest = tuple(example for example in problem.examples if example not in spare)
        return replace(problem, examples=rest, vary=VaryOptions(aspects, self.level, self.paraphraser, spare))

    def check(self, problem: Problem, budget: Budget) -> None:
        """Refuse a problem that has no space, or a budget too small to score one candidate."""
        require_queries(budget, len(problem.examples), "scoring one candidate")
        problem.domain()


def _examples_from(problem: PromptProblem, count: int, salt: str) -> tuple[Example, ...]:
    if not count:
        return ()
    return drawn(problem.for_showing(shuffled(problem.examples, salt)), count, bool(problem.labels))


def run_beyond_score_set(run: Run, prompt: Prompt) -> list[Example]:
    """Run the prompt on as many of the pool's other rows as the budget allows, and return those rows."""
    done, waiting = list[Example](), run.problem.rest_of_pool
    while waiting and (count := min(ROWS_AT_ONCE, int(SAFE_SHARE * run.remaining / run.price(prompt)))):
        run.evaluate([prompt], waiting[:count])
        done, waiting = [*done, *waiting[:count]], waiting[count:]
    return done


def set_up_for(method: Method, problem: Problem, seed: int) -> Problem:
    """Return the problem as the method sets it up, refusing prompt methods and options on a function."""
    if isinstance(problem, TextProblem) and not isinstance(problem, PromptProblem):
        return problem  # Of a program, it sets up each prompt in its turn.
    if method.takes_several_objectives:
        problem = problem.allowing_several_objectives()
    if isinstance(problem, PromptProblem) or not isinstance(method, PromptMethod):
        return method.pose(problem, seed)
    if not method.takes_functions:
        raise Refused(
            f"This method needs {method.needs}. For a function, use auto, random, local, optuna or nevergrad."
        )
    if given := sorted(method.model_dump(exclude_defaults=True).keys() & SpaceMethod.model_fields.keys()):
        raise Refused(f"{given[0]} is an option for prompts, but a function is being optimized. Remove it.")
    return problem
