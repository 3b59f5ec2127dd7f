"""Asks a helper for one sentence to add to the instruction, and takes it out of the reply."""

import re

from optikit.core.errors import InputError
from optikit.models.thinking import without_thinking
from optikit.prompts.phrases import load_splitter
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.task import Example

from ..proposing import correction, excerpt

# This many characters rules out openings such as "Certainly!" and "Of course!".
SHORTEST_RULE = 12
REQUEST = """A language model was given this instruction:

{instruction}

It got these examples wrong:

{errors}

Write one short sentence to add to the instruction, which gives a general rule that would put such mistakes \
right. Do not quote the examples. Write the sentence, and nothing else."""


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
    sentences = [sentence for line in lines for sentence in _sentences(line)]
    rules = (x for x in sentences if not x.endswith((":", "：")) and len(x) >= SHORTEST_RULE)
    return _unquoted(next(rules, sentences[-1] if sentences else ""))


def _sentences(line: str) -> list[str]:
    try:
        return [line[start:end] for start, end in load_splitter("sentence")(line)]
    except InputError:  # A helper that repeats one character for ever has written no sentence.
        return []


def _unquoted(text: str) -> str:
    return re.sub(r'^["“]([^"“”]*)["”]$', r"\1", text.strip())
