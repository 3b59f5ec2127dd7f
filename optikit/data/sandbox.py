"""Jinja's sandbox, with a limit on a template's work, which Jinja itself lacks.

Work is counted in the characters and items that a template makes, so it bounds both time and memory.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError
from jinja2.visitor import NodeTransformer

MAX_WORK = 50_000_000
# What an operation or a turn of a loop counts as, so that a template has at most 500,000 of them.
STEP = 100
MAX_BITS = 10_000
# The filters and methods whose result can be as large as the product of two of their arguments.
MULTIPLYING = {
    *("center", "ljust", "rjust", "zfill", "expandtabs", "indent", "tojson"),
    *("replace", "join", "batch", "slice"),
}
_HUGE_WIDTH = re.compile(r"(?:%[-+ #0]*+|\{[^{}:]*+:\D{0,5})(?:\d*+\.)?\d{8}")

_work = ContextVar("work", default=0)


@contextmanager
def limited_work() -> Iterator[None]:
    token = _work.set(0)
    try:
        yield
    finally:
        _work.reset(token)


def _count(work: int) -> None:
    _work.set(total := _work.get() + work)
    if total > MAX_WORK:
        raise SecurityError(
            "it loops too often, or makes a value that is too large: "
            f"the limit is {MAX_WORK // STEP:,} steps or {MAX_WORK:,} characters"
        )


def _made(value: Any) -> Any:
    _count(STEP + (len(value) if isinstance(value, str | list | tuple) else 0))
    return value


def _turns(items: Iterable[Any]) -> list[Any]:
    turns = list(items)
    _count(STEP * len(turns))
    return turns


def _check(name: str, arguments: Iterable[Any]) -> None:
    """Refuse an operation whose result could fill the memory before there is a chance to count it."""
    arguments = list(arguments)
    is_huge = name in ("format", "%") and any(
        isinstance(x, str) and _HUGE_WIDTH.search(x) for x in arguments[:1]
    )
    if name in MULTIPLYING or name == "*":
        sizes = (len(x) if isinstance(x, Sized) else x for x in arguments if isinstance(x, Sized | int))
        second, first = sorted([1, 1, *sizes])[-2:]
        # Few of a text's characters are replaced or indented, so there the product is far above the result.
        is_huge = first > MAX_WORK or first * second > (MAX_WORK if name == "*" else 10 * MAX_WORK)
    if is_huge:
        raise SecurityError(f"the result of {name} is too large for the limit of {MAX_WORK:,} characters")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if not (isinstance(left, int | float) and isinstance(right, int | float)):
            _check(operator, (left, right))
        elif isinstance(left, int) and left.bit_length() * (right if operator == "**" else 1) > MAX_BITS:
            raise SecurityError(f"the result of {operator} is too large for the limit of {MAX_BITS:,} bits")
        return _made(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *values: Any, **keywords: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # The sandbox wraps `str.format`.
        owner = getattr(method, "__self__", None)
        _check(getattr(method, "__name__", ""), (owner, *values, *keywords.values()))
        return _made(super().call(context, function, *values, **keywords))

    def unsafe_undefined(self, obj: Any, attribute: str) -> Any:
        raise SecurityError(f"the sandbox does not allow {attribute!r}")


def _counting(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def count(*values: Any, **keywords: Any) -> Any:
        _check(name, (*values, *keywords.values()))
        return _made(function(*values, **keywords))

    return count


class _Counting(NodeTransformer):
    """Jinja has no hook for a loop or for `~`, so their values go through a filter."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        node.iter = _filtered(node.iter, "_turns")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _filtered(node, "string")


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno, environment=SANDBOX)


def counted(tree: nodes.Template) -> nodes.Template:
    """Change a parsed template so that all of its work is counted."""
    return _Counting().visit(tree)


SANDBOX = _Sandbox(
    keep_trailing_newline=True, extensions=["jinja2.ext.loopcontrols"], finalize=_made, optimized=False
)
# A row must get the same messages every time.
del SANDBOX.globals["lipsum"], SANDBOX.filters["random"]
SANDBOX.filters = {name: _counting(name, x) for name, x in SANDBOX.filters.items()} | {"_turns": _turns}
