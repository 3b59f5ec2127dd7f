"""What a probe found, and what to do next."""

from rich.console import Console

from optikit.report.numbers import duration
from optikit.report.text import facts, heading, plain
from optikit.results.probe import Probe

# Rules of thumb, in points. A bias under this is about what chance gives on 100 examples.
BIASED = 10
NEAR_PERFECT = 95


def advice(found: Probe) -> str:
    if found.score >= NEAR_PERFECT:
        return "The prompt is nearly always right. A search has little to gain."
    if found.embedding_score is not None and found.embedding_score > found.score + found.noise:
        return f"Try --method embedding: it beats this prompt with no language model. {_on_searching(found)}"
    return _on_searching(found)


def _on_searching(found: Probe) -> str:
    if found.sensitivity is None:
        edits = "The instruction allows too few edits for a search. Write a longer one."
    elif found.sensitivity >= found.noise / 2:
        edits = "Edits move the score by at least half of its noise, so a search is worth a try."
    else:
        edits = "Edits move the score by under half of its noise, so expect little from a search."
    if found.label_bias < BIASED:
        return edits
    return f"--method calibrate corrects the label bias, at a cost of {found.score_size} queries. {edits}"


def show_probe(console: Console, found: Probe) -> None:
    console.print(plain(f"Probe of {found.task} ({found.model}, {found.queries} queries)\n", "bold"))
    shares, gold = found.predicted_shares, found.gold_shares
    favourite = max(shares, key=lambda label: shares[label] - gold[label])
    scores = ", ".join(f"{score:.1f}" for score in found.candidate_scores)
    rows = {
        "Start": f"{found.score:.1f} balanced accuracy on {found.examples} examples",
        "Sensitivity": "none: the instruction allows too few edits"
        if found.sensitivity is None
        else f"{found.sensitivity:.1f} points, the standard deviation of the edits' scores ({scores})",
        "Label bias": f"{found.label_bias:.0f} points: {favourite!r} is {shares[favourite]:.0f}% of the "
        f"predictions and {gold[favourite]:.0f}% of the examples",
        "Noise": f"{found.noise:.1f} points, the standard error of a score on {found.score_size} examples",
        "Full search": f"up to {found.search_queries:,} queries, {found.search_tokens:,} tokens and about "
        f"{duration(60 * found.search_minutes)}",
    }
    if found.embedding_score is not None:
        rows["Embedding"] = (
            f"{found.embedding_score:.1f} by a sentence encoder alone, cross-validated on {found.score_size} "
            "examples"
        )
    console.print(facts(rows.items()))
    console.print(heading("As a rule of thumb"), plain(advice(found)), sep="\n")
