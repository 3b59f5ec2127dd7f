"""The commands. Each takes the arguments of the public function that it calls, and a few for display."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

from optikit.core.errors import InputError

TEXT_FORMATS = ("table", "json")
ALL_FORMATS = (*TEXT_FORMATS, "csv", "markdown", "latex", "html")
COMMANDS = {
    "optimize": ("Find a better prompt with one method.", ALL_FORMATS),
    "compare": ("Compare methods, or prompts and models.", ALL_FORMATS),
    "evaluate": ("Measure one prompt, or check a stored result.", ALL_FORMATS),
    "probe": ("See whether a search is worth it.", TEXT_FORMATS),
    "inspect": ("Show what is read from a task.", TEXT_FORMATS),
    "report": ("Print the tables of stored runs, with no model.", ALL_FORMATS),
    "predict": ("Answer new rows with a stored result.", ("csv", "json")),
    "export": ("Print a stored result's prompt.", ("text", "messages", "request")),
    "methods": ("List every method and its options.", TEXT_FORMATS),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parser(wanted: Collection[str] = COMMANDS) -> Parser:
    """Only the `wanted` commands get their flags, so that `optikit --help` need not import the options."""
    top = Parser(prog="optikit", description="Improve a prompt without gradients, under a hard budget.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, formats) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument(
            "--format", choices=formats, default=formats[0], help="How to print the results."
        )
        if name in wanted:
            _add_arguments(name, command)
    return top


def _add_arguments(name: str, command: Parser) -> None:
    from optikit.api import arguments
    from optikit.cli.flags import Once, add_flags
    from optikit.prompts.options import PromptOptions
    from optikit.results.options import TableOptions
    from optikit.study.options import FOR_EACH_MODEL

    add, of_tables = command.add_argument, {*TableOptions.model_fields, "smaller_budgets"}
    match name:
        case "optimize":
            add_flags(command, arguments.OptimizeSeedsArguments, of_tables - {"margin"}, method=Once)
        case "evaluate":
            add_flags(command, arguments.OptimizeSeedsArguments, [*of_tables, "method"])
            add_flags(command, arguments.CheckArguments)
        case "compare":
            add("--dry-run", action="store_true", help="List the runs and their cost, and stop.")
            add_flags(
                command, arguments.CompareArguments, **dict.fromkeys(["model", *FOR_EACH_MODEL], "append")
            )
        case "probe":
            add_flags(command, arguments.ProbeArguments, PromptOptions.model_fields)
        case "inspect":
            add_flags(command, arguments.InspectArguments)
        case "report":
            add("folders", nargs="+", metavar="DIR", help="The folders that the runs were saved in.")
            add_flags(command, TableOptions)
        case "predict":
            add_flags(command, arguments.PredictArguments)
        case "export":
            add("folder", metavar="DIR", help="The folder that optimize saved in, or one run's folder.")
        case "methods":
            add("names", nargs="*", metavar="NAME", help="List only these, or a file.py:Class.")
    if name in ("compare", "report"):
        add("--plots", type=Path, metavar="DIR", help="Write the plots to this folder.")
        add("--plot-format", choices=("png", "svg"), default="png", help="The default is png.")
