"""A result or a table as a piece of HTML, which is how a notebook shows it."""

from collections.abc import Iterable

from rich.text import Text

from optikit.analysis.comparison import Comparison
from optikit.analysis.pairs import Pairs
from optikit.report.formats.page import filled_template
from optikit.report.render import report_sections
from optikit.report.run.candidates import front_lines
from optikit.report.run.caveats import about_copies, not_carried
from optikit.report.run.details import detail_sheets
from optikit.report.run.diff import changes
from optikit.report.run.figures import figures
from optikit.report.run.single import title_of
from optikit.report.run.verdict import verdict
from optikit.report.tables.contents import Contents, contents_of
from optikit.results.result import Result


def to_html(shown: Result | Iterable[Result] | Comparison | Pairs) -> str:
    """Return a result or a comparison as the HTML that a notebook shows. It contains no script.

    Args:
        shown: One `Result`, the runs that `compare` returns, or one of their tables.

    Returns:
        One element, to put in a page of your own. For a whole page with plots, use `render`.

    Example:
        html = optikit.to_html(optikit.load_result("runs/best"))
    """
    if isinstance(shown, Result):
        return filled_template("notebook.html", sections=[], run=_about(shown), changes=changes)
    if isinstance(shown, Comparison | Pairs):
        contents = Contents([shown], []) if isinstance(shown, Comparison) else Contents([], [shown])
    else:
        contents = contents_of(shown)
    return filled_template("notebook.html", sections=report_sections(contents), run=None, changes=changes)


def _about(run: Result) -> dict[str, object]:
    texts = [
        (f"Prompt {name}", run.start_program[name].instruction, x)
        for name, x in run.prompts.items()
        if run.start_program
    ]
    if run.prompt and run.start and run.prompt.instruction != run.start.instruction:
        texts.append(("Changes", run.start.instruction, run.prompt.instruction))
    if run.prompt and run.prompt.asks_model:
        texts.append(("Prompt", run.prompt_text, run.prompt_text))
    facts = [(name, x.plain if isinstance(x, Text) else x) for name, x in figures(run)]
    point = run.point if isinstance(run.point, dict) else {} if run.point is None else {"x": run.point}
    return {
        "title": title_of(run),
        "verdict": verdict(run),
        "facts": [*(front_lines(run) or [(f"Best {name}", str(x)) for name, x in point.items()]), *facts],
        "notes": [*filter(None, [about_copies(run), not_carried(run)]), *run.remarks],
        "texts": texts,
        "sheets": list(detail_sheets(run)) if run.test_predictions else [],
    }
