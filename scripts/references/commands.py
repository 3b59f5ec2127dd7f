"""The reference of the commands, from the parser that prints `--help`."""

import argparse
from collections.abc import Iterator
from functools import cache

from optikit.cli.parser import parser

from .docstrings import Docstring
from .groups import Groups, Option
from .markdown import code, fenced, link, prose, series, table

HEADER = ["Flag", "Meaning"]
OPENING = """\
# Command reference

This page lists every command and flag, in the words of `optikit COMMAND --help-all`.
[Commands and Python](../commands.md) explains their output and exit statuses, and [Concepts](../concepts.md)
defines the terms."""
SHARED = """\
## Shared flags

Several commands take these flags. Each command's section says which of them it takes."""


def blocks() -> Iterator[str]:
    listing = commands()
    summaries = {action.dest: prose(action.help) for action in listing._get_subactions()}
    flags = {name: list(flags_of(command)) for name, command in listing.choices.items()}
    groups = Groups(list(flags.values()))
    yield OPENING
    yield table(["Command", "What it does"], [(link(x, code(x)), about) for x, about in summaries.items()])
    for name, command in listing.choices.items():
        yield f"## {name}"
        yield fenced("text", command.usage)
        yield from Docstring(command.description).introduction("sh")
        yield table(["Argument", "Meaning"], groups.own(flags[name]))
        if links := groups.links(flags[name]):
            yield f"It also takes these shared flags:\n\n{links}"
    yield SHARED
    yield from groups.sections(HEADER)


@cache
def commands() -> argparse._SubParsersAction:
    return next(action for action in parser()._actions if action.dest == "command")


def headings() -> list[str]:
    """Return the groups of options in the order of `--help`, which puts the most needed first."""
    return [group.title for group in commands().choices["compare"]._action_groups]


def flags_of(command: argparse.ArgumentParser) -> Iterator[Option]:
    for group in command._action_groups:
        for action in group._group_actions:
            if action.dest in ("help", "help_all"):
                continue
            about = prose(action.help.replace("%%", "%"))
            if action.choices:
                about += f" The choices are {series(map(code, action.choices))}."
            if flags := action.option_strings:
                value = action.metavar or ("CHOICE" if action.choices else "")
                written = ", ".join(code(f"{flag} {value}".strip()) for flag in flags)
                yield Option(code(flags[0]), group.title, (written, about))
            else:
                yield Option(action.dest, None, (code(action.metavar), about))
