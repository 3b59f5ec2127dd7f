"""What was read from a task, with no model."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table

from optikit.core.storage import Json
from optikit.prompts.phrases import load_splitter
from optikit.prompts.prompt import Prompt
from optikit.report.text import Trimmed, facts, heading, plain
from optikit.tasks.split import Split
from optikit.tasks.task import Task


def inspection(task: Task, split: Split) -> dict[str, Json]:
    score_set, instruction = split.score_set(0), task.instruction or ""
    spans = load_splitter()(instruction) if instruction else []
    return {
        "task": task.name,
        "rows": task.rows,
        "distinct_rows": len(task.examples),
        "labels": task.label_counts,
        "score_set": Counter(example.label for example in score_set),
        "test_set": Counter(example.label for example in split.test),
        "instruction": task.instruction,
        "phrases": [instruction[start:end] for start, end in spans],
        "prompt": Prompt(instruction, task.labels).render(score_set[0].input),
        "warnings": task.warnings + split.warnings,
    }


def show_inspection(console: Console, found: dict[str, Json]) -> None:
    console.print(
        plain(f"{found['task']}: {found['rows']:,} rows, {found['distinct_rows']:,} distinct", "bold")
    )
    table = Table(box=box.SIMPLE, pad_edge=False, show_footer=True)
    table.add_column("Label", "All", overflow="fold")
    columns = {
        "Rows": found["labels"],
        "Score set (seed 0)": found["score_set"],
        "Test set": found["test_set"],
    }
    for name, counts in columns.items():
        table.add_column(name, f"{sum(counts.values()):,}", justify="right")
    for label in found["labels"]:
        table.add_row(plain(label), *(f"{counts[label]:,}" for counts in columns.values()))
    console.print(Trimmed(table))
    for warning in found["warnings"]:
        console.print(plain(warning, "yellow"))
    if found["instruction"]:
        console.print(heading("Phrases"))
        console.print(facts((str(n), phrase) for n, phrase in enumerate(found["phrases"], 1)))
    else:
        console.print("It has no instruction. A search needs --instruction or --instruction-file.")
    console.print(heading("One full prompt"), plain(found["prompt"]), sep="\n", soft_wrap=True)
