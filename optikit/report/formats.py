"""Writes a comparison in each text format. Text that users wrote is always escaped."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from optikit.analysis.comparison import Comparison, Gain, Row
from optikit.core.errors import InputError, choices
from optikit.core.storage import FORMAT, Json
from optikit.report.comparison import comparison_sections
from optikit.report.contents import Contents, contents_of
from optikit.report.pairs import pair_record, pair_section
from optikit.report.sheets import Section, Sheet
from optikit.report.terminal import show_sections
from optikit.report.text import as_inert, console, one_line
from optikit.results.options import SignificanceTest
from optikit.results.result import Result

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")

LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # After a row's \\, a [ or a * would be read as its option.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)


def render(
    results: Iterable[Result],
    format: str = "table",
    *,
    baseline: str | None = None,
    significance_test: SignificanceTest | None = None,
    margin: float | None = None,
) -> str:
    """Format the tables that compare a study's methods.

    Args:
        results: The runs, as `compare` or `load_results` returns them.
        format: "table" for plain text, or "json", "csv", "markdown", "latex" or "html".
        baseline: The method to measure gains against. The default is the same as in `summarise`.
        significance_test: "t" or "bootstrap". The default is the study's test, or else "t".
        margin: For a table of prompts on models, as in `summarise_pairs`.

    Returns:
        The report as one string.

    Example:
        results = optikit.load_results("runs/study")
        print(optikit.render(results, "markdown", baseline="random"))
    """
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. {choices(format, FORMATS)}")
    results = results if isinstance(results, list) else list(results)
    contents = contents_of(results, baseline, significance_test, margin)
    pairs = [pair_record(table, pair) for table in contents.pairs for pair in table.pairs]
    match format:
        case "json":
            runs = [run.to_json() for run in results]
            content = {"format": FORMAT, "runs": runs, "tables": list(map(_as_json, contents.tables))}
            return json.dumps(content | ({"pairs": pairs} if pairs else {}), indent=2, default=str) + "\n"
        case "csv":
            return _csv([*(_record(table, row) for table in contents.tables for row in table.rows), *pairs])
        case "markdown":
            return "\n\n".join(_markdown(report_sections(contents))) + "\n"
        case "latex":
            return "% Needs \\usepackage{booktabs}\n" + "\n\n".join(_latex(report_sections(contents))) + "\n"
        case "html":
            from optikit.report.page import page

            return page(contents, report_sections(contents))
    text = io.StringIO()
    show_sections(console(file=text), report_sections(contents))
    return text.getvalue()


def report_sections(contents: Contents) -> list[Section]:
    return [*comparison_sections(contents.tables), *map(pair_section, contents.pairs)]


def _as_json(table: Comparison) -> Json:
    def row_json(row: Row) -> Json:
        return {key: value for key, value in vars(row).items() if key != "runs"} | {
            "uses": row.uses,
            "mean": row.mean and {"value": row.mean.value, "low": row.mean.low, "high": row.mean.high},
            "gain": row.gain and asdict(row.gain),
            "task_gains": {task: asdict(gain) for task, gain in row.task_gains.items()},
            "test_at": list(row.test_at.items()),
        }

    rows, lead = list(map(row_json, table.rows)), table.lead and asdict(table.lead)
    return vars(table) | {"caps": asdict(table.caps), "rows": rows, "lead": lead}


def _csv(records: Sequence[dict[str, Json]]) -> str:
    """Return CSV with a line for each method or pair of each table, and unrounded figures."""
    header = list(dict.fromkeys(key for record in records for key in record))
    text = io.StringIO()
    lines: list[list[Json]] = [header, *([record.get(key) for key in header] for record in records)]
    for line in lines:
        csv.writer(text, lineterminator="\n").writerow(
            as_inert(one_line(x)) if isinstance(x, str) else x for x in line
        )
    return text.getvalue()


def _record(table: Comparison, row: Row) -> dict[str, Json]:
    mean, gain = row.mean, vars(row.gain) if row.gain else dict.fromkeys(Gain.__annotations__)
    return {
        "name": row.name,
        "method": row.method,
        **table.settings,
        "model": row.runs[0].model if row.runs else table.settings["model"],
        "budget": table.caps.queries,
        **{f"max_{unit}": cap for unit, cap in table.caps.caps().items() if unit != "queries"},
        "seeds": len(table.seeds),
        **({} if table.numeric else {"uses": "/".join(row.uses)}),
        **{f"task:{task}": (row.values | row.without_value)[task] for task in table.tasks},
        "mean": mean and mean.value,
        "mean_low": mean and mean.low,
        "mean_high": mean and mean.high,
        "baseline": table.baseline,
        **{
            {"value": "gain", "low": "gain_low", "high": "gain_high"}.get(key, key): x
            for key, x in gain.items()
        },
        **{name: getattr(row, name) for name in ("wins", "ties", "losses", "score_gap")},
        **{name: getattr(row, name) for name in ("mean_rank", "sign_p_holm", "friedman_p") if row.mean_rank},
        **row.spent,
        **{f"test_at:{budget}": value for budget, value in row.test_at.items()},
        **{
            f"{name}:{task}": getattr(row.task_gains.get(task), field, None)
            for task in (table.tasks if table.tasks[1:] else ())
            for name, field in (("gain", "value"), ("p_holm", "p_holm"))
        },
        "notes": " ".join(table.notes),
    }


def _markdown(shown: Sequence[Section]) -> Iterator[str]:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//|[\w+-]+:)|(?<=www)\.", r"\\\g<0>", one_line(words))

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    for section in shown:
        yield f"## {text(section.title)}"
        for sheet in [*section.sheets, *section.details]:
            header, *rows = (line(map(text, row)) for row in [sheet.header, *sheet.rows])
            yield f"### {text(sheet.title)}"
            yield "\n".join([header, line(["---", *["---:"] * (len(sheet.header) - 1)]), *rows])
            # A note can begin with a method's name, which must not begin a list.
            yield from (re.sub(r"^\s*(\d*)([-+.)=])", r"\1\\\2", text(note)) for note in sheet.notes)
            if sheet.conclusions:
                yield f"**{text(' '.join(sheet.conclusions))}**"


def _latex(shown: Sequence[Section]) -> Iterator[str]:
    for section in shown:
        yield from (_latex_table(sheet, section.title) for sheet in [*section.sheets, *section.details])


def _latex_table(sheet: Sheet, setting: str) -> str:
    def text(words: str) -> str:
        return one_line(words).translate(LATEX)

    def line(cells: list[str]) -> str:
        figures = (re.sub(r"(?<!\S)-(?=\d)", "$-$", text(cell)) for cell in cells[1:])
        return " & ".join([text(cells[0]), *figures]) + r" \\"

    caption = " ".join([f"{sheet.title} ({setting}).", *sheet.notes, *sheet.conclusions])
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{text(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
            r"\toprule",
            line(sheet.header),
            r"\midrule",
            *map(line, sheet.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )
