"""The templates, and the spellings of labels, that the race tries."""

from collections.abc import Sequence
from dataclasses import replace

from optikit.prompts.prompt import NO_WORDS, Template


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
