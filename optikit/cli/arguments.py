"""The commands and their flags. Nothing heavy is imported here, so `--help` is quick."""

import argparse
from pathlib import Path
from typing import NoReturn

from optikit.core.errors import InputError

TASK_HELP = "a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file, or a name such as task109"
SPEC_HELP = "a name from `optikit methods`, or file.py:Class; then :key=value,key=value"
TEXT_FORMATS = ("table", "json")
ALL_FORMATS = (*TEXT_FORMATS, "csv", "markdown", "latex", "html")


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

    def command(name: str, summary: str, *flags: Parser, formats: tuple[str, ...] = TEXT_FORMATS) -> Parser:
        sub = commands.add_parser(name, help=summary, description=summary, parents=flags, allow_abbrev=False)
        sub.add_argument("--format", choices=formats, default=formats[0], help="of the results")
        return sub

    task, model, runs, tables = _task_flags(), _model_flags(), _run_flags(), _table_flags()
    optimize = command(
        "optimize", "find a better prompt with one method", task, model, runs, formats=ALL_FORMATS
    )
    optimize.add_argument("--method", action=Once, metavar="SPEC", help=f"{SPEC_HELP} (default: race)")
    flags = task, _model_flags(several=True), runs, tables
    compare = command("compare", "run methods on tasks, and print the tables", *flags, formats=ALL_FORMATS)
    compare.add_argument(
        "tasks", nargs="*", metavar="TASK", help=f"{TASK_HELP}; or a study.toml, or a suite such as quick8"
    )
    compare.add_argument("--task", action="append", help="in place of a study's own tasks (repeatable)")
    compare.add_argument("--dry-run", action="store_true", help="list the runs and their cost, and stop")
    compare.add_argument(
        "--smaller-budget",
        dest="smaller_budgets",
        action="append",
        type=int,
        metavar="N",
        help="also test what each run had found by N queries (repeatable)",
    )
    compare.add_argument(
        "--method",
        action="append",
        metavar="SPEC",
        help=f"{SPEC_HELP} (repeatable; default: no-search, grips)",
    )
    evaluate = command(
        "evaluate", "measure one prompt, with no search", task, model, runs, formats=ALL_FORMATS
    )
    probe = command("probe", "see whether a search is worth it", task, model)
    probe.add_argument("--budget", type=int, metavar="N", help="queries (default: 600)")
    probe.add_argument("--paraphraser", metavar="NAME", help="as the option of grips")
    inspect = command("inspect", "show what was read from a task", task)
    for sub in optimize, evaluate, probe, inspect:
        sub.add_argument(
            "task", nargs="?", metavar="TASK", help=f"{TASK_HELP} (default: the bundled example)"
        )
    report = command("report", "print the tables of stored runs, with no model", tables, formats=ALL_FORMATS)
    report.add_argument("folders", nargs="+", metavar="DIR", help="the --out of earlier commands")
    predict = command(
        "predict", "label new rows with a stored result", _file_flags(), model, formats=("csv", "json")
    )
    export = command("export", "print a stored result's prompt", formats=("text", "messages"))
    for sub in predict, export:
        sub.add_argument("folder", metavar="DIR", help="the --out of optimize, or one run's folder")
    predict.add_argument("file", type=Path, metavar="FILE", help="the new rows")
    predict.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".csv, .tsv, .xlsx, .json, .jsonl or .parquet (default: print)",
    )
    predict.add_argument("--max-money", type=float, metavar="SUM")
    methods = command("methods", "list every method and its options")
    methods.add_argument("names", nargs="*", metavar="NAME", help="only these; also file.py:Class")
    return top


def _text_or_file(group: argparse._ArgumentGroup, name: str, about: str) -> None:
    either = group.add_mutually_exclusive_group()
    either.add_argument(f"--{name}", metavar="TEXT", help=about)
    either.add_argument(f"--{name}-file", type=Path, metavar="FILE")


def _file_flags() -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the file")
    group.add_argument("--input-column", action="append", metavar="NAME", help="repeatable")
    group.add_argument(
        "--no-header", dest="header", action="store_false", default=None, help="columns then count from 1"
    )
    group.add_argument("--header", action="store_true", default=None, help="the first row names the columns")
    group.add_argument("--skip-rows", type=int, metavar="N", help="of a title above the header")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    group.add_argument("--delimiter", metavar="CHAR", help="or the word tab (default: found from the file)")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook with several")
    group.add_argument("--records-key", metavar="KEY", help="of a JSON file with several lists")
    return flags


def _task_flags() -> Parser:
    flags = Parser(add_help=False, parents=[_file_flags()])
    group = flags.add_argument_group("the task")
    _text_or_file(group, "instruction", "overrides the task file's own")
    _text_or_file(group, "template", "your whole prompt, with {instruction} and {input} or {column} fields")
    group.add_argument(
        "--lock", action="append", metavar="TEXT", help="a part of the instruction to keep (repeatable)"
    )
    group.add_argument("--label-column", metavar="NAME")
    group.add_argument(
        "--label-map", action="append", metavar="MAP", help="the labels' words: 0=negative,1=positive"
    )
    group.add_argument(
        "--free-text", action="store_true", default=None, help="the label column holds replies"
    )
    group.add_argument(
        "--metric",
        metavar="NAME",
        help="balanced_accuracy (default), accuracy, macro_f1; for free text chrf (default), bleu, rouge_l, "
        "token_f1, exact_match; or file.py:function",
    )
    group.add_argument(
        "--test-file", type=Path, metavar="FILE", help="your own test set, with the same columns"
    )
    group.add_argument("--data-dir", metavar="DIR", help="where named tasks lie (default: download them)")
    group.add_argument("--score-size", type=int, metavar="N", help="examples to search on (default: 100)")
    group.add_argument("--test-size", type=int, metavar="N", help="examples to test on (default: 300)")
    group.add_argument(
        "--sampling", choices=("balanced", "paper"), help="of the two sets (default: balanced)"
    )
    return flags


def _model_flags(several: bool = False) -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the model")
    group.add_argument(
        "--model",
        action="append" if several else "store",
        metavar="NAME",
        help="a name, a folder or file.py:function (default: google/flan-t5-small)"
        + "; repeatable" * several,
    )
    group.add_argument("--device", help="cpu, cuda, cuda:1, mps (default: a GPU if there is one)")
    group.add_argument(
        "--dtype", help="float32, bfloat16, float16 (default: float32 on a CPU, else as stored)"
    )
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the shared cache")
    _text_or_file(group, "system", "a system message")
    group.add_argument(
        "--chat",
        action=argparse.BooleanOptionalAction,
        help="use its chat template (default: if served, or with --system)",
    )
    group.add_argument("--reply-tokens", type=int, metavar="N", help="the most that it may write")
    group = flags.add_argument_group("a served model (for OpenAI's own, write --model openai:NAME)")
    group.add_argument("--base-url", metavar="URL", help="of an OpenAI-compatible server")
    group.add_argument(
        "--api-key-env", metavar="NAME", help="the variable with the key (default: OPENAI_API_KEY)"
    )
    group.add_argument(
        "--scoring", choices=("auto", "exact", "top-k", "reply"), help="(default: the best that works)"
    )
    group.add_argument("--concurrency", type=int, metavar="N", help="requests at once (default: 8)")
    group.add_argument("--timeout", type=float, metavar="S", help="for one request (default: 120)")
    group.add_argument("--context", type=int, metavar="N", help="its tokens, so that long inputs are cut")
    group.add_argument("--input-price", type=float, metavar="SUM", help="of a million tokens")
    group.add_argument("--output-price", type=float, metavar="SUM", help="of a million tokens")
    return flags


def _run_flags() -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the runs")
    group.add_argument("--budget", type=int, metavar="N", help="queries for each run (default: 5100)")
    group.add_argument("--max-tokens", type=int, metavar="N", help="for each run")
    group.add_argument(
        "--max-seconds", type=float, metavar="S", help="for each run, checked between requests"
    )
    group.add_argument(
        "--max-helper-calls", type=int, metavar="N", help="calls of a paraphraser or a proposer, for each run"
    )
    group.add_argument(
        "--max-money", type=float, metavar="SUM", help="for each run and its test, at your prices"
    )
    group.add_argument("--seeds", type=int, metavar="N", help="run seeds 0 to N-1 (default: 1)")
    group.add_argument(
        "--out", type=Path, metavar="DIR", help="the same command resumes from it (default: in optikit-runs/)"
    )
    group.add_argument("--workers", type=int, default=1, metavar="N", help="local processes (default: 1)")
    group.add_argument(
        "--cluster", metavar="ADDRESS", help="of a Dask scheduler, on a network that you trust"
    )
    group = flags.add_argument_group("the prompt, for each method that does not set its own")
    group.add_argument("--mode", choices=("instruction", "instruction+examples", "examples"))
    group.add_argument("--shots", type=int, metavar="N", help="examples that the prompt shows")
    group.add_argument("--start", choices=("task", "agnostic"), help="the instruction to begin from")
    return flags


def _table_flags() -> Parser:
    flags = Parser(add_help=False)
    group = flags.add_argument_group("the tables")
    group.add_argument(
        "--baseline", metavar="NAME", help="what gains are over (default: no-search, or the first)"
    )
    group.add_argument(
        "--significance-test", choices=("t", "bootstrap"), help="bootstrap is the GrIPS paper's (default: t)"
    )
    group.add_argument("--plots", type=Path, metavar="DIR", help="write the plots there")
    group.add_argument("--plot-format", choices=("png", "svg"), default="png", help="(default: png)")
    return flags
