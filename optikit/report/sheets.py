"""A comparison as tables of plain text. Each format only has to lay them out and escape them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from statistics import fmean
from textwrap import shorten

from optikit.analysis.comparison import Comparison, Gain, Row
from optikit.analysis.statistics import LEVEL, POWER
from optikit.core.budget import StopReason
from optikit.core.storage import Json, digest
from optikit.results.findings import Figure
from optikit.results.result import Result

NONE = "-"
REAL_MIX = "At the file's own mix of labels"
VERDICTS = {"better": "better", "worse": "worse", "not established": "unclear"}
SPENT = {
    "queries": "Queries",
    "tokens": "Tokens",
    "total_tokens": "All tokens",
    "helper_calls": "Helper calls",
    "seconds": "Seconds",
    "money": "Money",
    "trained_parameters": "Trained",
}


@dataclass(frozen=True)
class Sheet:
    title: str
    header: list[str]
    rows: list[list[str]]
    """The first cell names the row. The rest are figures or single words."""
    notes: list[str] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    """What the table shows, which stands out below the notes."""


@dataclass(frozen=True)
class Section:
    title: str
    sheets: list[Sheet]


def sections(tables: Sequence[Comparison]) -> list[Section]:
    found = [
        Section(heading(table), [*(_with_uses(table, x) for x in _sheets(table)), *_real_mix(table)])
        for table in tables
    ]
    if len(tables) > 1 and any(row.gain for table in tables for row in table.rows):
        found.append(Section("All settings", [_overview(tables)]))
    return found


def heading(table: Comparison) -> str:
    caps = [f"{cap:,} {unit.replace('_', ' ')}" for unit, cap in table.caps.caps().items()]
    return "; ".join([*describe_settings(table.settings), f"at most {' and '.join(caps)} a run"])


def describe_settings(settings: dict[str, Json]) -> list[str]:
    usual = {"dtype": "auto", "sampling": "balanced"}
    return [
        str(value) if key == "model" else f"{key.replace('_', ' ')} {_brief(str(value))}"
        for key, value in settings.items()
        if value is not None and usual.get(key) != value
    ]


def _brief(text: str) -> str:
    """A text that is cut ends with its hash, so that two with the same opening can be told apart."""
    short = shorten(text, 60, placeholder="…")
    return f"{short} ({digest(text)[:4]})" if short.endswith("…") else short


def short_names(tasks: Sequence[str]) -> list[str]:
    short = [re.sub(r"^task(\d+)_.*", r"\1", task) for task in tasks]
    return short if len(set(short)) == len(tasks) else list(tasks)


def _sheets(table: Comparison) -> Iterator[Sheet]:
    yield _values(table)
    if len(table.rows) > 1:
        yield _gains_by_task(table) if table.numeric and len(table.tasks) > 1 else _gains(table)
    if any(row.mean_rank for row in table.rows):
        yield _ranks(table)
    yield _spend(table)
    if budgets := sorted({budget for row in table.rows for budget in row.test_at}):
        yield _smaller_budgets(table, budgets)


def _with_uses(table: Comparison, sheet: Sheet) -> Sheet:
    """Add a Uses column if any result needs more than text, so that nobody pastes it and expects the same."""
    uses = {row.name: "/".join(row.uses) or NONE for row in table.rows}
    if set(uses.values()) <= {"text", NONE}:
        return sheet
    return replace(sheet, header=[*sheet.header, "Uses"], rows=[[*row, uses[row[0]]] for row in sheet.rows])


def _values(table: Comparison) -> Sheet:
    several, seeds = len(table.tasks) > 1, len(table.seeds)
    averaged = any(row.mean for row in table.rows) or not table.numeric
    rows = [
        [
            row.name,
            *(
                _number(table, row.values[t]) if t in row.values else row.without_value[t]
                for t in table.tasks
            ),
            *[_mean(table, row)] * (several and averaged),
            *[_half_width(table, row)] * averaged,
        ]
        for row in table.rows
    ]
    header = ["Method", *short_names(table.tasks), *["Mean"] * (several and averaged), *["±"] * averaged]
    notes = ["± is half of the mean's 95% interval."] * averaged
    if table.numeric:
        lower = {run.task for run in table.runs if run.lower_is_better}
        some = f"Lower is better on {', '.join(sorted(lower))}, and higher on the rest."
        notes.append(
            "Higher is better." if not lower else "Lower is better." if lower >= set(table.tasks) else some
        )
    if ways := sorted({run.scoring for run in table.runs if run.scoring and "base_url" in run.settings}):
        notes.append(f"The server's labels were scored by: {', '.join(ways)}.")
    if any(run.uses not in (None, "text") for run in table.runs):
        notes.append(
            "Only a row that uses text alone can be pasted elsewhere. The rest work through optikit."
        )
    what = "Best value" if table.numeric else f"Test {table.metric_words}"
    title = f"{what}, mean of {seeds} seed{'s' * (seeds > 1)}"
    return Sheet(title, header, rows, [*notes, *table.notes, *_remarks(table)])


def _gains(table: Comparison) -> Sheet:
    def cells(gain: Gain | None) -> list[str]:
        if gain is None:
            return [NONE] * 5
        ends = f"{_number(table, gain.low, '+')} to {_number(table, gain.high, '+')}"
        return [
            _number(table, gain.value, "+"),
            NONE if gain.low is None else ends,
            _p(gain.p_holm),
            VERDICTS[gain.verdict],
            ">100" if not table.numeric and (gain.detectable or 0) > 100 else _number(table, gain.detectable),
        ]

    others, several = [row for row in table.rows if row.name != table.baseline], len(table.tasks) > 1
    notes = [_test_used(table)]
    if any(row.gain and row.gain.verdict == "not established" for row in others):
        notes.append(
            "Where it says unclear, a difference is not established. That does not show that there is none."
        )
    notes.append(
        f"Detects is the smallest true difference that this study would find {POWER:.0%} of the time."
    )
    if several:
        notes.append("W/T/L counts the tasks on which the mean is better, equal and worse.")
    if any(row.gain is None for row in others):
        notes.append("A gain needs every run of both the method and the baseline.")
    return Sheet(
        f"Gain over {table.baseline}",
        ["Method", "Gain", "95% interval", "p", "Verdict", "Detects", *["W/T/L"] * several],
        [[row.name, *cells(row.gain), *[_record(row)] * several] for row in others],
        notes,
    )


def _gains_by_task(table: Comparison) -> Sheet:
    rows = [
        [row.name, *(_starred_gain(table, row.task_gains.get(task)) for task in table.tasks), _record(row)]
        for row in table.rows
        if row.name != table.baseline
    ]
    notes = [
        _test_used(table),
        "Functions share no scale, so each is tested apart. A difference without * is not established.",
        "W/T/L counts the functions on which the mean is better, equal and worse.",
    ]
    return Sheet(f"Gain over {table.baseline}", ["Method", *table.tasks, "W/T/L"], rows, notes)


def _ranks(table: Comparison) -> Sheet:
    def verdict(row: Row) -> str:
        if row.sign_p_holm is None or row.wins is None or row.losses is None:
            return NONE
        return "unclear" if row.sign_p_holm >= LEVEL else "better" if row.wins > row.losses else "worse"

    ranked = sorted((row for row in table.rows if row.mean_rank), key=lambda row: row.mean_rank or 0)
    rows = [[x.name, f"{x.mean_rank:.2f}", _record(x), _p(x.sign_p_holm), verdict(x)] for x in ranked]
    notes = [
        "The best method on a function has rank 1.",
        f"Friedman's test of whether the methods differ at all gives p {_p(ranked[0].friedman_p)}.",
        f"A row's p is from a sign test against {table.baseline} over the functions, with Holm's correction.",
        *["A method is ranked only if it has a value on every function."] * (len(ranked) < len(table.rows)),
    ]
    title = f"Mean rank over {len(ranked[0].values)} functions"
    return Sheet(title, ["Method", "Rank", "W/T/L", "p", "Verdict"], rows, notes)


def _spend(table: Comparison) -> Sheet:
    units = [u for u in SPENT if u in ("queries", "seconds") or any(row.spent.get(u) for row in table.rows)]
    gapped = any(row.score_gap is not None for row in table.rows)
    rows = [
        [
            row.name,
            *(f"{row.spent[u]:,.{4 if u == 'money' else 0}f}" if row.spent else NONE for u in units),
            *[_number(table, row.score_gap, "+")] * gapped,
        ]
        for row in table.rows
    ]
    notes = ["Trained counts parameters."] * ("trained_parameters" in units)
    notes += [
        "All tokens counts what was read and written, with helpers and the test, but not what was cached."
    ] * ("total_tokens" in units)
    notes += ["Gap is the score set's value less the test set's: a large one is overfitting."] * gapped
    return Sheet(
        "Spent in a run, on average",
        ["Method", *map(SPENT.__getitem__, units), *["Gap"] * gapped],
        rows,
        notes,
    )


def _real_mix(table: Comparison) -> list[Sheet]:
    short = dict(zip(table.tasks, short_names(table.tasks), strict=True))
    rows = [
        (row.name + f", {short[task]}" * (len(short) > 1), [run for run in row.runs if run.task == task])
        for task in table.tasks
        for row in table.rows
        if task in row.values
    ]
    return real_mix_table(rows, "Method")


def real_mix_table(rows: Sequence[tuple[str, Sequence[Result]]], kind: str) -> list[Sheet]:
    """Return a sheet for those rows whose runs were tested at another mix than their file's, if any."""

    def figures(run: Result) -> dict[str, Figure]:
        assert run.real_mix is not None
        if own := run.real_mix.labels.get(run.positive or ""):
            return {"Precision": own.precision, "Recall": own.recall, "F1": own.f1}
        return {"Accuracy": run.real_mix.accuracy, "Macro-F1": run.real_mix.macro_f1}

    def cell(some: list[Figure]) -> str:
        if not some or some[0].low is None:
            return f"{fmean(x.value for x in some):.1f}" if some else NONE
        return "{:.1f} ({:.0f} to {:.0f})".format(*map(fmean, zip(*map(astuple, some), strict=True)))

    found = {name: list(map(figures, runs)) for name, runs in rows if all(run.real_mix for run in runs)}
    header = list(dict.fromkeys(key for seeds in found.values() for key in seeds[0]))
    cells = [
        [name, *(cell([x[key] for x in seeds if key in x]) for key in header)]
        for name, seeds in found.items()
    ]
    averaged = " Figures and ends are means over the seeds." * any(seeds[1:] for seeds in found.values())
    note = f"The test rows are weighted by their labels' shares of the file, with 95% intervals.{averaged}"
    return [Sheet(REAL_MIX, [kind, *header], cells, [note])] if found else []


def _smaller_budgets(table: Comparison, budgets: list[int]) -> Sheet:
    rows = [
        [
            row.name,
            *(_number(table, row.test_at.get(at)) for at in budgets),
            _mean(table, row),
        ]
        for row in table.rows
    ]
    header = ["Method", *(f"{budget:,}" for budget in [*budgets, table.caps.queries])]
    note = "A - is a method that plans by its budget, or whose runs were made without --smaller-budget."
    return Sheet(
        f"Test {table.metric_words} by budget", header, rows, [note] * any(NONE in row for row in rows)
    )


def _overview(tables: Sequence[Comparison]) -> Sheet:
    parts = [heading(table).split("; ") for table in tables]
    labels = [
        "; ".join(x for x in own if not all(x in other for other in parts)) or "as usual" for own in parts
    ]
    gains = [{row.name: row.gain for row in table.rows} for table in tables]
    names = dict.fromkeys(name for found in gains for name, gain in found.items() if gain)
    rows = [
        [label, *(_starred_gain(table, found.get(name)) for name in names)]
        for label, table, found in zip(labels, tables, gains, strict=True)
    ]
    baselines = " or ".join(dict.fromkeys(table.baseline for table in tables))
    uses = (
        f"{row.name} uses {' or '.join(row.uses)}."
        for table in tables
        for row in table.rows
        if set(row.uses) - {"text"}
    )
    notes = ["A difference without * is not established.", *dict.fromkeys(uses)]
    return Sheet(f"Gain over {baselines}", ["Setting", *names], rows, notes)


def _test_used(table: Comparison) -> str:
    corrected = f"Unlike an interval, p has Holm's correction over the methods. It must be under {LEVEL}."
    if len(table.seeds) > 1:
        test = "t-tests" if table.significance_test == "t" else "bootstrap"
        return f"Paired {test} over seeds{'' if table.numeric else ' and test examples'}. {corrected}"
    if table.numeric:
        return "One seed cannot show what is chance. Run more with --seeds."
    return f"With one seed, this paired test speaks of these prompts, not of the methods. {corrected}"


def _remarks(table: Comparison) -> list[str]:
    """Return the notes on each method. A note that applies to several runs appears once."""
    places: defaultdict[tuple[str, str], defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in table.rows:
        for run in row.runs:
            for remark in run_remarks(run):
                places[row.name, remark][run.task].append(run.seed)
        for task in row.without_value:
            made = {run.seed for run in row.runs if run.task == task}
            for seed in sorted(set(table.seeds) - made):
                places[row.name, "missing. It has not finished."][task].append(seed)
    short = dict(zip(table.tasks, short_names(table.tasks), strict=True))

    def where(seeds: dict[str, list[int]]) -> str:
        if all(seeds.get(task) == table.seeds for task in table.tasks):
            return ""
        return " on " + ", ".join(
            short[task] + ("" if some == table.seeds else f" (seed {', '.join(map(str, some))})")
            for task, some in seeds.items()
        )

    return [f"{name}{where(seeds)}: {remark}" for (name, remark), seeds in places.items()]


def run_remarks(run: Result) -> Iterator[str]:
    if run.test_value is None or run.stop_reason == StopReason.DIVERGED:
        # Without the task's name, so that one remark can stand for many tasks.
        message = re.sub(rf"(?<=for ){re.escape(run.task)}(?=\.)", "the task", str(run.message))
        yield f"{run.stop_reason}. {message}"
    if run.adaptation:
        yield run.adaptation
    if run.in_place_of:
        yield f"uses another model, {run.model}."
    if found := run.shortening:
        shown = "is" if found.non_inferior else "is not"
        yield f"has {found.tokens:,} of {found.start_tokens:,} tokens, and {shown} established as no worse."
    if run.copied:
        yield "its instruction copies text from the examples. Read it before you share it."
    if run.unparsed:
        yield "some test replies named no label, and count as wrong."
    if run.failed_rows:
        yield "the program raised on some test rows, which score lowest."
    if not run.tokens_seen:
        yield "the tokens of the program's own client were not seen."
    if run.cut_inputs:
        yield "some inputs were cut to fit the model's context."


def _mean(table: Comparison, row: Row) -> str:
    return _number(table, row.mean.value) if row.mean else NONE


def _half_width(table: Comparison, row: Row) -> str:
    return _number(table, row.mean.high - row.mean.value) if row.mean and row.mean.high is not None else NONE


def _p(p: float | None) -> str:
    return NONE if p is None else "<.001" if p < 0.001 else f"{p:.3f}"


def _record(row: Row) -> str:
    return NONE if row.wins is None else f"{row.wins}/{row.ties}/{row.losses}"


def _starred_gain(table: Comparison, gain: Gain | None) -> str:
    return _number(table, gain.value, "+") + "*" * (gain.verdict != "not established") if gain else NONE


def _number(table: Comparison, value: float | None, sign: str = "") -> str:
    if value is None:
        return NONE
    means = [mean for row in table.rows for mean in row.values.values()]
    if not table.numeric:
        own_scale = means and max(map(abs, means)) <= 1  # As a user's metric may have.
        return format(value, f"{sign}z.{3 if own_scale else 1}f")
    # As many digits as tell it from the nearest other mean, such as those of 1000.2 and 1000.7.
    nearest = min((abs(value - mean) for mean in means if mean != value), default=0)
    digits = 2 + math.ceil(math.log10(abs(value) / nearest)) if value and nearest and not sign else 3
    return format(value, f"{sign}z.{min(max(digits, 4 if abs(value) >= 1000 else 3), 7)}g")
