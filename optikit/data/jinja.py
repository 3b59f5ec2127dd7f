"""Renders a Jinja template in Jinja's sandbox, and says which values it reads."""

from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import TemplateError, meta, nodes
from jinja2.sandbox import SecurityError

from optikit.core.errors import InputError, headline
from optikit.data.sandbox import SANDBOX, counted, limited_work

MAX_CHARACTERS = 10_000_000


class Jinja:
    def __init__(self, source: str) -> None:
        try:
            with limited_work():  # Jinja computes constant expressions as it compiles.
                tree = SANDBOX.parse(source)
                free = meta.find_undeclared_variables(tree)
                self._template = SANDBOX.from_string(counted(SANDBOX.parse(source)))
        except (TemplateError, SyntaxError, ValueError, RecursionError) as error:
            line = f"line {error.lineno}: " if hasattr(error, "lineno") else ""
            raise InputError(
                f"A message has template syntax that is not valid Jinja ({line}{headline(error)}). "
                "Write it in Jinja, or if it is text, put it between {% raw %} and {% endraw %}."
            ) from None
        paths = dict.fromkeys(path for path in _paths(tree) if root(path) in free)
        self.reads = [x for x in paths if not any(outer in paths for outer in _outer_paths(x))]
        """The names that it needs from outside, or paths such as `mail.subject`."""
        self.assigns = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"} | {"loop"}
        self.may_lack = self.assigns | {
            _path(check.node)
            for check in tree.find_all((nodes.Filter, nodes.Test))
            if isinstance(check, nodes.Filter | nodes.Test)
            and check.name in ("default", "d", "defined", "undefined")
        }
        """The names for which it provides for having no value."""
        self.compares_with_text = {
            _path(comparison.expr)
            for comparison in tree.find_all(nodes.Compare)
            if any(isinstance(x.value, str) for x in comparison.ops[0].find_all(nodes.Const))
        }

    def render(self, values: Mapping[str, Any]) -> str:
        pieces, length = [], 0
        try:
            with limited_work():
                for piece in self._template.generate(values):
                    pieces.append(piece)
                    if (length := length + len(piece)) > MAX_CHARACTERS:
                        raise SecurityError(f"it writes over {MAX_CHARACTERS:,} characters")
        except Exception as error:  # A template's expressions can raise anything that Python's can.
            raise InputError(
                f"Jinja cannot render a message ({headline(error)}). Correct the message or the value. "
                "The filters |int, |float and |string change a value's type."
            ) from None
        return "".join(pieces)


def root(path: str) -> str:
    return path.partition(".")[0]


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `{"mail.subject": x}` into `{"mail": {"subject": x}}`."""
    found: dict[str, Any] = {}
    for path, value in values.items():
        *outer, key = path.split(".")
        inner = found
        for name in outer:
            inner = inner.setdefault(name, {})
        inner[key] = value
    return found


def _outer_paths(path: str) -> Iterator[str]:
    while path := path.rpartition(".")[0]:
        yield path


def _path(node: nodes.Node | None) -> str:
    """Return `a.b` for that expression, and an empty text for one that is no name or path."""
    if isinstance(node, nodes.Getattr) and (outer := _path(node.node)):
        return f"{outer}.{node.attr}"
    return node.name if isinstance(node, nodes.Name) and node.ctx == "load" else ""


def _paths(node: nodes.Node) -> Iterator[str]:
    for child in node.iter_child_nodes():
        is_method = isinstance(node, nodes.Call) and child is node.node and isinstance(child, nodes.Getattr)
        if not is_method and (path := _path(child)):
            yield path
        else:
            yield from _paths(child)
