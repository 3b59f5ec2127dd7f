"""The notes under a table that say what was unusual in its runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

from optikit.analysis.comparison import Comparison
from optikit.core.budget import StopReason
from optikit.report.tables.names import short_names
from optikit.results.result import Result

# With this share of the test rows unanswered, a figure says more of the replies' form than of the method.
MANY_UNANSWERED = 0.2


def table_remarks(table: Comparison, remarks_on: Callable[[Result | None], Iterator[str]]) -> list[str]:
    """Return the notes on each method. A note that applies to several runs appears once."""
    places: defaultdict[tuple[str, str], defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in table.rows:
        made = {(run.task, run.seed): run for run in row.runs}
        for task, seed in product(table.tasks, table.seeds):
            for remark in remarks_on(made.get((task, seed))):
                places[row.name, remark][task].append(seed)
    short = short_names(table.tasks)

    def where(seeds: dict[str, list[int]]) -> str:
        if all(seeds.get(task) == table.seeds for task in table.tasks):
            return ""
        return " on " + ", ".join(
            short[task] + ("" if some == table.seeds else f" (seed {', '.join(map(str, some))})")
            for task, some in seeds.items()
        )

    return [f"{name}{where(seeds)}: {remark}" for (name, remark), seeds in places.items()]


def run_warnings(run: Result | None) -> Iterator[str]:
    """Yield what changes the meaning of a run's figure, or says why it has none."""
    if run is None:
        yield "missing. It has not finished."
        return
    if run.finished and run.feasible is False:
        yield "no point met the constraints."
    elif run.test_value is None or run.stop_reason == StopReason.DIVERGED:
        # Without the task's name, so that one remark can stand for many tasks.
        message = re.sub(rf"(?<=for ){re.escape(run.task)}(?=\.)", "the task", str(run.message))
        yield f"{run.stop_reason}. {message}"
    if run.in_place_of:
        yield f"uses another model, {run.model}."
    if found := run.shortening:
        shown = "is" if found.non_inferior else "is not"
        yield f"has {found.tokens:,} of {found.start_tokens:,} tokens, and {shown} established as no worse."
    if run.objection == "form lost":
        yield "its replies are no longer JSON with the keys that they had. Keep the original."
    if run.objection == "macro-F1 lost" and run.metric != "macro_f1":  # Otherwise the figure shows the loss.
        yield "it lowers macro-F1 at the file's own mix of labels. Keep the original."
    if run.unparsed + run.truncated + run.refused_rows > MANY_UNANSWERED * len(run.test_labels) > 0:
        yield f"over {MANY_UNANSWERED:.0%} of the test rows got no answer that could be read."
    if run.copied:
        yield "its instruction copies text from the examples. Read it before you share it."
    if not run.tokens_seen:
        yield "the program calls the model through its own client, so those tokens are not counted."


def run_remarks(run: Result | None) -> Iterator[str]:
    if run is None:
        return
    if run.adaptation:
        yield run.adaptation
    if run.figures.get("unusable_replies"):
        yield "some of its helper's replies were unusable."
    if run.unparsed:
        yield "some test replies named no label, and count as wrong."
    if run.failed_rows:
        yield "the program raised an exception on some test rows, which get the lowest score."
    if run.cut_inputs:
        yield "some inputs were cut to fit the model's context."
    yield from run.remarks
