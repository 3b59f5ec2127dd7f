"""Makes MkDocs read the manual as GitHub does."""

import re

TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
CODE = re.compile("`[^`]+`")


def on_page_markdown(markdown: str, **_: object) -> str:
    """GitHub needs a backslash before a bar in a table's code, and MkDocs would show it."""
    return TABLE_ROW.sub(lambda row: CODE.sub(lambda code: code[0].replace("\\|", "|"), row[0]), markdown)
