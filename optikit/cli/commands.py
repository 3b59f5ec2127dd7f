"""Each command turns its flags into one call of the library, and shows what comes back."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from optikit.cli.live import LiveLine
from optikit.core.budget import Budget, StopReason
from optikit.core.storage import Json
from optikit.harness.calls import TaskSource, plan
from optikit.harness.probe import probe
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.report.comparison import show_comparison
from optikit.report.inspection import inspection, show_inspection
from optikit.report.methods import describe_methods, show_methods
from optikit.report.probe import advice, show_probe
from optikit.report.single import show_candidate, show_run
from optikit.report.text import console, plain
from optikit.tasks.files import read_text
from optikit.tasks.load import load_task
from optikit.tasks.task import Task

RUNS = Path("optikit-runs")
SETTINGS = ("model", "device", "dtype", "score_size", "test_size", "sampling")


def run(arguments: Namespace) -> int:
    match arguments.command:
        case "optimize" | "evaluate":
            return _optimize(arguments)
        case "compare":
            return _compare(arguments)
        case "probe":
            _probe(arguments)
        case "inspect":
            _inspect(arguments)
        case "methods":
            _methods(arguments)
    return 0


def _optimize(arguments: Namespace) -> int:
    method = "no-search" if arguments.command == "evaluate" else arguments.method
    results = _run_study(arguments, [arguments.task], method)
    if arguments.format == "table":
        for number, result in enumerate(results):
            if number:
                console().line(2)
            show_run(console(), result)
    return _finish(arguments, results)


def _compare(arguments: Namespace) -> int:
    results = _run_study(arguments, arguments.tasks or [None], arguments.method)
    if arguments.format == "table":
        show_comparison(console(), results)
    return _finish(arguments, results)


def _probe(arguments: Namespace) -> None:
    options = _given(arguments, *SETTINGS, "budget", "paraphraser")
    with LiveLine().shown() as line:
        found = probe(_task(arguments, arguments.task), monitor=line, **options)
    if arguments.format == "json":
        _print_json({**asdict(found), "advice": advice(found)})
    else:
        show_probe(console(), found)


def _inspect(arguments: Namespace) -> None:
    task = _task(arguments, arguments.task)
    found = inspection(task, Settings(**_given(arguments, *SETTINGS)).split(task))
    if arguments.format == "json":
        _print_json(found)
    else:
        show_inspection(console(), found)


def _methods(arguments: Namespace) -> None:
    methods = describe_methods(arguments.names)
    if arguments.format == "json":
        _print_json({"methods": methods})
    else:
        show_methods(console(), methods)


def _run_study(
    arguments: Namespace, tasks: Sequence[TaskSource], methods: str | list[str] | None
) -> list[Result]:
    budget = Budget(
        queries=Budget.queries if arguments.budget is None else arguments.budget,
        tokens=arguments.max_tokens,
        seconds=arguments.max_seconds,
        helper_calls=arguments.max_helper_calls,
    )
    settings = {"budget": budget, "cache": not arguments.no_cache, **_given(arguments, *SETTINGS)}
    with LiveLine().shown() as line:
        alone = arguments.command != "compare"
        study = plan(tasks, methods, arguments.seeds, partial(_task, arguments), alone, **settings)
        out = arguments.out or RUNS / study.name
        try:
            results = study.run(out, line)
        except KeyboardInterrupt:
            _show_interruption(line, out)
            raise
    if arguments.command == "compare":
        line.console.print(plain(f"The runs are in {out}"), soft_wrap=True)
    return results


def _show_interruption(line: LiveLine, out: Path) -> None:
    if line.latest:
        title, progress = line.latest
        best = progress.incumbent
        score = "" if progress.score is None else f", with a score of {progress.score:.4g}"
        summary = f"\nInterrupted {title} after {progress.spent.queries:,} queries. The best so far{score}:"
        line.console.print(plain(summary, "bold"))
        show_candidate(line.console, best.candidate, best.steps)
    line.console.print(plain(f"\nTo resume from {out}, run the same command again."), soft_wrap=True)


def _finish(arguments: Namespace, results: list[Result]) -> int:
    if arguments.format == "json":
        _print_json({"runs": [result.to_json() for result in results]})
    return int(any(result.stop_reason == StopReason.FAILED for result in results))


def _task(arguments: Namespace, source: str | None) -> Task:
    file = arguments.instruction_file
    return load_task(
        source,
        instruction=read_text(file) if file else arguments.instruction,
        input_column=arguments.input_column,
        label_column=arguments.label_column,
        header=not arguments.no_header,
        data_dir=arguments.data_dir,
    )


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Flags that were left out keep the library's defaults."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _print_json(content: Json) -> None:
    print(json.dumps(content, indent=2, default=str))
