"""The commands. Each takes the arguments of the public function that it calls, and a few for display."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

from optikit.cli.help import ABOUT_FILTERS, FOR_MORE, HELP, WHERE_TO_START, Formatter
from optikit.core.errors import InputError

TEXT_FORMATS = ("table", "json")
ALL_FORMATS = (*TEXT_FORMATS, "csv", "markdown", "latex", "html")
FILTERS = ("mended", "broken", "wrong", "mislabelled")
COMMANDS = {
    "optimize": ("Find a better prompt with one method.", ALL_FORMATS),
    "compare": ("Compare methods, or compare prompts and models.", ALL_FORMATS),
    "evaluate": ("Measure one prompt, or check a stored result.", ALL_FORMATS),
    "probe": ("Measure a prompt and its cost before a search.", TEXT_FORMATS),
    "inspect": ("Show what is read from a task.", TEXT_FORMATS),
    "report": ("Print the tables of stored runs.", ALL_FORMATS),
    "rows": ("List a stored result's test rows.", ("csv", "json", "html")),
    "predict": ("Answer new rows with a stored result.", ("csv", "json")),
    "export": ("Print a stored result's prompt.", ("text", "messages", "request", "tools")),
    "methods": ("List every method and its options.", TEXT_FORMATS),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class ShowVersion(argparse.Action):
    """Looks the version up only when it is asked for, since that would slow every command's start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"optikit {version('optikit')}")
        parser.exit()


class ShowCommonHelp(argparse.Action):
    """Leaves out the groups of flags that few users need, and names them."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from optikit.cli.flags import ARGUMENTS, COMMON

        groups = [group for group in parser._action_groups if group._group_actions]
        parser._action_groups = [group for group in groups if group.title in (ARGUMENTS, COMMON)]
        if others := [str(group.title).lower() for group in groups if group not in parser._action_groups]:
            parser.epilog = f"`{parser.prog} --help-all` also lists the flags for: {'; '.join(others)}."
        parser.print_help()
        parser.exit()


def parser(wanted: Collection[str] = COMMANDS) -> Parser:
    """Only the `wanted` commands get their flags, so that `optikit --help` need not import the options."""
    top = Parser(
        prog="optikit",
        usage="optikit COMMAND [flags]",
        description=WHERE_TO_START,
        epilog=FOR_MORE,
        formatter_class=Formatter,
        add_help=False,
    )
    commands = top.add_subparsers(title="Commands", prog="optikit", dest="command", metavar="COMMAND")
    flags = top.add_argument_group("Flags")
    flags.add_argument("-h", "--help", action="help", help="Show this help.")
    flags.add_argument("--version", action=ShowVersion, nargs=0, help="Show the version of optikit.")
    for name, (summary, _) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            usage=f"optikit {name} {HELP[name].arguments} [flags]",
            description=HELP[name].description(name),
            formatter_class=Formatter,
            allow_abbrev=False,
            add_help=False,
        )
        if name in wanted:
            _add_arguments(name, command)
    return top


def _add_arguments(name: str, command: Parser) -> None:
    from optikit.api import arguments
    from optikit.cli.flags import ARGUMENTS, Groups, Once, add_flags
    from optikit.prompts.options import PromptOptions
    from optikit.results.options import TableOptions
    from optikit.study.options import FOR_EACH_MODEL

    groups = Groups(command, HELP[name].common.split(), _headings())
    add, add_positional = groups.of(name).add_argument, groups.of(name, ARGUMENTS).add_argument
    formats, of_tables = COMMANDS[name][1], {*TableOptions.model_fields, "smaller_budgets", "caption"}
    add("--format", choices=formats, default=formats[0], help=f"What to print. The default is {formats[0]}.")
    add("-h", "--help", action=ShowCommonHelp, nargs=0, help="Show the common flags.")
    add("--help-all", action="help", help="Show every flag.")
    match name:
        case "optimize":
            add_flags(groups, arguments.OptimizeSeedsArguments, of_tables - {"margin"}, method=Once)
        case "evaluate":
            add_flags(groups, arguments.OptimizeSeedsArguments, [*of_tables, "method"])
            add_flags(groups, arguments.CheckArguments)
        case "compare":
            repeated = dict.fromkeys(["model", *FOR_EACH_MODEL], "append")
            add_flags(groups, arguments.CompareArguments, **repeated)
        case "probe":
            add_flags(groups, arguments.ProbeArguments, PromptOptions.model_fields)
        case "inspect":
            add_flags(groups, arguments.InspectArguments)
        case "report":
            add_positional("folders", nargs="+", metavar="DIR", help="The folders that the runs are in.")
            add_flags(groups, TableOptions)
        case "rows":
            add_positional("folder", metavar="DIR", help="The --out of optimize, or one run's folder.")
            add("--only", choices=FILTERS, action="append", help=ABOUT_FILTERS)
            kinds = "An .html, .csv, .tsv, .xlsx, .json, .jsonl or .parquet file"
            add(
                "--out", type=Path, metavar="FILE", help=f"{kinds} to write. By default the rows are printed."
            )
        case "predict":
            add_flags(groups, arguments.PredictArguments)
        case "export":
            add_positional("folder", metavar="DIR", help="The --out of optimize, or one run's folder.")
        case "methods":
            add_positional("names", nargs="*", metavar="NAME", help="A method's name, or file.py:Class.")
    if name in ("optimize", "compare"):
        add(
            "--dry-run",
            action="store_true",
            help="List the runs and the most that they can cost, and run nothing.",
        )
    if name in ("compare", "report"):
        more = "Show the other tables and all the notes, and in compare each new best as it is found."
        groups.of("details", TableOptions.heading).add_argument("--details", action="store_true", help=more)
        groups.of("plots", TableOptions.heading).add_argument(
            "--plots", type=Path, metavar="DIR", help="Write plots of the results to this folder."
        )
        groups.of("plot_format", TableOptions.heading).add_argument(
            "--plot-format",
            choices=("png", "svg"),
            default="png",
            help="The plots' format. The default is png.",
        )
    groups.sort_common()


def _headings() -> list[str]:
    """Return the headings of the groups of flags, with those that are needed most often first."""
    from optikit.api.arguments import CheckArguments, PredictArguments, ProbeArguments, RunArguments
    from optikit.data.options import ChatOptions, DataOptions, FileOptions, SamplingOptions
    from optikit.metrics.options import JudgeOptions
    from optikit.models.options import ServerOptions, SourceOptions
    from optikit.prompts.options import PromptOptions
    from optikit.results.options import TableOptions
    from optikit.study.options import BudgetOptions

    of_one_command = CheckArguments, PredictArguments, ProbeArguments
    usual = RunArguments, DataOptions, SourceOptions, ServerOptions, SamplingOptions, BudgetOptions
    rare = ChatOptions, FileOptions, TableOptions, PromptOptions, JudgeOptions
    return [group.heading for group in (*of_one_command, *usual, *rare)]
