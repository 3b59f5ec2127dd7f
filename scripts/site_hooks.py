"""What MkDocs needs beside its settings to show the manual's pages well."""

import re
from typing import Any

TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
CODE = re.compile("`[^`]+`")
SHORT, LONG = 24, 60
# Their tables need the room that the table of contents would take.
WIDE_PAGES = ("results.md", "function-results.md")


def on_page_markdown(markdown: str, page: Any, **_: object) -> str:
    """GitHub needs a backslash before a bar in a table's code, and MkDocs would show it."""
    if page.file.src_uri in WIDE_PAGES:
        page.meta["hide"] = ["toc"]
    return TABLE_ROW.sub(lambda row: CODE.sub(lambda code: code[0].replace("\\|", "|"), row[0]), markdown)


def on_page_content(html: str, **_: object) -> str:
    """Mark cells and code as short or long for manual.css, since a style cannot count characters."""

    def marked(match: re.Match[str]) -> str:
        length = len(re.sub("<[^>]*>", "", match[3]))
        kind = "short" if length <= SHORT else "long" if length >= LONG else None
        return f'<{match[1]} class="{kind}"{match[2]}>' if kind else match[0]

    # A block of code follows a span, and must keep its line breaks.
    return re.sub(r"(?<!</span>)<(td|code)([^>]*)>(?=(.*?)</\1>)", marked, html)
