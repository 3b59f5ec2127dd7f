"""The changes that make a prompt's rivals."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from optikit.core.run import Run
from optikit.core.storage import Json
from optikit.models.replies import without_thinking
from optikit.prompts.answers import NoAnswer
from optikit.prompts.edit_space import EditSpace
from optikit.prompts.markup.outline import outline
from optikit.prompts.phrases import Level, load_splitter
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt, Template
from optikit.prompts.proposals import extended
from optikit.prompts.proposer import PROPOSER_CALLS
from optikit.tasks.split import drawn
from optikit.tasks.task import Example

from ..proposing import correction, excerpt

Move = Literal["template", "edit", "examples", "labels", "propose"]

# The draws for one heat. Edits often repeat, so there are many; the other moves are costly, so there are few.
EDITS, SETS_OF_EXAMPLES, PROPOSALS = 40, 2, 4
MOST_SHOTS = 4
ERRORS_SHOWN, SENTENCE_TOKENS = 4, 96
# This many characters rules out openings such as "Certainly!" and "Of course!".
SHORTEST_RULE = 12
REQUEST = """A language model was given this instruction:

{instruction}

It got these examples wrong:

{errors}

Write one short sentence to add to the instruction, which gives a general rule that would put such mistakes \
right. Do not quote the examples. Write the sentence, and nothing else."""


class Rival(NamedTuple):
    prompt: Prompt
    steps: tuple[Json, ...] = ()


Changes = Iterator[tuple[Prompt, Json]]
"""Each new prompt, with the step that made it."""


class Moves:
    def __init__(self, run: Run, kinds: Sequence[Move], proposer: str | None) -> None:
        problem: PromptProblem = run.problem
        self._run, self._problem, self._kinds, self._proposer = run, problem, kinds, proposer
        self._tried: set[Prompt] = set()

    def rivals(self, champion: Rival) -> Iterator[Rival]:
        """Yield rivals that have not raced before, taking one from each kind of move in turn."""
        self._tried.add(champion.prompt)
        streams = [self._untried(getattr(self, f"_{kind}")(champion.prompt)) for kind in self._kinds]
        while streams:
            stream = streams.pop(0)
            if change := next(stream, None):
                streams.append(stream)
                yield Rival(change[0], (*champion.steps, change[1]))

    def _untried(self, changes: Changes) -> Changes:
        for prompt, step in changes:
            if prompt not in self._tried and self._problem.fits(prompt):
                self._tried.add(prompt)
                yield prompt, step

    def _template(self, prompt: Prompt) -> Changes:
        """Try the built-in templates, unless the user gave their own."""
        if self._problem.start.template == Template():
            for name, template in templates(prompt.labels).items():
                yield replace(prompt, template=template), {"edit": "template", "phrase": name}

    def _edit(self, prompt: Prompt) -> Changes:
        levels: tuple[Level, ...] = ("phrase", "sentence")
        original = self._problem.start.instruction
        spaces = [
            EditSpace(prompt, load_splitter(level), lambda _: (), kinds=("del", "swap"), original=original)
            for level in levels
        ]
        for space in itertools.islice(itertools.cycle(spaces), EDITS):
            if draft := space.neighbour(space.start, self._run.rng):
                yield space.decode(draft), draft.steps[0]

    def _examples(self, prompt: Prompt) -> Changes:
        """Try sets of examples. Shown ones cannot be scored, so a heat shows at most a fifth of the set."""
        examples, labels = self._problem.examples, self._problem.labels
        shots = len(self._problem.start.examples) or min(len(labels) or MOST_SHOTS, MOST_SHOTS)
        if prompt.labels != labels:
            return
        for _ in range(min(SETS_OF_EXAMPLES, len(examples) // 5 // shots)):
            shown = drawn(self._shuffled(examples), shots, bool(labels))
            yield replace(prompt, examples=shown), {"edit": "show", "phrase": f"{shots} examples"}

    def _labels(self, prompt: Prompt) -> Changes:
        """Try other spellings of the labels, unless the prompt shows examples with the task's spelling."""
        for words in respellings(prompt.labels) if not prompt.examples else ():
            yield replace(prompt, labels=words), {"edit": "labels", "phrase": "/".join(words)}

    def _propose(self, prompt: Prompt) -> Changes:
        run, problem = self._run, self._problem
        examples = [example for example in problem.examples if example not in prompt.examples]
        answers = dict(
            zip(examples, problem.predict(prompt, run.evaluate([prompt], examples)[0]), strict=True)
        )
        right = problem.are_right(examples, list(answers.values()))
        # A row that the server refused would get the proposer's request refused too.
        wrong = [
            row
            for row, ok in zip(examples, right, strict=True)
            if not (ok or isinstance(answers[row], NoAnswer))
        ]
        helper = problem.helpers.proposer(self._proposer, SENTENCE_TOKENS)
        if (calls := run.remaining_helper_calls) is None:
            calls = PROPOSER_CALLS - run.spent.helper_calls
        is_prose = outline(problem.start.instruction).is_prose
        for _ in range(min(PROPOSALS, len(wrong), calls)):
            errors = {example: answers[example] for example in self._shuffled(wrong)[:ERRORS_SHOWN]}
            sentence = first_sentence(run.ask(helper, request(prompt, errors, problem)))
            if sentence and (instruction := extended(prompt.instruction, sentence, is_prose)):
                yield replace(prompt, instruction=instruction), {"edit": "propose", "phrase": sentence}

    def _shuffled(self, examples: Sequence[Example]) -> list[Example]:
        return [examples[n] for n in self._run.rng.permutation(len(examples))]


def templates(labels: Sequence[str]) -> dict[str, Template]:
    plain = {
        "plain": Template("", "", "\n\nAnswer:", "\n\n"),
        "instruction last": Template("\n\n", "", "\nAnswer:", "", instruction_last=True),
    }
    if not labels:
        return plain
    options = "".join(["\nOPTIONS:", *(f"\n- {label}" for label in labels), "\nAnswer:"])
    return plain | {
        "options": Template("", "", options, "\n\n"),
        "reminder": Template(before_label=f"\nexpected output: {'/'.join(labels)}\noutput:"),
        "question": Template(before_label=f"\nIs this {', '.join(labels[:-1])} or {labels[-1]}?\noutput:"),
        "instruction last, with options": Template("\n\n", "", options, "", instruction_last=True),
        "sentence to finish": Template("", '"', '"\nThis is', "\n\n"),
    }


def respellings(labels: Sequence[str]) -> list[tuple[str, ...]]:
    spaced = [label.replace("_", " ").strip() for label in labels]
    spellings = (tuple(map(case, spaced)) for case in (str.lower, str.capitalize))
    return [words for words in spellings if words != labels and len({*filter(None, words)}) == len(labels)]


def request(prompt: Prompt, answers: dict[Example, str], problem: PromptProblem) -> str:
    feedback = problem.feedback(list(answers), list(answers.values()))
    errors = (
        f"Input: {excerpt(row.input)}\nIts answer: {excerpt(answer)}\n"
        + correction(row, said, "Right answer:")
        for (row, answer), said in zip(answers.items(), feedback, strict=True)
    )
    return REQUEST.format(instruction=prompt.instruction, errors="\n\n".join(errors))


def first_sentence(reply: str) -> str:
    """Return the first real sentence, unquoted, skipping openings such as "Sure!" or "Here is one:"."""
    lines = (_unquoted(line) for line in without_thinking(reply).splitlines())
    sentences = [line[start:end] for line in lines for start, end in load_splitter("sentence")(line)]
    rules = (x for x in sentences if not x.endswith((":", "：")) and len(x) >= SHORTEST_RULE)
    return _unquoted(next(rules, sentences[-1] if sentences else ""))


def _unquoted(text: str) -> str:
    return re.sub(r'^["“]([^"“”]*)["”]$', r"\1", text.strip())
