"""The commands and their flags. Nothing heavy is imported here, so `--help` is quick."""

import argparse
from pathlib import Path
from typing import NoReturn

from optikit.core.errors import InputError

TASK_HELP = "a .csv, .tsv, .jsonl or Natural-Instructions .json file, or a name such as task109"
SPEC_HELP = "a name from `optikit methods`, or file.py:Class; then :key=value,key=value"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class Once(argparse.Action):
    """argparse would silently keep the last."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, _: object = None
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"give {self.option_strings[0]} once here; `optikit compare` takes several methods")
        setattr(namespace, self.dest, values)


def parser() -> Parser:
    top = Parser(prog="optikit", description="Improve a prompt without gradients, under a hard budget.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, *flags: Parser) -> Parser:
        sub = commands.add_parser(name, help=summary, description=summary, parents=flags, allow_abbrev=False)
        sub.add_argument("--format", choices=("table", "json"), default="table", help="of the results")
        return sub

    task, model, runs = _task_flags(), _model_flags(), _run_flags()
    optimize = command("optimize", "find a better prompt with one method", task, model, runs)
    optimize.add_argument("--method", action=Once, metavar="SPEC", help=f"{SPEC_HELP} (default: grips)")
    compare = command("compare", "run methods on tasks, and print the table", task, model, runs)
    compare.add_argument("tasks", nargs="*", metavar="TASK", help=f"{TASK_HELP}, or a suite such as quick8")
    compare.add_argument(
        "--method",
        action="append",
        metavar="SPEC",
        help=f"{SPEC_HELP} (repeatable; default: no-search, grips)",
    )
    evaluate = command("evaluate", "measure one prompt, with no search", task, model, runs)
    probe = command("probe", "see whether a search is worth it", task, model)
    probe.add_argument("--budget", type=int, metavar="N", help="queries (default: 600)")
    probe.add_argument("--paraphraser", metavar="NAME", help="as the option of grips")
    inspect = command("inspect", "show what was read from a task", task)
    for sub in optimize, evaluate, probe, inspect:
        sub.add_argument(
            "task", nargs="?", metavar="TASK", help=f"{TASK_HELP} (default: the bundled example)"
        )
    methods = command("methods", "list every method and its options")
    methods.add_argument("names", nargs="*", metavar="NAME", help="only these; also file.py:Class")
    return top


def _task_flags() -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the task")
    instruction = group.add_mutually_exclusive_group()
    instruction.add_argument("--instruction", metavar="TEXT", help="overrides the task file's own")
    instruction.add_argument("--instruction-file", type=Path, metavar="FILE")
    group.add_argument("--input-column", action="append", default=[], metavar="NAME", help="repeatable")
    group.add_argument("--label-column", metavar="NAME")
    group.add_argument("--no-header", action="store_true", help="columns then count from 1")
    group.add_argument("--data-dir", metavar="DIR", help="where named tasks lie (default: download them)")
    group.add_argument("--score-size", type=int, metavar="N", help="examples to search on (default: 100)")
    group.add_argument("--test-size", type=int, metavar="N", help="examples to test on (default: 300)")
    group.add_argument(
        "--sampling", choices=("balanced", "paper"), help="of the two sets (default: balanced)"
    )
    return flags


def _model_flags() -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the model")
    group.add_argument("--model", metavar="NAME", help="a name or a folder (default: google/flan-t5-small)")
    group.add_argument("--device", help="cpu, cuda, cuda:1, mps (default: a GPU if there is one)")
    group.add_argument(
        "--dtype", help="float32, bfloat16, float16 (default: float32 on a CPU, else as stored)"
    )
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the shared cache")
    return flags


def _run_flags() -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the runs")
    group.add_argument("--budget", type=int, metavar="N", help="queries for each run (default: 5100)")
    group.add_argument("--max-tokens", type=int, metavar="N", help="for each run")
    group.add_argument(
        "--max-seconds", type=float, metavar="S", help="for each run, checked between requests"
    )
    group.add_argument("--max-helper-calls", type=int, metavar="N", help="paraphraser calls for each run")
    group.add_argument("--seeds", type=int, default=1, metavar="N", help="run seeds 0 to N-1 (default: 1)")
    group.add_argument(
        "--out", type=Path, metavar="DIR", help="the same command resumes from it (default: in optikit-runs/)"
    )
    return flags
