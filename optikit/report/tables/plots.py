"""Plots of a comparison. A plot with nothing to show is left out."""

import io
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from optikit.analysis.comparison import Comparison, Row
from optikit.analysis.pairs import Pairs
from optikit.analysis.targets import TARGETS, has_optimum, share_reached
from optikit.core.errors import InputError, choices
from optikit.prompts.spaces.edit_space import ALL_EDITS
from optikit.report.numbers import counted
from optikit.report.tables.contents import contents_of
from optikit.report.tables.names import COST_NAMES, captioned, short_names, table_title
from optikit.report.tables.pair_plot import draw_pairs
from optikit.report.text import one_line
from optikit.results.options import SignificanceTest
from optikit.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg")
WIDTH = 8.0
STYLE: Any = {
    # A name with dollar signs is no formula.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "optikit",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}
CURVE_POINTS = 200
MAX_PANELS = 12


class Picture(NamedTuple):
    name: str
    title: str
    content: bytes


def save_plots(
    results: Iterable[Result],
    folder: str | PathLike[str],
    format: str = "png",
    *,
    baseline: str | None = None,
    significance_test: SignificanceTest | None = None,
    margin: float | None = None,
) -> list[Path]:
    """Save plots that compare a study's methods, such as their progress and their gains.

    Args:
        results: The runs, as `compare` or `load_results` returns them.
        folder: The folder to write to. It is created if necessary.
        format: "png" or "svg".
        baseline: The method to measure gains against. The default is the same as in `summarise`.
        significance_test: "t" or "bootstrap". The default is the study's test, or else "t".
        margin: For a table of prompts on models, as in `summarise_pairs`.

    Returns:
        The paths of the files. If the runs make several tables, each name ends in its table's number.

    Example:
        files = optikit.save_plots(optikit.load_results("runs/study"), "plots", "svg")
    """
    if format not in FORMATS:
        raise InputError(f"There is no plot format {format!r}. {choices(format, FORMATS)}")
    contents, files = contents_of(results, baseline, significance_test, margin), []
    tables: list[Comparison | Pairs] = [*contents.tables, *contents.pairs]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, table in enumerate(tables, 1):
        suffix = f"-{number}" if len(tables) > 1 else ""
        for picture in pictures(table, format):
            files.append(Path(folder) / f"{picture.name}{suffix}.{format}")
            files[-1].write_bytes(picture.content)
    return files


def pictures(table: Comparison | Pairs, format: str) -> Iterator[Picture]:
    import matplotlib
    from matplotlib.figure import Figure

    plots: dict[str, Any] = {"pairs": draw_pairs} if isinstance(table, Pairs) else PLOTS
    if isinstance(table, Pairs):
        about = captioned(f"Task: {table.task}", (x.run for x in table.pairs))
    else:
        about = table_title(table)
    for name, draw in plots.items():
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            # An SVG's text is drawn by its viewer's fonts, which have the glyphs that matplotlib's lack.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure, content = Figure((WIDTH, 4.2), dpi=150, layout="constrained"), io.BytesIO()
            if not (title := draw(figure, table)):
                continue
            figure.suptitle(f"{_label(title, 90)}\n{_label(about, 100)}")
            figure.savefig(content, format=format, metadata={"Date": None} if format == "svg" else None)
        yield Picture(name, title, content.getvalue())


def _curves(figure: "Figure", table: Comparison) -> str | None:
    """Draw the best score so far, in one panel for each task. A line begins once every seed has a score."""
    if not any(run.curve for run in table.runs):
        return None
    tasks, unit = table.tasks[:MAX_PANELS], table.caps.unit
    if any(run.curve and getattr(run, unit) and not run.curve_by(unit) for run in table.runs):
        unit = "queries"  # An earlier release recorded no other.
    (down, across), lines = _grid(len(tasks)), {}
    for position, (task, name) in enumerate(short_names(tasks).items(), 1):
        axes, drawn = figure.add_subplot(down, across, position, title=_label(name)), []
        axes.set_xlabel(COST_NAMES[unit] if position > len(tasks) - across else "")
        for row, look in _row_styles(table):
            runs = [run for run in row.runs if run.task == task]
            if task in row.values and all(run.curve for run in runs):
                # A run that spent none of this unit, as an encoder spends no tokens, is a point at zero.
                curves = [run.curve_by(unit) or ((0, run.curve[-1][1]),) for run in runs]
                first, last = max(x[0][0] for x in curves), max(getattr(run, unit) for run in runs)
                spent = np.unique(np.linspace(first, max(first, last), CURVE_POINTS))
                drawn += list(best := np.mean([_best_scores_at(x, spent) for x in curves], axis=0))
                [lines[row.name]] = axes.step(spent, best, where="post", markevery=[-1], markersize=4, **look)
        if table.numeric and drawn and 0 < 100 * min(drawn) < max(drawn):
            _log_scale(axes)
    _legend(figure, lines, max(3.4, 2.2 * down))
    figure.supylabel("Value" if table.numeric else f"Score set's {_label(table.metric_words)}")
    some = f", on the first {MAX_PANELS} tasks" if len(table.tasks) > MAX_PANELS else ""
    fitted = any(run.uses in ("offsets", "readout") for run in table.runs)
    crossed = ". A fitted result's score is cross-validated" if fitted else ""
    return f"Best score against {unit} spent, mean over seeds{some}{crossed}"


def _fronts(figure: "Figure", table: Comparison) -> str | None:
    """Draw each method's front with the first seed, in one panel for each task and pair of objectives."""
    runs = {(x.title, x.task): x for x in table.runs if x.front_values and x.seed == table.seeds[0]}
    counts = {task: len(run.front_values[0]) for (_, task), run in runs.items()}
    panels = [(task, *pair) for task, n in counts.items() for pair in itertools.combinations(range(n), 2)]
    if not (shown := panels[:MAX_PANELS]):
        return None
    (down, across), names, marks = _grid(len(shown)), short_names(list(counts)), {}
    for position, (task, x, y) in enumerate(shown, 1):
        axes = figure.add_subplot(down, across, position, title=_label(names[task]))
        axes.set(xlabel=f"Objective {x + 1}", ylabel=f"Objective {y + 1}")
        for row, look in _row_styles(table):
            if run := runs.get((row.name, task)):
                values = np.array(run.front_values)
                [marks[row.name]] = axes.plot(*values.T[[x, y]], look["marker"], color=look["color"], ms=4)
    _legend(figure, marks, max(3.8, 2.4 * down))
    some = f", in the first {MAX_PANELS} panels" if len(panels) > MAX_PANELS else ""
    return f"Fronts with seed {table.seeds[0]}{some}"


def _targets(figure: "Figure", table: Comparison) -> str | None:
    """Draw the methods that have a value on every function whose optimum is known."""
    tasks = {run.task for run in table.runs if has_optimum(run)}
    tasks -= {run.task for run in table.runs if run.finished and not has_optimum(run)}
    rows = [(row, look) for row, look in _row_styles(table) if tasks and tasks <= row.values.keys()]
    if not rows:
        return None
    axes, lines = figure.add_subplot(xlabel="Calls", ylabel="Share of targets reached"), {}
    calls = np.unique(np.geomspace(1, max(table.caps.queries, 2), CURVE_POINTS).round())
    for row, look in rows:
        shares = share_reached([run for run in row.runs if run.task in tasks], calls)
        [lines[row.name]] = axes.step(calls, shares, where="post", markevery=[-1], markersize=4, **look)
    _log_scale(axes, "x")
    axes.set_ylim(bottom=0)
    _legend(figure, lines)
    some = counted(len(tasks), "function")
    return f"Targets reached on {some}: {len(TARGETS)} distances from the optimum, from 100 to 1e-8"


def _gains(figure: "Figure", table: Comparison) -> str | None:
    gains = [(row.name, row.gain) for row in table.rows if row.gain]
    if not gains:
        return None
    figure.set_figheight(1.2 + 0.32 * len(gains))
    axes = figure.add_subplot(xlabel="Gain, with its 95% interval. A hollow mark is not established")
    for height, (_, gain) in enumerate(gains):
        if gain.low is not None:
            axes.hlines(height, gain.low, gain.high, color="C0")  # type: ignore[arg-type]
        axes.plot(
            gain.value, height, "o", color="C0", mfc="white" if gain.verdict == "not established" else "C0"
        )
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(gains)), [_label(name) for name, _ in gains])
    axes.set_ylim(len(gains) - 0.5, -0.5)
    return f"Gain over {table.baseline}"


def _gain_for_tokens(figure: "Figure", table: Comparison) -> str | None:
    rows = [(row, row.gain, look) for row, look in _row_styles(table) if row.gain]
    if not any(row.spent["tokens"] for row, _, _ in rows):
        return None
    axes, marks = figure.add_subplot(xlabel="Tokens spent in a run", ylabel="Gain, with its 95% interval"), {}
    for row, gain, look in rows:
        if gain.low is not None:
            axes.vlines(row.spent["tokens"], gain.low, gain.high, color=look["color"], alpha=0.5)  # type: ignore[arg-type]
        [marks[row.name]] = axes.plot(row.spent["tokens"], gain.value, look["marker"], color=look["color"])
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    _legend(figure, marks)
    return f"Gain over {table.baseline} against tokens"


def _budgets(figure: "Figure", table: Comparison) -> str | None:
    if not any(row.test_at for row in table.rows):
        return None
    axes, lines = (
        figure.add_subplot(xlabel="Budget in queries", ylabel=f"Test {_label(table.metric_words)}"),
        {},
    )
    for row, look in _row_styles(table):
        if row.mean:
            values = {**row.test_at, table.caps.queries: row.mean.value}
            [lines[row.name]] = axes.plot(list(values), list(values.values()), **look)
    _legend(figure, lines)
    return f"Test {table.metric_words} by budget"


def _edits(figure: "Figure", table: Comparison) -> str | None:
    counts = {row.name: (found, len(row.runs)) for row in table.rows if (found := _edit_counts(row))}
    if not counts:
        return None
    figure.set_figheight(1.4 + 0.32 * len(counts))
    axes, left = figure.add_subplot(xlabel="Accepted edits in a run, on average"), np.zeros(len(counts))
    for kind in ALL_EDITS:
        shares = np.array([found[kind] / runs for found, runs in counts.values()])
        axes.barh(range(len(counts)), shares, left=left, label=kind, height=0.6)
        left = left + shares
    axes.set_yticks(range(len(counts)), list(map(_label, counts)))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=len(ALL_EDITS))
    return "Which edits were accepted"


def _sensitivity(figure: "Figure", table: Comparison) -> str | None:
    from scipy.stats import pearsonr

    points = {row.name: found for row in table.rows if (found := _sensitivities(row))}
    if not points:
        return None
    axes, marks = figure.add_subplot(ylabel="Gain over the run's own start"), {}
    axes.set_xlabel("Standard deviation of the first iteration's scores")
    short = short_names(table.tasks)
    for row, look in _row_styles(table):
        if found := points.get(row.name, {}):
            x, y = zip(*found.values(), strict=True)
            name = row.name
            if len(found) > 2 and len(set(x)) > 1 and len(set(y)) > 1:
                name += " (r = {:.2f}, p = {:.2f})".format(*pearsonr(x, y))
            [marks[name]] = axes.plot(x, y, look["marker"], color=look["color"])
            for task, at in found.items() if len(points) == 1 else ():
                axes.annotate(_label(short[task]), at, (4, 4), textcoords="offset points")
    axes.margins(0.12)
    _legend(figure, marks)
    return "Sensitivity against gain, with one mark for each task"


PLOTS: dict[str, Callable[["Figure", Comparison], str | None]] = {
    "curves": _curves,
    "front": _fronts,
    "targets": _targets,
    "gains": _gains,
    "tokens": _gain_for_tokens,
    "budgets": _budgets,
    "edits": _edits,
    "sensitivity": _sensitivity,
}


def _grid(panels: int) -> tuple[int, int]:
    across = min(panels, 3 if panels > 4 else 2)
    return -(-panels // across), across


def _best_scores_at(curve: Sequence[tuple[float, float]], spent: np.ndarray) -> np.ndarray:
    costs, scores = np.array(curve).T
    return scores[np.searchsorted(costs, spent, side="right") - 1]


def _edit_counts(row: Row) -> Counter[str]:
    kinds = (step.get("edit") for run in row.runs for step in run.steps if isinstance(step, dict))
    return Counter(kind for kind in kinds if kind in ALL_EDITS)


def _sensitivities(row: Row) -> dict[str, tuple[float, float]]:
    found = {}
    for task, value in row.values.items():
        runs = [run for run in row.runs if run.task == task]
        starts = [run.start_test_value for run in runs]
        if None not in starts and all("sensitivity" in run.figures for run in runs):
            found[task] = fmean(run.figures["sensitivity"] for run in runs), value - fmean(starts)  # type: ignore[arg-type]
    return found


def _row_styles(table: Comparison) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Give each method the same style in every plot. Markers tell them apart without colour."""
    for n, (row, marker) in enumerate(zip(table.rows, itertools.cycle("osD^v<>PXh*"))):
        yield row, {"color": f"C{n % 10}", "linestyle": ("-", "--", ":")[n // 10 % 3], "marker": marker}


def _legend(figure: "Figure", marks: dict[str, Any], height: float = 3.8) -> None:
    across = 2 if any(len(name) > 24 for name in marks) else 4
    figure.set_figheight(height + 0.22 * -(-len(marks) // across))
    # A label that begins with an underscore would be dropped.
    labels = [f" {_label(name, 50)}" for name in marks]
    figure.legend(marks.values(), labels, loc="outside lower center", ncols=across)


def _log_scale(axes: Any, along: str = "y") -> None:
    """Use a log scale with plain numbers, since matplotlib writes powers of ten as formulas."""
    from matplotlib.ticker import NullFormatter

    axes.set(**{f"{along}scale": "log"})
    axis = getattr(axes, f"{along}axis")
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _label(text: str, width: int = 36) -> str:
    return fill(one_line(text), width, max_lines=2, placeholder="…")
