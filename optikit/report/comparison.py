"""Methods by tasks, as means over seeds."""

import re
from collections.abc import Sequence
from statistics import fmean

from rich import box
from rich.console import Console
from rich.table import Table

from optikit.core.budget import StopReason
from optikit.harness.result import Result
from optikit.report.text import Trimmed, plain


def show_comparison(console: Console, results: Sequence[Result]) -> None:
    tasks = list(dict.fromkeys(result.task for result in results))
    seeds = len({result.seed for result in results})
    first = results[0]
    numeric = first.model is None
    what = "Best value" if numeric else "Test balanced accuracy"
    where = (
        f"{'Lower' if first.lower_is_better else 'Higher'} is better"
        if numeric
        else first.in_place_of or first.model
    )
    console.print(
        plain(f"{what}, mean of {seeds} seed{'s' * (seeds > 1)}", "bold"),
        plain(f"{where}, at most {first.budget:,} queries a run"),
        sep="\n",
    )
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Method", overflow="fold")
    for name in [*_short_names(tasks), *["Mean"] * (len(tasks) > 1 and not numeric)]:
        table.add_column(plain(name), justify="right", overflow="fold")
    for row, runs in _rows(results).items():
        means = [_mean([run for run in runs if run.task == task]) for task in tasks]
        if len(tasks) > 1 and not numeric:
            means.append(_mean(runs) if all(run.test_value is not None for run in runs) else "-")
        table.add_row(plain(row), *means)
    console.print(Trimmed(table), plain("Spent in a run, on average", "bold"), Trimmed(_spend(results)))
    for note in dict.fromkeys(filter(None, map(_note, results))):
        console.print(plain(note))


def _rows(results: Sequence[Result]) -> dict[str, list[Result]]:
    rows: dict[str, list[Result]] = {}
    for run in results:
        rows.setdefault(f"{run.method} ({run.model})" if run.in_place_of else run.method, []).append(run)
    return rows


def _spend(results: Sequence[Result]) -> Table:
    units = ["queries", "tokens", "seconds"]
    units += [
        unit for unit in ("helper_calls", "trained_parameters") if any(getattr(r, unit) for r in results)
    ]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Method", overflow="fold")
    for unit in units:
        table.add_column(unit.replace("_", " ").capitalize(), justify="right")
    for row, runs in _rows(results).items():
        made = [run for run in runs if run.stop_reason != StopReason.REFUSED]
        spent = (f"{fmean(getattr(run, unit) or 0 for run in made):,.0f}" if made else "-" for unit in units)
        table.add_row(plain(row), *spent)
    return table


def _mean(runs: list[Result]) -> str:
    """A mean over fewer seeds or tasks than its neighbours' would look comparable, so there is none."""
    values = [run.test_value for run in runs if run.test_value is not None]
    if len(values) < len(runs):
        return next(str(run.stop_reason) for run in runs if run.test_value is None)
    return f"{fmean(values):.1f}" if runs[0].model else f"{fmean(values):.3g}"


def _note(run: Result) -> str | None:
    if run.test_value is None:
        return f"{run.method} on {run.task}: {run.stop_reason}. {run.message}"
    if run.stop_reason == StopReason.DIVERGED:
        return f"{run.method} on {run.task}, seed {run.seed}: diverged. {run.message}"
    if run.cut_inputs:
        return f"{run.method} on {run.task}, seed {run.seed}: {run.cut_inputs} inputs were cut to fit."
    return None


def _short_names(tasks: list[str]) -> list[str]:
    short = [re.sub(r"^task(\d+)_.*", r"\1", task) for task in tasks]
    return short if len(set(short)) == len(tasks) else tasks
