"""The report on one run."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import Any

from rich.console import Console, RenderableType

from optikit.core.budget import StopReason
from optikit.core.storage import Json
from optikit.models.messages import Chat, transcript
from optikit.models.served import WAYS
from optikit.programs.program import Program
from optikit.prompts.prompt import Prompt
from optikit.prompts.vectors import in_words
from optikit.report.caveats import about_copies, not_carried, only_in_messages
from optikit.report.checks import about_seen_rows
from optikit.report.confidence import why_no_probabilities
from optikit.report.numbers import digits, duration
from optikit.report.text import facts, heading, one_line, plain, word_diff
from optikit.report.verdict import show_details, show_verdict
from optikit.results.folder import PROMPT, PROMPTS
from optikit.results.refusals import about_refusals
from optikit.results.result import Result

DOUBTS = {"cut": "Cut short", "unparsed": "Unparsed", "mention": "A mention"}
FITS = {
    "offsets": "fit offsets for the labels",
    "readout": "fit a readout of the likeliest next tokens",
    "states": "fit a readout of the hidden states",
    "threshold": "fit a threshold for the positive label",
}
STOPS = {
    StopReason.BUDGET: "Run the same command with a higher cap to search further.",
    StopReason.PATIENCE: "The last iterations found nothing better.",
    StopReason.ITERATIONS: "The search made all its iterations.",
    StopReason.EXHAUSTED: "There was nothing new to try.",
    StopReason.FAILED: "The same command resumes the run.",
}


def title_of(result: Result) -> str:
    about = [*filter(None, [result.model]), *[f"seed {result.seed}"] * (not result.given)]
    return f"{result.title} on {result.task} ({', '.join(about)})"


def show_run(console: Console, result: Result) -> None:
    console.print(plain(title_of(result), "bold"))
    if result.given:  # The user has the prompt already, and a CI log need not repeat it.
        result = replace(result, folder=None)
    elif result.program:
        _show_program(console, result.program, result.steps, result.start_program)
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
            console.print(plain(f"{lost}\nUse `optikit predict`. For a prompt to paste, {other}."))
    elif result.folder and result.program:
        console.print(plain(f"\nThe prompts are in {Path(result.folder) / PROMPTS}"), soft_wrap=True)
        if turns := only_in_messages(result):
            console.print(plain(turns))
    show_verdict(console, result)


def show_candidate(
    console: Console, candidate: Any, steps: tuple[Json, ...], start: Prompt | None = None, text: str = ""
) -> None:
    if isinstance(candidate, Prompt):
        _show_prompt(console, candidate, steps, start, text or candidate.render())
    elif isinstance(candidate, Program):
        _show_program(console, candidate, steps, None)
    else:
        values = candidate if isinstance(candidate, dict) else {"x": candidate}
        console.print(heading("Best point"), facts((name, str(x)) for name, x in values.items()), sep="\n")


def _show_program(console: Console, program: Program, steps: tuple[Json, ...], start: Program | None) -> None:
    _show_steps(console, "Accepted edits", steps)
    for prompt in program.prompts:
        was = start and start[prompt.name]
        if was and was.instruction != prompt.instruction:
            diff = word_diff(was.instruction, prompt.instruction)
            console.print(heading(f"Changes to {prompt.name}"), diff, sep="\n")
        console.print(heading(f"Prompt {prompt.name}" + " (unchanged)" * (was == prompt)))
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
    if prompt.conversation:
        text = transcript(Chat(prompt.messages(constants=False)))
    if prompt.asks_model:
        console.print(heading("Prompt (unchanged)" if unchanged else "Prompt"))
        console.print(plain(text), soft_wrap=True)
    if readout := prompt.readout:
        tokens = [f"{len(readout.tokens)} of the likeliest next tokens"] * bool(readout.tokens)
        console.print(heading("Readout"))
        console.print(plain(f"The labels are read from {' and '.join(tokens + in_words(readout.vectors))}."))
    elif prompt.offsets:
        console.print(
            heading("Offsets to add to the labels' log-probabilities (not part of the prompt's text)")
        )
        console.print(
            facts((label, f"{x:+.3f}") for label, x in zip(prompt.labels, prompt.offsets, strict=True))
        )


def describe_step(step: Json) -> str:
    """Another method's steps can be any JSON."""
    if not (isinstance(step, dict) and step.keys() >= {"edit", "phrase"}):
        return str(step)
    if step["edit"] == "fit" and (fit := FITS.get(str(step["phrase"]))):
        return fit
    other = f" {'<->' if step['edit'] == 'swap' else '->'} {step['with']!r}" if "with" in step else ""
    where = f"{step['prompt']}: " if "prompt" in step else ""
    return f"{where}{step['edit']} {step['phrase']!r}{other}"


def figures(result: Result) -> Iterator[tuple[str, RenderableType]]:
    if result.test_predictions:
        searched = not result.is_unchanged or result.queries > 0
        pairs, places = (
            {
                "Test accuracy": (result.start_test_accuracy, result.test_accuracy),
                "  balanced": (result.start_test_balanced_accuracy, result.test_balanced_accuracy),
            },
            digits(result),
        )
        if result.metric != "balanced_accuracy":
            pairs[f"Test {result.metric_words}"] = result.start_test_value, result.test_value
        if (new := result.real_mix) and (old := result.start_real_mix):
            pairs["Real-mix accuracy"] = old.accuracy.value, new.accuracy.value
            pairs["Real-mix macro-F1"] = old.macro_f1.value, new.macro_f1.value
        for name, (before, after) in pairs.items():
            if before is None or after is None:
                continue
            figure = plain(
                f"{before:.{places}f} -> {after:.{places}f} " if searched else f"{after:.{places}f}"
            )
            if searched:
                figure += plain(f"({after - before:+z.{places}f})", "green" if after > before else "yellow")
            yield name, figure
        groups = f" in {len(set(result.test_groups)):,} groups" * bool(result.test_groups)
        unseen = " that no search can see" * (not result.given)
        yield "Test set", f"{len(result.test_predictions)} examples{groups}{unseen}"
        if seen := about_seen_rows(result):
            yield "Seen before", seen
        if result.scoring == "reply" and not result.confidence:
            yield "Confidence", f"There is none. {why_no_probabilities(result)}"
    if result.model is None and result.value is not None:
        yield "Value", f"{result.value:.6g} ({'lower' if result.lower_is_better else 'higher'} is better)"
    elif result.score is not None:
        fitted = "" if result.uses == "text" else ", on the examples that it was fitted to"
        yield "Score set", f"{result.score:.{digits(result)}f} {result.metric_words}{fitted}"
    if result.scoring and (result.scoring != "exact" or "base_url" in result.settings):
        yield "Scored by", WAYS[result.scoring]
    if result.unparsed:
        yield (
            "Unparsed",
            f"{result.unparsed} test replies gave no answer that could be read, and count as wrong",
        )
    if result.mentions:
        yield "Mentions", f"{result.mentions} test replies only mention their label, and may be misread"
    if result.refusals:
        counted = f"A refused row counts as wrong. The test has {result.refused_rows}."
        yield "Refused", f"{about_refusals(result.refusals)} {counted}"
    if result.cut_inputs:
        yield "Cut inputs", f"{result.cut_inputs} inputs were cut short to fit the model's context"
    only_tested = bool(result.test_predictions) and not result.queries and result.test_seconds is not None
    yield from _spent_on_testing(result) if only_tested else _spent_on_searching(result)
    if result.reused:
        made = f"at {result.made_at}" if result.made_at else "by version 0.1.0, which stored no date"
        yield "Reused", f"This is a stored run, made {made}. --fresh makes it again."
    if result.trained_parameters:
        yield "Trained", f"{result.trained_parameters:,} parameters"
    if result.adaptation:
        yield "Adapted", result.adaptation
    if result.in_place_of:
        yield "Other model", f"{result.model} answers here. The start was tested on {result.in_place_of}"
    advice = STOPS.get(result.stop_reason)
    if result.planned_by_budget and result.stop_reason == StopReason.BUDGET:
        advice = "This method plans by its budget, so a larger one starts a new run."
    if not (result.given and result.finished):
        yield "Stopped", " ".join(filter(None, [f"{result.stop_reason}.", result.message, advice]))


def _spent_on_testing(result: Result) -> Iterator[tuple[str, str]]:
    tokens = f"{result.tokens_read:,} tokens read and {result.tokens_written:,} written"
    if result.prompt and not result.prompt.asks_model:
        tokens = "no tokens, since no language model is asked"
    elif not result.total_tokens:
        tokens = (
            "nothing new, since every answer was in the cache" if result.tokens_seen else "tokens not counted"
        )
    money = result.money + result.test_money
    yield "Spent", f"{tokens}, {f'{money:.4g} in money, ' * bool(money)}{duration(result.test_seconds or 0)}"


def _spent_on_searching(result: Result) -> Iterator[tuple[str, str]]:
    tokens = f"{result.tokens:,} tokens" if result.tokens or result.tokens_seen else "tokens not counted"
    language = f"{tokens}, {result.helper_calls} helper calls, " if result.model else ""
    yield "Spent", f"{result.queries:,} of {result.budget:,} queries, {language}{duration(result.seconds)}"
    if result.total_tokens:
        yield (
            "All tokens",
            f"{result.tokens_read:,} read and {result.tokens_written:,} written, with the test",
        )
    if result.money or result.test_money:
        helpers = f" ({result.helper_money:.4g} of it on helpers)" * bool(result.helper_money)
        yield "Money", f"{result.money:.4g} on the search{helpers}, and {result.test_money:.4g} on the test"
