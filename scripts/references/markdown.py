"""Pieces of Markdown that read the same on GitHub and on the site."""

import re
from collections.abc import Iterable, Sequence

# Docstrings mark code with backticks. Outside code, and inside a word for `_`, nothing is markup.
CODE_OR_MARKUP = re.compile(r"(`[^`]+`)|([\\*\[\]]|(?<!\w)_|_(?!\w))|(<)|(?<![\w-])(--[a-z][a-z-]*[a-z])")


def prose(text: str) -> str:
    """Return a docstring's words on one line, with flags as code and anything like markup escaped."""

    def kept(match: re.Match[str]) -> str:
        span, markup, angle, flag = match.groups()
        return span or (f"\\{markup}" if markup else "&lt;" if angle else code(flag))

    return CODE_OR_MARKUP.sub(kept, " ".join(text.split()))


def code(text: object) -> str:
    return f"`{text}`"


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def link(heading: str, text: str | None = None) -> str:
    """Return a link to a heading of the same page."""
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{text or heading}](#{anchor})"


def series(items: Iterable[str], last: str = "and") -> str:
    *others, final = items
    return f"{', '.join(others)} {last} {final}" if others else final


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table without its empty columns, or nothing if it has no rows."""
    columns = [(title, "---", *cells) for title, *cells in zip(header, *rows, strict=True) if any(cells)]
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in zip(*columns, strict=True))
    return "\n".join(f"| {line} |" for line in lines)
