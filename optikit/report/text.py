"""Prints users' text safely, so that it is never run as markup, an escape sequence or a formula."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, islice, takewhile
from typing import IO, Literal

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

# Control characters, and those that reverse the direction of what follows.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 100_000
_WORD = re.compile(r"\w+(?:['’-]\w+)*|\S")

Change = Literal["kept", "deleted", "added"]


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


def changes(before: str, after: str) -> list[tuple[Change, str]]:
    """Return a word-by-word diff, as pieces that were kept, deleted or added."""
    old, new = (list(_WORD.finditer(text)) for text in (before, after))
    pieces: list[tuple[Change, str]] = []
    i = k = 0
    for n, m in _shared([x[0] for x in old], [x[0] for x in new]):
        pieces += [*_replaced(before[i : old[n].start()], after[k : new[m].start()]), ("kept", old[n][0])]
        i, k = old[n].end(), new[m].end()
    pieces += _replaced(before[i:], after[k:])
    runs = groupby((x for x in pieces if x[1]), key=lambda x: x[0])
    return [(kind, "".join(text for _, text in run)) for kind, run in runs]


def _shared(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the positions of each word that stays."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    found = [(i + n, k + n) for i, k, size in blocks for n in range(size)]
    # The longest run of words can be in the wrong place, and a deletion would then seem to add some.
    rest = enumerate(old)
    in_turn = [(n, m) for m, word in enumerate(new) for n in islice((n for n, x in rest if x == word), 1)]
    if len(found) < len(in_turn) == len(new):
        return in_turn
    for at in range(1, len(found)):  # Of two equal marks, the one that ends the kept words stays.
        (i, k), (n, _) = found[at - 1 : at + 1]
        if old[n] in ".!?,;:" and old[n] == old[i + 1] == new[k + 1]:
            found[at] = i + 1, k + 1
    return found


def _replaced(old: str, new: str) -> list[tuple[Change, str]]:
    """The white space that both have at either end is kept."""
    head = _shared_space(old, new)
    old, new = old.removeprefix(head), new.removeprefix(head)
    tail = _shared_space(old[::-1], new[::-1])[::-1]
    old, new = old.removesuffix(tail), new.removesuffix(tail)
    return [("kept", head), ("deleted", old), ("added", new), ("kept", tail)]


def _shared_space(old: str, new: str) -> str:
    pairs = takewhile(lambda x: x[0] == x[1] and x[0].isspace(), zip(old, new, strict=False))
    return "".join(space for space, _ in pairs)


def word_diff(before: str, after: str) -> Text:
    """Return a word diff with git's markers, so that it can be read without colour."""
    marks = {"kept": ("", "", ""), "deleted": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}
    parts = ((words, *marks[kind]) for kind, words in changes(before, after))
    return Text.assemble(*(plain(left + words + right, style) for words, left, right, style in parts))
