"""Gathers runs into tables in which every mean covers the same tasks and seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from textwrap import shorten
from typing import Literal, get_args

import numpy as np

from optikit.analysis.fronts import by_hypervolume
from optikit.analysis.lead import Lead, lead_of
from optikit.analysis.ranks import ranking, sign_test
from optikit.analysis.samples import sample_of
from optikit.analysis.statistics import LEVEL, Interval, Sample, holm, paired, t_interval
from optikit.core.budget import Budget, Spend, StopReason
from optikit.core.disk.storage import Json, digest
from optikit.core.errors import InputError, choices
from optikit.results.options import SignificanceTest
from optikit.results.result import Result, notebook_display

USUAL_BASELINES = ("no-search", "random")
SPENT = (*Spend._fields, "trained_parameters", "total_tokens")


@dataclass(frozen=True)
class Gain:
    """A method's gain over the baseline. Higher is better, even if the task is minimized."""

    value: float
    """The mean difference from the baseline, in the metric's units."""
    low: float | None
    """The lower end of the 95% interval, or `None` if the values vary too little to give one."""
    high: float | None
    """The upper end of the 95% interval."""
    p: float | None
    """The two-sided p-value against a gain of zero."""
    p_holm: float | None
    """`p` with Holm's correction, which allows for testing several methods."""
    verdict: Literal["better", "worse", "not established"]
    """"better" or "worse" if `p_holm` is under 0.05, and otherwise "not established"."""
    detectable: float | None
    """The smallest true gain that such a study would establish four times in five."""


@dataclass
class Row:
    """One method in a table.

    `mean` and the attributes after it are set only if the method has a value on every task.
    """

    name: str
    """The method's display name if it has one, and otherwise its SPEC."""
    method: str
    """The method and its options as they were typed (the SPEC)."""
    runs: list[Result]
    """The method's runs with the table's seeds."""
    values: dict[str, float] = field(default_factory=dict)
    """The mean test value on each task for which every seed has a value."""
    without_value: dict[str, str] = field(default_factory=dict)
    """Why each other task has no value: failed, refused, infeasible or missing."""
    task_gains: dict[str, Gain] = field(default_factory=dict)
    """The gain over the baseline on each task."""
    mean: Interval | None = None
    """The mean test value over tasks and seeds. Several functions have none, since they share no scale."""
    gain: Gain | None = None
    """The mean gain over the baseline."""
    wins: int | None = None
    """The number of tasks on which its mean is better than the baseline's."""
    ties: int | None = None
    """The number of tasks on which the two are equal."""
    losses: int | None = None
    """The number of tasks on which its mean is worse."""
    score_gap: float | None = None
    """How much better the method looks on the score set than on the test set."""
    spent: dict[str, float] = field(default_factory=dict)
    """What a run spent on average, by unit, such as `queries` or `seconds`."""
    test_at: dict[int, float] = field(default_factory=dict)
    """The mean test value at each of the study's smaller budgets."""
    mean_rank: float | None = None
    """In a table of several functions, the mean of its rank on each. The best method has rank 1."""
    sign_p_holm: float | None = None
    """The p of a sign test of its wins and losses against the baseline, with Holm's correction."""
    friedman_p: float | None = None
    """The p of Friedman's test that all the ranked methods do alike. It is the same in each row."""

    @property
    def uses(self) -> list[str]:
        """What the method's prompts need: the text alone, offsets, a readout or weights."""
        return sorted({run.uses for run in self.runs if run.uses})


@dataclass(frozen=True, repr=False)
class Comparison:
    """A table that compares methods over runs with the same model, budget and settings.

    `summarise` builds these, and `render` shows them as text.

    Example:
        [table] = optikit.summarise(optikit.load_results("runs/study"))
        print(table.baseline, table.lead, [row.name for row in table.rows])
    """

    settings: dict[str, Json]
    """The model and the other settings that all of the table's runs share."""
    caps: Budget
    """The budget of each run."""
    tasks: list[str]
    """The names of the tasks."""
    seeds: list[int]
    """The seeds that every mean covers."""
    baseline: str
    """The name of the method that gains are measured against."""
    significance_test: SignificanceTest
    """The test that judged the gains, "t" or "bootstrap"."""
    rows: list[Row]
    """One row for each method, with its `name`, its `values` by task, its `mean` and its `gain`."""
    notes: list[str]
    """Remarks for the reader, such as which seeds or tasks were left out."""
    lead: Lead | None = None
    """Which method did `best`, the `runner_up`, the distance between them as `value`, and whether the lead is
    `established`. It is `None` unless two methods have a mean or a rank."""

    def __repr__(self) -> str:
        rows, tasks = (
            shorten(", ".join(x), 60, placeholder="…") for x in ([r.name for r in self.rows], self.tasks)
        )
        return f"<Comparison of {rows} on {tasks}>"

    def _repr_html_(self) -> str | None:
        return notebook_display(self)

    @property
    def numeric(self) -> bool:
        """Whether the tasks are plain functions, and not prompt tasks."""
        return self.settings.get("model") is None

    @property
    def metric_words(self) -> str:
        """The metric's name as reports print it, such as "balanced accuracy"."""
        return " or ".join(dict.fromkeys(run.metric_words for run in self.runs if run.finished)) or "value"

    @property
    def runs(self) -> list[Result]:
        """The runs of all the rows."""
        return [run for row in self.rows for run in row.runs]

    @property
    def capped_units(self) -> list[str]:
        """The costs at which the methods are compared, such as `tokens`, with the tightest cap first.

        Every run has a cap on queries, so that comes last, and only if no other cap is as tight.
        """
        caps = {unit: cap for unit, cap in self.caps.caps().items() if unit != "helper_calls"}

        def share_spent(unit: str) -> float:
            return max((getattr(run, unit) for run in self.runs), default=0) / (caps[unit] or 1)

        chosen = sorted((unit for unit in caps if unit != "queries"), key=share_spent, reverse=True)
        if chosen and share_spent(chosen[0]) >= share_spent("queries"):
            return chosen
        return [*chosen, "queries"]

    def is_minimized(self, task: str) -> bool:
        """Return whether a lower value is the better one on this task."""
        return any(run.lower_is_better for run in self.runs if run.task == task)


def summarise(
    results: Iterable[Result], baseline: str | None = None, significance_test: SignificanceTest | None = None
) -> list[Comparison]:
    """Compute each method's mean and its gain over a baseline, with intervals and significance tests.

    Args:
        results: The runs, as `compare` or `load_results` returns them.
        baseline: The name of the method to measure gains against. The default is the first of these that
            is present: the study's baseline, no-search, random, the first method.
        significance_test: "t" or "bootstrap". The default is the study's test, or else "t".

    Returns:
        One `Comparison` for each combination of model, budget and other settings.

    Example:
        [table] = optikit.summarise(optikit.load_results("runs/study"))
        for row in table.rows:
            print(row.name, row.values, row.gain)
    """
    runs, significance_test = list(results), significance_test or getattr(results, "significance_test", "t")
    if significance_test not in get_args(SignificanceTest):
        known = choices(str(significance_test), get_args(SignificanceTest))
        raise InputError(f"There is no test {significance_test!r}. {known}")
    if baseline and not any(baseline in (run.title, run.method) for run in runs):
        names = dict.fromkeys(run.title for run in runs)
        raise InputError(f"The baseline {baseline!r} is none of the methods. {choices(baseline, names)}")
    wanted = [*filter(None, [baseline, getattr(results, "baseline", None)]), *USUAL_BASELINES]
    tables = defaultdict(list)
    for run in runs:
        tables[digest(run.settings), run.caps].append(run)
    found = [_compare(by_hypervolume(table), wanted, significance_test) for table in tables.values()]
    return [replace(table, notes=[*getattr(results, "notes", ()), *table.notes]) for table in found]


def _compare(runs: list[Result], baselines: list[str], significance_test: SignificanceTest) -> Comparison:
    cells = _cells(runs)
    named = (
        run.title for name in baselines for run in runs if name in (run.title, run.method, run.method_id)
    )
    baseline = next(named, runs[0].title)
    tasks, seeds = list(dict.fromkeys(run.task for run in runs)), _shared_seeds(cells, baseline)
    rows = [_row(*entry, tasks, seeds, cells) for entry in {run.title: run.method for run in runs}.items()]
    table = Comparison(runs[0].settings, runs[0].caps, tasks, seeds, baseline, significance_test, rows, [])
    # A task that no method could run leaves every mean, and so favours none.
    scored = [task for task in tasks if any(task in row.values for row in rows)]
    averaged = len(scored) == 1 or not table.numeric  # Functions have no common scale.
    samples = {
        row.name: {task: sample_of([cells[row.name, task][seed] for seed in seeds]) for task in row.values}
        for row in rows
    }
    whole = [row for row in rows if scored and len(row.values) == len(scored)]
    for row in whole:
        _add_summary(row, scored, averaged and t_interval(list(samples[row.name].values())), table.numeric)
    _add_gains(table, samples, {row.name for row in whole}, averaged)
    lead = _lead_in_means(table, samples, whole) if averaged else _add_ranks(table, whole, scored)
    if left_out := sorted({run.seed for run in runs} - set(seeds)):
        table.notes.append(
            f"Seeds left out, since too few methods have run them: {', '.join(map(str, left_out))}."
        )
    if scored and (unscored := [task for task in tasks if task not in scored]):
        table.notes.append(
            f"Tasks left out of every mean, since no method has a value: {', '.join(unscored)}."
        )
    table.notes.extend(_version_notes(table.runs))
    return replace(table, lead=lead)


def _cells(runs: list[Result]) -> dict[tuple[str, str], dict[int, Result]]:
    cells: defaultdict[tuple[str, str], dict[int, Result]] = defaultdict(dict)
    data: dict[str, str] = {}
    test_sets: dict[str, str] = {}
    for run in runs:
        if data.setdefault(run.task, run.data_hash) != run.data_hash:
            raise InputError(
                f"The runs on {run.task} differ in their rows or instruction. Report them separately."
            )
        if run.test_set_hash and test_sets.setdefault(run.task, run.test_set_hash) != run.test_set_hash:
            raise InputError(f"The runs on {run.task} differ in their test examples. Report them separately.")
        if cells[run.title, run.task].setdefault(run.seed, run) is not run:
            raise InputError(f"{run.title} on {run.task} has two runs with seed {run.seed}. Drop one.")
    return dict(cells)


def _shared_seeds(cells: dict[tuple[str, str], dict[int, Result]], baseline: str) -> list[int]:
    """Return the set of seeds that keeps the most runs, among those the baseline shares with a method."""
    held = Counter(frozenset(cell) for (name, _), cell in cells.items() if name != baseline)
    own = Counter(frozenset(cell) for (name, _), cell in cells.items() if name == baseline)
    shared = [seeds & other for seeds in own for other in held or own if seeds & other]

    def runs_kept(seeds: frozenset[int]) -> tuple[int, int]:
        return len(seeds) * sum(count for other, count in (held + own).items() if seeds <= other), -len(seeds)

    return sorted(max(shared or own, key=runs_kept))


def _row(
    name: str,
    method: str,
    tasks: list[str],
    seeds: list[int],
    cells: dict[tuple[str, str], dict[int, Result]],
) -> Row:
    row = Row(name, method, [])
    for task in tasks:
        cell = cells.get((name, task), {})
        runs = [cell[seed] for seed in seeds if seed in cell]
        row.runs += runs
        values = [run.test_value for run in runs if run.test_value is not None]
        if len(values) == len(seeds):
            row.values[task] = fmean(values)
        else:
            row.without_value[task] = next(
                (why_no_value(run) for run in runs if run.test_value is None), "missing"
            )
    return row


def why_no_value(run: Result) -> str:
    return "infeasible" if run.finished and run.feasible is False else str(run.stop_reason)


def _add_summary(row: Row, tasks: list[str], mean: Interval | Literal[False], numeric: bool) -> None:
    runs = [run for run in row.runs if run.task in tasks]
    row.mean = _with_missed_alarms(mean, runs) if mean else None
    row.spent = {unit: fmean(getattr(run, unit) or 0 for run in runs) for unit in SPENT}
    gaps = [
        run.score - run.test_value for run in runs if run.score is not None and run.test_value is not None
    ]
    row.score_gap = fmean(gaps) if len(gaps) == len(runs) and not numeric else None
    tests = [dict(run.test_at) for run in runs]
    row.test_at = {at: fmean(one[at] for one in tests) for at in tests[0] if all(at in one for one in tests)}


def _with_missed_alarms(mean: Interval, runs: list[Result]) -> Interval:
    """Widen a mean at the file's mix, since a t-interval takes no false alarm in the test for none at all."""
    halves: defaultdict[str, list[float]] = defaultdict(list)
    for run in runs:
        figure = getattr(run.real_mix, run.metric) if run.mix and run.real_mix else None
        if figure and figure.low is not None:
            halves[run.task].append(max(figure.value - figure.low, figure.high - figure.value))
    half = math.hypot(*map(fmean, halves.values())) / len({run.task for run in runs})
    if not halves or (mean.high is not None and mean.high - mean.value >= half):
        return mean
    return replace(mean, low=mean.value - half, high=mean.value + half)


def _add_gains(
    table: Comparison, samples: dict[str, dict[str, Sample]], whole: set[str], averaged: bool
) -> None:
    base, rows = samples[table.baseline], {row.name: row for row in table.rows}
    overall: dict[str, Interval] = {}
    by_task: defaultdict[str, dict[str, Interval]] = defaultdict(dict)
    for name, own in samples.items():
        tasks = [task for task in own if task in base]
        if name == table.baseline or not tasks:
            continue
        mean, each = _paired_gains(table, own, base)
        for task, interval in zip(tasks, each, strict=True):
            by_task[task][name] = interval
        if {name, table.baseline} <= whole:
            signed = Counter(np.sign([interval.value for interval in each]))
            rows[name].wins, rows[name].ties, rows[name].losses = signed[1], signed[0], signed[-1]
            if averaged:
                overall[name] = mean
    for name, gain in _gains_with_verdicts(overall).items():
        rows[name].gain = gain
    for task, intervals in by_task.items():
        for name, gain in _gains_with_verdicts(intervals).items():
            rows[name].task_gains[task] = gain


def _signs(table: Comparison) -> dict[str, int]:
    """Return the factor for each task that makes a higher value the better one."""
    return {run.task: -1 if run.lower_is_better else 1 for run in table.runs if run.finished}


def _paired_gains(
    table: Comparison, own: dict[str, Sample], other: dict[str, Sample]
) -> tuple[Interval, list[Interval]]:
    """Return one method's mean gain over another, and its gain on each task that both have."""
    signs = _signs(table)
    differences = {task: sample.minus(other[task]) for task, sample in own.items() if task in other}
    gains = [replace(sample, values=signs[task] * sample.values) for task, sample in differences.items()]
    return paired(gains, table.significance_test)


def _lead_in_means(table: Comparison, samples: dict[str, dict[str, Sample]], rows: list[Row]) -> Lead | None:
    def p_of(name: str, other: str) -> float | None:
        gain, _ = _paired_gains(table, samples[name], samples[other])
        return gain.p if gain.value > 0 else None

    signs = _signs(table)
    merits = {row.name: fmean(signs[task] * x for task, x in row.values.items()) for row in rows}
    return lead_of(merits, table.baseline, p_of)


def _add_ranks(table: Comparison, rows: list[Row], tasks: list[str]) -> Lead | None:
    """Rank the methods over several functions, and return the lead of the one that ranks best."""
    signs = _signs(table)
    losses = {row.name: [-signs[task] * row.values[task] for task in tasks] for row in rows}
    if not (found := ranking(losses, table.baseline)):
        return None
    for row in rows:
        row.mean_rank, row.sign_p_holm = found.mean_ranks[row.name], found.sign_p_holm.get(row.name)
        row.friedman_p = found.friedman_p

    def p_of(name: str, other: str) -> float | None:
        wins, p = sign_test(losses[name], losses[other])
        return p if wins else None

    return lead_of({name: -rank for name, rank in found.mean_ranks.items()}, table.baseline, p_of)


def _gains_with_verdicts(intervals: dict[str, Interval]) -> dict[str, Gain]:
    """Turn each interval into a gain with a verdict, after Holm's correction over the methods."""
    tested = {name: interval.p for name, interval in intervals.items() if interval.p is not None}
    adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
    return {
        name: Gain(
            x.value,
            x.low,
            x.high,
            x.p,
            adjusted.get(name),
            "not established" if adjusted.get(name, 1) >= LEVEL else "better" if x.value > 0 else "worse",
            x.detectable(LEVEL / max(len(tested), 1)),
        )
        for name, x in intervals.items()
    }


def _version_notes(runs: Sequence[Result]) -> list[str]:
    seen = defaultdict(set)
    for run in runs:
        if run.stop_reason != StopReason.FAILED:
            for key, value in run.provenance.items():
                # Hashes that were made in different ways differ even if the code does not.
                source = run.sources.get("the function", {}) if key.startswith("the function") else {}
                seen[key, source.get("hash_version"), source.get("python")].add(value)
    return [
        f"The runs differ in their version of {key}: {', '.join(sorted(values))}."
        for (key, *_), values in seen.items()
        if len(values) > 1 and key != "threads"
    ]
