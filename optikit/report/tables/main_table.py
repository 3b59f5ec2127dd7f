"""The one table of a comparison. Methods are its rows, and tasks, budgets or settings are its columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from optikit.analysis.comparison import Comparison, Gain, Row
from optikit.analysis.fronts import HYPERVOLUME
from optikit.analysis.statistics import LEVEL
from optikit.report.numbers import money, number, rounded_count, spread_of
from optikit.report.sheets import BETTER, NONE, WORSE, Cell, Entry, Sheet
from optikit.report.tables.best_method import comparison_verdict, sign_verdict
from optikit.report.tables.names import COST_NAMES, setting_labels, short_names
from optikit.report.tables.remarks import run_warnings, table_remarks
from optikit.results.result import Result

MAX_TASKS_ACROSS = 8
MARKS = {"better": BETTER, "worse": WORSE}


class Column(NamedTuple):
    heading: str
    cells: dict[str, Cell]
    """By the method's name."""


def main_table(tables: Sequence[Comparison]) -> Sheet:
    """The tables have the same tasks, and differ in their settings or budgets."""
    labelled = list(zip(setting_labels(tables), tables, strict=True))
    columns = [
        Column(", ".join(filter(None, [label, column.heading])), column.cells)
        for label, table in labelled
        for column in _results(table, alone=len(tables) == 1)
    ]
    if len(columns) == 1 and (gains := {row.name: row.gain for row in tables[0].rows if row.gain}):
        columns.append(Column("Gain", {name: number(tables[0], x.value, "+") for name, x in gains.items()}))
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for row in (row for table in tables for row in table.rows):
        rows[row.name].append(row)
    for unit in dict.fromkeys(unit for table in tables for unit in table.capped_units):
        columns.append(Column(COST_NAMES[unit], {name: _spent(own, unit) for name, own in rows.items()}))
    columns.append(Column("Stopped", {name: _why_it_stopped(own) for name, own in rows.items()}))
    return Sheet(
        _title(tables),
        ["Method", *(column.heading for column in columns)],
        [[name, *(column.cells.get(name, NONE) for column in columns)] for name in rows],
        list(_legend(tables, columns)),
        [line for label, table in labelled for line in comparison_verdict(table, label)],
        _warnings(labelled),
    )


def _results(table: Comparison, alone: bool) -> Iterator[Column]:
    """Yield a table's columns. Its tasks get their own only if there is room, or if nothing sums them up."""
    budgets = sorted({budget for row in table.rows for budget in row.test_at})
    for budget in budgets:
        yield _at_budget(table, budget)
    ranked = any(row.mean_rank for row in table.rows)
    averaged = not table.numeric or any(row.mean for row in table.rows)
    has_room = alone and not budgets and len(table.tasks) <= MAX_TASKS_ACROSS
    if has_room or not (ranked or averaged):
        yield from (_on_task(table, task, name) for task, name in short_names(table.tasks).items())
    if ranked:
        yield _ranks(table, "Rank" if alone else "")
    elif averaged and not (has_room and len(table.tasks) == 1):
        yield _means(table, f"{table.caps.queries:,} queries" if budgets else "Mean" if alone else "")


def _on_task(table: Comparison, task: str, heading: str) -> Column:
    runs = {row.name: [run for run in row.runs if run.task == task] for row in table.rows}
    values = {row.name: _by_seed(runs[row.name]) for row in table.rows if task in row.values}
    gains = {row.name: row.task_gains.get(task) for row in table.rows}
    lacking = {row.name: row.without_value[task] for row in table.rows if task in row.without_value}
    return Column(heading, {**_entries(table, values, gains, table.is_minimized(task)), **lacking})


def _means(table: Comparison, heading: str) -> Column:
    values = {row.name: _by_seed(_counted_runs(row)) for row in table.rows if row.mean}
    gains = {row.name: row.gain for row in table.rows}
    lower_is_better = any(map(table.is_minimized, table.tasks))
    return Column(heading, {**_entries(table, values, gains, lower_is_better)})


def _at_budget(table: Comparison, budget: int) -> Column:
    values = {
        row.name: _by_seed(_counted_runs(row), lambda run: dict(run.test_at)[budget])
        for row in table.rows
        if budget in row.test_at
    }
    return Column(f"{budget:,} queries", {**_entries(table, values, {}, lower_is_better=False)})


def _ranks(table: Comparison, heading: str) -> Column:
    ranks = [(row, row.mean_rank) for row in table.rows if row.mean_rank]
    best = min(rank for _, rank in ranks)
    marks = {row.name: MARKS.get(str(sign_verdict(row)), "") for row, _ in ranks}
    return Column(
        heading, {x.name: Entry(f"{rank:.2f}", "", marks[x.name], rank == best) for x, rank in ranks}
    )


def _counted_runs(row: Row) -> list[Result]:
    return [run for run in row.runs if run.task in row.values]


def _by_seed(
    runs: Iterable[Result], value_of: Callable[[Result], float] = lambda run: run.test_value or 0.0
) -> list[float]:
    """Return each seed's mean over the tasks."""
    values = defaultdict(list)
    for run in runs:
        values[run.seed].append(value_of(run))
    return list(map(fmean, values.values()))


def _entries(
    table: Comparison, values: dict[str, list[float]], gains: dict[str, Gain | None], lower_is_better: bool
) -> dict[str, Entry]:
    """Figures that read alike share the first place, unless they all do."""
    means = {name: fmean(own) for name, own in values.items()}
    shown = {name: number(table, mean, beside=list(means.values())) for name, mean in means.items()}
    in_order = sorted(means, key=means.__getitem__, reverse=not lower_is_better)
    best = shown[in_order[0]] if len(set(shown.values())) > 1 else None
    return {
        name: Entry(
            shown[name],
            spread_of(table, stdev(own)) if len(own) > 1 else "",
            MARKS.get(gain.verdict, "") if (gain := gains.get(name)) else "",
            shown[name] == best,
        )
        for name, own in values.items()
    }


def _spent(rows: list[Row], unit: str) -> str:
    """Return what a run spent on average, or the range of that over the settings."""
    finished = ([getattr(run, unit) for run in row.runs if run.finished] for row in rows)
    means = sorted(fmean(amounts) for amounts in finished if amounts)
    written = money if unit == "money" else rounded_count
    return " to ".join(dict.fromkeys(map(written, [*means[:1], *means[-1:]]))) or NONE


def _why_it_stopped(rows: list[Row]) -> str:
    reasons = Counter(str(run.stop_reason) for row in rows for run in row.runs)
    if len(reasons) < 2:
        return next(iter(reasons), NONE)
    [(commonest, count)] = reasons.most_common(1)
    return f"{commonest} {count}/{reasons.total()}"


def _title(tables: Sequence[Comparison]) -> str:
    first = tables[0]
    metrics = " or ".join(dict.fromkeys(table.metric_words for table in tables))
    what = f"Best {metrics}" if first.numeric else f"Test {metrics}"
    if _shows_only_ranks(tables):
        what = "Mean rank"
    several = f"{len(first.tasks)} {'functions' if first.numeric else 'tasks'}"
    where = several if first.tasks[1:] else first.tasks[0]
    seeds = " or ".join(map(str, sorted({len(table.seeds) for table in tables})))
    return f"{what} on {where}, {seeds} {'seed' if seeds == '1' else 'seeds'}"


def _legend(tables: Sequence[Comparison], columns: list[Column]) -> Iterator[str]:
    cells = [cell for column in columns for cell in column.cells.values()]
    entries = [cell for cell in cells if isinstance(cell, Entry)]
    baselines = " or ".join(dict.fromkeys(table.baseline for table in tables))
    spreads = "± is the standard deviation over seeds. " if any(entry.spread for entry in entries) else ""
    yield f"{spreads}Costs are per run."
    meanings = {BETTER: "gain", WORSE: "loss"}
    if marks := [f"{x} a {meaning}" for x, meaning in meanings.items() if any(e.mark == x for e in entries)]:
        yield f"Established against {baselines} (p < {LEVEL}): {', '.join(marks)}."
    elif any(len(table.rows) > 1 for table in tables):
        yield f"No difference from {baselines} is established."
    if any("/" in str(cell) for cell in columns[-1].cells.values()):
        yield "Stopped is the commonest reason, with its share of the runs."
    if _shows_only_ranks(tables):
        yield "The best method on a function has rank 1."
    elif tables[0].numeric:
        yield direction_of(tables[0])
    if any(run.metric == HYPERVOLUME for run in tables[0].runs):
        yield "A hypervolume is the share of a box around all the fronts that a run's front beats."


def _shows_only_ranks(tables: Sequence[Comparison]) -> bool:
    has_room = len(tables) == 1 and len(tables[0].tasks) <= MAX_TASKS_ACROSS
    return not has_room and any(row.mean_rank for table in tables for row in table.rows)


def direction_of(table: Comparison) -> str:
    lower = sorted(filter(table.is_minimized, table.tasks))
    if not lower:
        return "Higher is better."
    if len(lower) == len(table.tasks):
        return "Lower is better."
    return f"Lower is better on {', '.join(lower)}, and higher on the rest."


def _warnings(labelled: list[tuple[str, Comparison]]) -> list[str]:
    """Return what a reader must know so as not to misread the figures. Other notes are among the details."""
    uses = dict.fromkeys(
        f"{row.name} ({'/'.join(row.uses)})"
        for _, table in labelled
        for row in table.rows
        if set(row.uses) - {"text"}
    )
    places = defaultdict(list)
    for label, table in labelled:
        for note in [*table.notes, *table_remarks(table, run_warnings)]:
            places[note].append(label)
    return [
        *([f"Uses more than the prompt's text: {', '.join(uses)}."] if uses else []),
        *(x if len(at) >= len(labelled) else f"With {'; '.join(at)}: {x}" for x, at in places.items()),
    ]
