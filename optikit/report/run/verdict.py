"""Puts a run's advice into words, with the evidence for it. `Result.objection` decides the advice."""

from collections.abc import Iterator

from rich.console import Console

from optikit.report.numbers import digits, money
from optikit.report.run.caveats import not_carried, only_in_messages
from optikit.report.run.checks import about_shortening, check_verdict
from optikit.report.text import heading, plain
from optikit.results.findings import Difference
from optikit.results.result import Result


def show_verdict(console: Console, run: Result) -> None:
    if lines := verdict_lines(run):
        first, *others = lines
        colour = "green" if run.advice == "use" or run.passed else "yellow"
        console.print(heading("Verdict"), plain(first, colour), *map(plain, others), sep="\n")


def verdict(run: Result) -> str | None:
    return " ".join(verdict_lines(run)) or None


def verdict_lines(run: Result) -> list[str]:
    """A prompt that was only measured gets no advice in words, since there is nothing to choose between."""
    if run.gain is None or (run.is_unchanged and not run.queries):
        return list(filter(None, [check_verdict(run)]))
    return [_advice(run), *_evidence(run)]


def why_keep(run: Result) -> str | None:
    """Return the reason not to use a result, as a sentence."""
    match run.objection:
        case "unchanged" if run.shortening:
            return f"Nothing could be removed within the margin of {run.shortening.margin:g}."
        case "unchanged":
            return "The search found nothing better."
        case "form lost" if form := run.form:
            keys = f" with the keys {', '.join(form.keys)}" if form.keys else ""
            return f"{form.before} test replies were JSON{keys}, and only {form.after} are now."
        case "macro-F1 lost" if change := run.macro_f1_change:
            return f"At your file's own mix of labels, macro-F1 falls: {_change(run, change)}."
        case "lost at the real mix" if values := run.values_at_real_mix:
            fall = f"{run.metric_words} falls from {values[0]:.1f} to {values[1]:.1f}"
            return f"At your file's own mix of labels, {fall}."
        case "original untested":
            return (
                "The run did not start from your own prompt, which was not tested. Compare it with no-search."
            )
        case "not shorter":
            return "The result is no shorter."
        case "not established" if run.shortening and not run.shortening.non_inferior:
            return (
                f"A loss of more than the margin of {run.shortening.margin:g} is not ruled out. "
                "A larger --test-size or --margin may settle it."
            )
        case "not established":
            interval = run.over_original.interval if run.over_original else run.gain_interval
            if interval and interval[1] < 0:
                return "The result is worse."
            return "The gain is not established, and may be chance."
    return None


def _advice(run: Result) -> str:
    if reason := why_keep(run):
        return f"Keep the original. {reason}"
    what = "the new prompts" if run.program else "the new prompt"
    if not_carried(run):
        what = "the result through `optikit predict`"
    elif run.program and only_in_messages(run):
        what += ", with their examples"
    if found := run.shortening:
        return (
            f"Use {what}. Any loss is established to be within the margin of {found.margin:g}. First read "
            "what was removed, since a rule may be there for a case that your rows lack."
        )
    return f"Use {what}. The gain is established.{_caution(run)}"


def _evidence(run: Result) -> Iterator[str]:
    assert run.gain is not None
    if run.objection == "unchanged":
        return
    if run.shortening:
        yield about_shortening(run)
    elif not run.is_unchanged:
        start = "" if run.start_is_original else ", over the prompt that the search began from,"
        gain = _with_interval(run, run.gain, run.gain_interval)
        yield f"The gain in {run.metric_words} on unseen examples{start} is {gain}."
    if run.over_original:
        yield f"From your own prompt, the {run.metric_words} goes {_change(run, run.over_original)}."
    if run.settings.get("temperature"):
        yield "Each prompt's replies were drawn afresh, so the interval includes the temperature's noise."
    if others := run.without_twins:
        yield (
            f"{run.near_twins:,} test rows have a near twin in the score set. On the other {others.rows:,}, "
            f"the gain is {_with_interval(run, others.after - others.before, others.interval)}."
        )
    elif run.near_twins:
        yield "Every test row has a near twin in the score set, so the gain on other kinds of row is unknown."
    yield from _row_cost(run)


def _row_cost(run: Result) -> Iterator[str]:
    old, new = run.start_row_cost, run.row_cost
    if not (old and new and old.tokens is not None and new.tokens is not None):
        return
    yield f"A row took about {old.tokens:,.0f} tokens before, and takes {new.tokens:,.0f} now."
    if old.money is not None and new.money is not None:
        before, after = money(1000 * old.money), money(1000 * new.money)
        yield f"At your prices, 1,000 rows cost {before} before, and {after} now."


def _change(run: Result, change: Difference) -> str:
    places = digits(run)
    gain = _with_interval(run, change.after - change.before, change.interval)
    return f"from {change.before:.{places}f} to {change.after:.{places}f}, a change of {gain}"


def _with_interval(run: Result, gain: float, interval: tuple[float, float] | None) -> str:
    value, *ends = (f"{x:+z.{digits(run)}f}" for x in (gain, *(interval or ())))
    return f"{value} (95% interval {' to '.join(ends)})" if ends else value


def _caution(run: Result) -> str:
    new, old = run.program or run.prompt, run.start_program or run.start
    if not (new and old) or new.texts == old.texts:
        return ""
    if all(old.texts.get(name, "") in text for name, text in new.texts.items()):
        return " Read what was added first, since it was made from your rows."
    return " Read the new wording first, since an edit can garble it."
