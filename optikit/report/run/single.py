"""The report on one run."""

from dataclasses import replace
from pathlib import Path
from shlex import quote

from rich.console import Console

from optikit.report.run.candidates import show_candidate, show_front, show_program
from optikit.report.run.caveats import about_copies, not_carried, only_in_messages
from optikit.report.run.details import show_details
from optikit.report.run.figures import figures
from optikit.report.run.verdict import show_verdict
from optikit.report.text import facts, heading, one_line, plain
from optikit.results.folder import PROMPT, TOOLS
from optikit.results.result import Result

DOUBTS = {"cut": "Cut short", "unparsed": "Unparsed", "mention": "A mention"}


def title_of(result: Result) -> str:
    about = [*filter(None, [result.model]), *([] if result.given else [f"seed {result.seed}"])]
    return f"{result.title} on {result.task} ({', '.join(about)})"


def show_run(console: Console, result: Result) -> None:
    console.print(plain(title_of(result), "bold"))
    show_verdict(console, result)
    if result.given:  # The user has the prompt already, and a CI log need not repeat it.
        result = replace(result, folder=None)
    elif result.program:
        show_program(console, result.program, result.steps, result.start_program, bool(result.tools))
    elif result.front_values:
        show_front(console, result)
    elif result.prompt or result.point is not None:
        show_candidate(console, result.prompt or result.point, result.steps, result.start, result.prompt_text)
    if copies := about_copies(result):
        console.print(plain(f"\n{copies}", "yellow"))
    if result.test_predictions:
        show_details(console, result)
    console.line(not result.changed)
    console.print(facts(figures(result)))
    for remark in result.remarks:
        console.print(plain(f"\n{remark}", "yellow"))
    if result.doubtful_replies:
        console.print(heading("Some test replies that were hard to read"))
        console.print(facts((DOUBTS[one["how"]], one_line(one["reply"])) for one in result.doubtful_replies))
    if result.folder and result.test_predictions:
        console.print(plain(f"\nTo see each test row: optikit rows {quote(result.folder)}"), soft_wrap=True)
    if result.weights:
        console.print(plain(f"\nThe prompt needs the trained weights in {result.weights}"), soft_wrap=True)
    elif result.folder and result.prompt and not result.prompt.asks_model:
        console.print(
            plain(f"\nThe readout is in {result.folder}. Use it with `optikit predict`."), soft_wrap=True
        )
    elif result.folder and result.prompt:
        console.print(plain(f"\nThe prompt is in {Path(result.folder) / PROMPT}"), soft_wrap=True)
        if turns := only_in_messages(result):
            console.print(plain(turns))
        if lost := not_carried(result):
            other = "search again with --method race:fit=none and another --out"
            console.print(
                plain(
                    f"{lost}\nUse `optikit predict` or `optikit.Predictor`. For a prompt to paste, {other}."
                )
            )
    elif result.folder and result.program:
        console.print(plain(f"\nThe prompts are in {Path(result.folder) / PROMPT}"), soft_wrap=True)
        if result.tools:
            console.print(plain(f"The tools are in {Path(result.folder) / TOOLS}"), soft_wrap=True)
        if turns := only_in_messages(result):
            console.print(plain(turns))
