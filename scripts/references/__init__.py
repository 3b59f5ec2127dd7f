"""Makes the pages of docs/reference from the code's docstrings, help and declared options."""

from pathlib import Path

from . import api, commands, methods

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. Edit the docstrings and the help there. -->"


def pages() -> dict[Path, str]:
    """Return what each page should hold."""
    writers = {"api.md": api.blocks, "commands.md": commands.blocks, "methods.md": methods.blocks}
    return {
        FOLDER / name: "\n\n".join([*filter(None, blocks()), NOTICE]) + "\n"
        for name, blocks in writers.items()
    }
