"""Reads docstrings, and lays them out as Markdown."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import ModuleType

from .markdown import code, fenced, prose, table

SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S+): (.*(?:\n .*)*)", re.MULTILINE)


class Docstring:
    """A docstring in Google's style: paragraphs, and then indented sections such as "Args"."""

    def __init__(self, text: str | None) -> None:
        self.opening, *rest = SECTION.split(inspect.cleandoc(text or ""))
        bodies = (textwrap.dedent(body).strip("\n") for body in rest[1::2])
        self.sections = dict(zip(rest[::2], bodies, strict=True))

    def entries(self, section: str) -> dict[str, str]:
        return {name: prose(about) for name, about in ENTRY.findall(self.sections.get(section, ""))}

    def introduction(self, language: str = "python") -> Iterator[str]:
        """Yield the paragraphs and the example."""
        for part in re.split(r"\n\n(?! )|(?<=:)\n\n", self.opening.strip()):
            if part.startswith("    "):
                yield fenced(language, textwrap.dedent(part))
            elif part.startswith("- "):
                yield "\n".join(f"- {prose(item)}" for item in re.split(r"(?m)^- ", part)[1:])
            else:
                yield prose(part)
        if "Example" in self.sections:
            yield fenced(language, self.sections["Example"])

    def arguments(self) -> str:
        return table(["Argument", "Meaning"], [(code(x), about) for x, about in self.entries("Args").items()])

    def outcomes(self) -> Iterator[str]:
        if "Returns" in self.sections:
            yield f"**Returns:** {prose(self.sections['Returns'])}"
        for error, when in self.entries("Raises").items():
            yield f"**Raises {code(error)}:** {when}"


@cache
def attribute_docstrings(owner: type | ModuleType) -> dict[str, str]:
    """Return the strings that follow assignments, here or in `__init__`. Python itself keeps none of them."""
    body = syntax(inspect.getmodule(owner)).body
    if isinstance(owner, type):
        [body] = (x.body for x in body if isinstance(x, ast.ClassDef) and x.name == owner.__name__)
    constructors = [x.body for x in body if isinstance(x, ast.FunctionDef) and x.name == "__init__"]
    found = {}
    for statements in body, *constructors:
        for pair in pairwise(statements):
            match pair:
                case (
                    ast.AnnAssign(target=target) | ast.Assign(targets=[target]),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    found[ast.unparse(target).removeprefix("self.")] = text
    return found


@cache
def syntax(module: ModuleType) -> ast.Module:
    return ast.parse(inspect.getsource(module))
