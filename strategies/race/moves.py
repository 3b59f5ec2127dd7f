"""The changes that make a prompt's rivals."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from optikit.core.run import Run
from optikit.core.storage import Json
from optikit.models.replies import without_thinking
from optikit.prompts.edit_space import EditSpace
from optikit.prompts.markup.outline import outline
from optikit.prompts.phrases import Level, load_splitter
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt, Template
from optikit.prompts.proposals import extended
from optikit.prompts.proposer import PROPOSER_CALLS
from optikit.tasks.conversation import AS_SYSTEM_MESSAGE, INPUT, Conversation
from optikit.tasks.task import Example
from optikit.tasks.variables import variables_in

from ..proposing import correction, excerpt
from .examples import Shower

Move = Literal["template", "edit", "examples", "labels", "propose"]

# The draws for one heat. Edits often repeat, so there are many. A proposal is costly, so there are few.
EDITS, PROPOSALS = 40, 4
POINTS_A_VOTE, MOST_VOTES = 2, 5
NO_WORDS = Template("", "", "", "")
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
    move: Move | None = None
    """The kind of its last change."""


Changes = Iterator[tuple[Prompt, Json]]
"""Each new prompt, with the step that made it."""


class Moves:
    """Makes rivals, and gives more of each heat's places to the kinds of change that have won."""

    def __init__(self, run: Run, kinds: Sequence[Move], proposer: str | None) -> None:
        problem: PromptProblem = run.problem
        self._run, self._problem, self._kinds, self._proposer = run, problem, kinds, proposer
        self._tried: set[Prompt] = set()
        self._votes = dict.fromkeys(kinds, 1.0)
        self._shower = Shower(problem.examples, problem.labels, len(problem.start.examples), run.rng)
        start = problem.start
        self._lays_out = "template" in kinds and start.template == Template() and not start.conversation
        # A chat prompt's `{input}` is a variable, and in a plain one it is text.
        self._chats = self._lays_out and problem.can_chat and INPUT not in variables_in(start.instruction)

    def rivals(self, champion: Rival, excess: dict[str, float], wrong: dict[Example, str]) -> Iterator[Rival]:
        """Yield rivals that have not raced before. The champion's faults are as `Judge.faults` gives them."""
        self._tried.add(prompt := champion.prompt)
        every: dict[Move, Changes] = {
            "template": self._template(prompt),
            "edit": (x for x in self._edit(prompt) if self._states_the_task(x[0].instruction)),
            "examples": self._examples(prompt, excess, list(wrong)),
            "labels": self._labels(prompt),
            "propose": self._propose(prompt, wrong),
        }
        streams = {kind: self._untried(every[kind]) for kind in self._kinds}
        places = Counter[Move]()
        while streams:
            # Each kind has one place first, since it may pay with this champion where it did not before.
            kind = max(streams, key=lambda kind: (not places[kind], self._votes[kind] / (1 + places[kind])))
            if change := next(streams[kind], None):
                places[kind] += 1
                yield Rival(change[0], (*champion.steps, change[1]), kind)
            else:
                del streams[kind]

    def reward(self, kind: Move | None, points: float) -> None:
        """Places are shared out in proportion to votes, which a kind of change earns by what it gains."""
        if kind:
            self._votes[kind] += min(points / POINTS_A_VOTE, MOST_VOTES)

    def _untried(self, changes: Changes) -> Changes:
        for prompt, step in changes:
            if prompt not in self._tried and self._problem.fits(prompt):
                self._tried.add(prompt)
                yield prompt, step

    def _template(self, prompt: Prompt) -> Changes:
        """Try the built-in layouts, unless the user gave their own. A chat model's own comes first."""
        layouts: dict[str, tuple[Template, Conversation | None]] = {}
        if self._chats:
            layouts |= {name: (x, AS_SYSTEM_MESSAGE) for name, x in chat_templates(prompt.labels).items()}
        if self._lays_out:
            layouts |= {name: (x, None) for name, x in templates(prompt.labels).items()}
        for name, (template, conversation) in layouts.items():
            yield replace(prompt, template=template, conversation=conversation), _step("template", name)

    def _states_the_task(self, instruction: str) -> bool:
        """Whether an edit keeps half of the original's words, and every label that the original names."""
        old, new = self._problem.start.instruction.casefold(), instruction.casefold()
        named = (re.compile(rf"(?<!\w){re.escape(x.casefold())}(?!\w)") for x in self._problem.labels)
        return 2 * len(new) >= len(old) and all(x.search(new) for x in named if x.search(old))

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

    def _examples(self, prompt: Prompt, excess: dict[str, float], wrong: Sequence[Example]) -> Changes:
        """A chat model learns most from examples that are turns, so they come with that layout."""
        turns = ""
        if self._chats and prompt.template == Template() and not prompt.examples:
            prompt, turns = replace(prompt, template=NO_WORDS, conversation=AS_SYSTEM_MESSAGE), ", as turns"
        changes = self._shower.changes(prompt.examples, excess, wrong)
        for shown, words in itertools.islice(changes, EDITS * (prompt.labels == self._problem.labels)):
            yield replace(prompt, examples=shown), _step("show", words + turns)

    def _labels(self, prompt: Prompt) -> Changes:
        """Try other spellings of the labels, unless the prompt shows examples with the task's spelling."""
        for words in respellings(prompt.labels) if not prompt.examples else ():
            yield replace(prompt, labels=words), _step("labels", "/".join(words))

    def _propose(self, prompt: Prompt, wrong: dict[Example, str]) -> Changes:
        run, problem = self._run, self._problem
        helper = problem.helpers.proposer(self._proposer, SENTENCE_TOKENS)
        if (calls := run.remaining_helper_calls) is None:
            calls = PROPOSER_CALLS - run.spent.helper_calls
        is_prose = outline(problem.start.instruction).is_prose
        for _ in range(min(PROPOSALS, len(wrong), calls)):
            errors = {example: wrong[example] for example in self._shuffled(list(wrong))[:ERRORS_SHOWN]}
            sentence = first_sentence(run.ask(helper, request(prompt, errors, problem)))
            if sentence and (instruction := extended(prompt.instruction, sentence, is_prose)):
                yield replace(prompt, instruction=instruction), _step("propose", sentence)

    def _shuffled(self, examples: Sequence[Example]) -> list[Example]:
        return [examples[n] for n in self._run.rng.permutation(len(examples))]


def _step(edit: str, phrase: str) -> Json:
    return {"edit": edit, "phrase": phrase}


def chat_templates(labels: Sequence[str]) -> dict[str, Template]:
    reminder = replace(NO_WORDS, before_label=f"\n\nAnswer with one of: {', '.join(labels)}.")
    return {"system message": NO_WORDS} | ({"system message, with options": reminder} if labels else {})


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
