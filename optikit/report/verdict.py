"""Reports whether one run's prompt is really better than its start."""

from rich.console import Console

from optikit.report.caveats import not_carried, only_in_messages
from optikit.report.checks import check_verdict, shortening_verdict
from optikit.report.numbers import digits
from optikit.report.text import heading, plain
from optikit.results.result import Result

OTHER_START = (
    "But the search did not start from your own prompt, which may be better. Compare it with no-search."
)


def show_verdict(console: Console, run: Result) -> None:
    if words := verdict(run):
        is_good = run.shortening.non_inferior if run.shortening else run.gain_established or run.passed
        console.print(heading("Verdict"), plain(words, "green" if is_good else "yellow"), sep="\n")


def verdict(run: Result) -> str | None:
    if run.shortening:
        return shortening_verdict(run)
    if run.gain is None or not (run.queries or not run.is_unchanged):
        return check_verdict(run)
    if run.is_unchanged:
        advice = "Keep the original." if run.start_is_original else OTHER_START
        return f"The search found nothing better. {advice}"
    value, *ends = (f"{x:+z.{digits(run)}f}" for x in (run.gain, *(run.gain_interval or ())))
    interval = f" (95% interval {' to '.join(ends)})" if ends else ""
    gain = f"The gain in {run.metric_words} on unseen examples is {value}{interval}."
    if run.settings.get("temperature"):
        gain += " Each prompt's replies were drawn afresh, so the interval includes the temperature's noise."
    if not run.start_is_original:
        return f"{gain} It is {'' if run.gain_established else 'not '}established. {OTHER_START}"
    new = "new prompts" if run.program else "new prompt"
    if run.gain_established:
        how = "the result through `optikit predict`" if not_carried(run) else f"the {new}"
        how += ", with their examples" * bool(run.program and only_in_messages(run))
        caution = " Read the new wording first, since an edit can garble it." * _is_reworded(run)
        return f"{gain} It is established: use {how}.{caution}"
    if run.gain_interval and run.gain_interval[1] < 0:
        return f"{gain} The {new} {'are' if run.program else 'is'} worse: keep the original."
    return f"{gain} It is not established, and may be chance: keep the original."


def _is_reworded(run: Result) -> bool:
    if run.program and run.start_program:
        return run.program.texts != run.start_program.texts
    return bool(run.prompt and run.start and run.prompt.instruction != run.start.instruction)
