"""The verdict on a comparison: which method did best, and how much of that is established."""

from collections.abc import Iterator

from optikit.analysis.comparison import Comparison, Row
from optikit.analysis.lead import Lead
from optikit.analysis.statistics import LEVEL
from optikit.report.numbers import number


def comparison_verdict(table: Comparison) -> list[str]:
    """Return the verdict's sentences. There are none unless two methods have a mean or a rank."""
    return list(_sentences(table, table.lead)) if table.lead else []


def _sentences(table: Comparison, lead: Lead) -> Iterator[str]:
    best = next(row for row in table.rows if row.name == lead.best)
    if best.name == table.baseline:
        yield f"Verdict: no method did better than {best.name}, which has {_standing(table, best)}."
    else:
        yield f"Verdict: {best.name} did best, with {_standing(table, best)}."
        yield from _against_the_baseline(table, best)
    if lead.runner_up != table.baseline:
        yield _against_the_runner_up(table, lead, best)
    if left_out := [row.name for row in table.rows if not (row.mean or row.mean_rank)]:
        yield f"This leaves out {', '.join(left_out)}, for which some runs have no value."


def _standing(table: Comparison, row: Row) -> str:
    if not row.mean:
        return f"a mean rank of {row.mean_rank:.2f} over {len(row.values)} functions"
    mean = "mean " * (len(row.values) > 1 or len(table.seeds) > 1)
    what = "value" if table.numeric else f"test {table.metric_words}"
    return f"a {mean}{what} of {number(table, row.mean.value)}"


def _against_the_baseline(table: Comparison, row: Row) -> Iterator[str]:
    if row.gain:
        established = _is(row.gain.verdict == "better")
        yield f"Its gain of {number(table, row.gain.value)} over {table.baseline} {established}."
    elif row.sign_p_holm is not None:
        established = _is(row.sign_p_holm < LEVEL and (row.wins or 0) > (row.losses or 0))
        yield f"It beats {table.baseline} on {row.wins} of them, and that gain {established}."


def _against_the_runner_up(table: Comparison, lead: Lead, best: Row) -> str:
    if not lead.value:
        return f"It ties with {lead.runner_up}."
    size = number(table, lead.value) if best.mean else f"{lead.value:.2f} in rank"
    return f"Its lead of {size} over the next best, {lead.runner_up}, {_is(lead.established)}."


def _is(established: bool) -> str:
    return "is established" if established else "is not established, and may be chance"
