"""Prints a prompt, a program or a point, with the edits that led to it."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

import numpy as np
from rich.console import Console

from optikit.core.disk.storage import Json
from optikit.models.messages import Chat, transcript
from optikit.prompts.programs.program import Program
from optikit.prompts.prompt import Prompt
from optikit.readout.features import in_words
from optikit.report.run.diff import word_diff
from optikit.report.text import facts, heading, one_line, plain
from optikit.results.result import Result

SHOWN_OF_A_FRONT = 10
FITS = {
    "offsets": "fit offsets for the labels",
    "readout": "fit a readout of the likeliest next tokens",
    "states": "fit a readout of the hidden states",
    "threshold": "fit a threshold for the positive label",
}


def show_candidate(
    console: Console, candidate: Any, steps: tuple[Json, ...], start: Prompt | None = None, text: str = ""
) -> None:
    if isinstance(candidate, Prompt):
        _show_prompt(console, candidate, steps, start, text or candidate.render())
    elif isinstance(candidate, Program):
        show_program(console, candidate, steps, None)
    else:
        values = candidate if isinstance(candidate, dict) else {"x": candidate}
        console.print(heading("Best point"), facts((name, str(x)) for name, x in values.items()), sep="\n")


def listed_values(values: Sequence[float]) -> str:
    return shorten(", ".join(f"{value:.6g}" for value in values), 200, placeholder=" …")


def front_lines(result: Result) -> list[tuple[str, str]]:
    """Return the values and the point of some of the front's points, evenly spread along it."""
    count = len(result.front_values)
    shown = np.linspace(0, count - 1, min(count, SHOWN_OF_A_FRONT)).round().astype(int)
    return [(listed_values(result.front_values[n]), str(result.front_points[n])) for n in shown]


def show_front(console: Console, result: Result) -> None:
    title = "The front" if len(result.front_values) <= SHOWN_OF_A_FRONT else "Some points of the front"
    console.print(heading(title), facts(front_lines(result)), sep="\n")


def show_program(
    console: Console, program: Program, steps: tuple[Json, ...], start: Program | None, brief: bool = False
) -> None:
    """With `brief`, as for the many descriptions of tools, only the prompts that changed are shown."""
    _show_steps(console, "Accepted edits", steps)
    for prompt in program.prompts:
        was = start and start[prompt.name]
        if brief and was == prompt:
            continue
        if was and was.instruction != prompt.instruction:
            diff = word_diff(was.instruction, prompt.instruction)
            console.print(heading(f"Changes to {prompt.name}"), diff, sep="\n")
        console.print(heading(f"Prompt {prompt.name}" + (" (unchanged)" if was == prompt else "")))
        console.print(plain(prompt.instruction), soft_wrap=True)
        for demo in prompt.examples:
            shown = (one_line(shorten(text, 200, placeholder="…")) for text in (demo.input, demo.reply))
            console.print(facts(zip(("  Example", "  Reply"), shown, strict=True)))


def _show_steps(console: Console, title: str, steps: tuple[Json, ...]) -> None:
    if steps:
        console.print(heading(title))
        console.print(facts((f"{n}.", describe_step(step)) for n, step in enumerate(steps, 1)))


def _show_prompt(
    console: Console, prompt: Prompt, steps: tuple[Json, ...], start: Prompt | None, text: str
) -> None:
    if start and start.instruction and prompt.instruction not in ("", start.instruction):
        console.print(heading("Changes"), word_diff(start.instruction, prompt.instruction), sep="\n")
    _show_steps(console, "Chosen checkpoint" if prompt.weights else "Accepted edits", steps)
    # Unwrapped, so that a copy from the terminal has no line breaks of ours.
    unchanged = prompt.text_alone == start
    if prompt.is_chat:
        text = transcript(Chat(prompt.messages(constants=False)))
    if prompt.asks_model:
        console.print(heading("Prompt (unchanged)" if unchanged else "Prompt"))
        console.print(plain(text), soft_wrap=True)
    if readout := prompt.readout:
        tokens = [f"{len(readout.tokens)} of the likeliest next tokens"] if readout.tokens else []
        console.print(heading("Readout"))
        console.print(plain(f"The labels are read from {' and '.join(tokens + in_words(readout.vectors))}."))
    elif prompt.offsets:
        console.print(
            heading("Offsets to add to the labels' log-probabilities (not part of the prompt's text)")
        )
        console.print(
            facts((label, f"{x:+.3f}") for label, x in zip(prompt.labels, prompt.offsets, strict=True))
        )


def describe_step(step: Json, rows: bool = True) -> str:
    """Another method's steps can be any JSON. Without `rows`, as for a log, no row is quoted."""
    if not (isinstance(step, dict) and step.keys() >= {"edit", "phrase"}):
        return str(step)
    if step["edit"] == "fit" and (fit := FITS.get(str(step["phrase"]))):
        return fit
    other = f" {'<->' if step['edit'] == 'swap' else '->'} {step['with']!r}" if "with" in step else ""
    where = f"{step['prompt']}: " if "prompt" in step else ""
    what = step["phrase"] if step["edit"] == "show" else repr(step["phrase"])  # Only the prompt is quoted.
    if rows and step["edit"] == "rule" and (mended := step.get("mended")):
        other = f", which mended {' and '.join(map(repr, mended))}"
    return f"{where}{step['edit']} {what}{other}"
