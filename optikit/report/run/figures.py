"""The list of figures that ends one run's report: its test values, what it spent and why it stopped."""

from collections.abc import Iterator

from rich.console import RenderableType

from optikit.core.budget import StopReason
from optikit.models.served.trial import WAYS
from optikit.report.numbers import counted, digits, duration, money
from optikit.report.run.candidates import listed_values
from optikit.report.run.checks import about_seen_rows
from optikit.report.run.confidence import why_no_probabilities
from optikit.report.text import plain
from optikit.results.refusals import about_refusals
from optikit.results.result import Result

STOPS = {
    StopReason.BUDGET: "Run the same command with a higher cap to search further.",
    StopReason.PATIENCE: "The last iterations found nothing better.",
    StopReason.ITERATIONS: "The search made all its iterations.",
    StopReason.EXHAUSTED: "There was nothing new to try.",
    StopReason.FAILED: "The same command resumes the run.",
}


def figures(result: Result) -> Iterator[tuple[str, RenderableType]]:
    if result.test_predictions:
        searched = not result.is_unchanged or result.queries > 0
        pairs, places = _test_values(result), digits(result)
        for name, (before, after) in pairs.items():
            if before is None or after is None:
                continue
            figure = plain(
                f"{before:.{places}f} -> {after:.{places}f} " if searched else f"{after:.{places}f}"
            )
            if searched:
                figure += plain(f"({after - before:+z.{places}f})", "green" if after > before else "yellow")
            yield name, figure
        groups = f" in {len(set(result.test_groups)):,} groups" if result.test_groups else ""
        unseen = "" if result.given else " that no search can see"
        yield "Test set", f"{len(result.test_predictions)} examples{groups}{unseen}"
        if seen := about_seen_rows(result):
            yield "Seen before", seen
        if result.scoring == "reply" and not result.confidence:
            yield "Confidence", f"There is none. {why_no_probabilities(result)}"
    if result.model is None and result.value is not None:
        yield from _values_of_a_function(result)
    elif result.score is not None:
        fitted = (
            ", on the examples that it was fitted to" if result.prompt and result.prompt.is_fitted else ""
        )
        yield "Score set", f"{result.score:.{digits(result)}f} {result.metric_words}{fitted}"
    if result.prompt and result.prompt.retrieval:
        yield "Examples", result.prompt.retrieval.in_words
    if result.scoring and (result.scoring != "exact" or "base_url" in result.settings):
        yield "Scored by", WAYS[result.scoring]
    if result.unparsed:
        yield (
            "Unparsed",
            f"{result.unparsed} test replies gave no answer that could be read, and count as wrong",
        )
    if result.mentions:
        yield "Mentions", f"{result.mentions} test replies only mention their label, and may be misread"
    if unusable := result.figures.get("unusable_replies"):
        yield "Helper", f"{unusable:,.0f} of its {result.helper_calls:,} replies were unusable"
    if result.refusals:
        counted = f"A refused row counts as wrong. The test has {result.refused_rows}."
        yield "Refused", f"{about_refusals(result.refusals)} {counted}"
    if result.cut_inputs:
        yield "Cut inputs", f"{result.cut_inputs} inputs were cut short to fit the model's context"
    only_tested = bool(result.test_predictions) and not result.queries and result.test_seconds is not None
    yield from _spent_on_testing(result) if only_tested else _spent_on_searching(result)
    if result.reused:
        made = f"at {result.made_at}" if result.made_at else "on a date that was not recorded"
        yield "Reused", f"This is a stored run, made {made}. --fresh makes it again."
    if result.trained_parameters:
        yield "Trained", f"{result.trained_parameters:,} parameters"
    if result.adaptation:
        yield "Adapted", result.adaptation
    if result.in_place_of:
        yield "Other model", f"{result.model} answers here. The start was tested on {result.in_place_of}"
    advice = STOPS.get(result.stop_reason)
    if result.planned_by_budget and result.stop_reason == StopReason.BUDGET:
        advice = (
            "No further step fits. This method plans by its budget, so with a larger budget it starts again."
        )
    if not (result.given and result.finished):
        yield "Stopped", " ".join(filter(None, [f"{result.stop_reason}.", result.message, advice]))


def _values_of_a_function(result: Result) -> Iterator[tuple[str, str]]:
    better = f"({'lower' if result.lower_is_better else 'higher'} is better)"
    if result.front_values:
        yield "Front", f"{counted(len(result.front_values), 'point')} that no other beats {better}"
        return
    yield "Value", f"{result.value:.6g} {better}"
    if result.constraints:
        yield "Constraints", f"{listed_values(result.constraints)} (each is met if it is at most 0)"


def _test_values(result: Result) -> dict[str, tuple[float | None, float | None]]:
    """Return the figures before and after, by name. Accuracy and macro-F1 are at the file's own mix."""
    pairs = {
        "Test accuracy": (result.start_test_accuracy, result.test_accuracy),
        "  balanced": (result.start_test_balanced_accuracy, result.test_balanced_accuracy),
    }
    if result.metric != "balanced_accuracy":
        pairs[f"Test {result.metric_words}"] = result.start_test_value, result.test_value
    if (new := result.real_mix) and (old := result.start_real_mix):
        pairs["Test accuracy"] = old.accuracy.value, new.accuracy.value
        pairs["Test macro-F1"] = old.macro_f1.value, new.macro_f1.value
    return pairs


def _spent_on_testing(result: Result) -> Iterator[tuple[str, str]]:
    tokens = f"{result.tokens_read:,} tokens read and {result.tokens_written:,} written"
    if result.prompt and not result.prompt.asks_model:
        tokens = "no tokens, since no language model is asked"
    elif not result.total_tokens:
        tokens = (
            "nothing new, since every answer was in the cache" if result.tokens_seen else "tokens not counted"
        )
    paid = result.money + result.test_money
    spent = f"{tokens}, {money(paid)} in money" if paid else tokens
    yield "Spent", f"{spent}, {duration(result.test_seconds or 0)}"


def _spent_on_searching(result: Result) -> Iterator[tuple[str, str]]:
    tokens = f"{result.tokens:,} tokens" if result.tokens or result.tokens_seen else "tokens not counted"
    language = f"{tokens}, {counted(result.helper_calls, 'helper call')}, " if result.model else ""
    yield "Spent", f"{result.queries:,} of {result.budget:,} queries, {language}{duration(result.seconds)}"
    if result.total_tokens:
        yield (
            "All tokens",
            f"{result.tokens_read:,} read and {result.tokens_written:,} written, with the test",
        )
    if result.money or result.test_money:
        helpers = f" ({money(result.helper_money)} of it on helpers)" if result.helper_money else ""
        yield (
            "Money",
            f"{money(result.money)} on the search{helpers}, and {money(result.test_money)} on the test",
        )
