"""Prints users' text safely, so that it is never run as markup, an escape sequence or a formula."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

# Control characters, and those that reverse the direction of what follows.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 100_000


def console(stderr: bool = False, file: IO[str] | None = None) -> Console:
    """Return a console that does not wrap when piped, so that its output can be searched."""
    made = Console(stderr=stderr, file=file, markup=False, emoji=False, highlight=False)
    if not (made.is_terminal or "COLUMNS" in os.environ):
        made.width = _UNWRAPPED
    return made


@dataclass(frozen=True)
class Trimmed:
    """A table without the spaces that rich pads its lines with."""

    table: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segments in console.render_lines(self.table, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            yield line


def safe(text: object) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: str) -> str:
    return re.sub(r"[\n\t\u2028\u2029]", " ", safe(text))


def as_inert(cell: str) -> str:
    """Escape a cell that a spreadsheet would run as a formula. A signed number is left alone."""
    return f"'{cell}" if re.match(r"\s*(?![-+]?[\d.,]*\d([eE][-+]?\d+)?$)[=+@-]", cell) else cell


def plain(text: object, style: str = "") -> Text:
    """Return text that is shown literally, never as markup or as an escape sequence."""
    return Text(safe(text), style)


def heading(text: str) -> Text:
    return plain(f"\n{text}", "bold")


def facts(rows: Iterable[tuple[str, RenderableType]]) -> Trimmed:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", overflow="fold")
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(plain(name), plain(value) if isinstance(value, str) else value)
    return Trimmed(table)
