"""The value in one cell, as plain Python or as text, whichever reader or library it came from."""

import ast
import datetime
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

MAX_CELL = 1_000_000


class Number(str):
    """A JSON number as it was written, since `1.0` and `1.00` are labels like any other."""

    __slots__ = ()


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)


def json_within(text: str) -> Any:
    """Return the object or list that a text spells in JSON, or `None` if it spells neither."""
    try:
        return DECODER.decode(text) if re.match(r"\s*[{[]", text) else None
    except (ValueError, RecursionError):
        return None


# A Python string, and any space up to the next one. A string may lack its end, so that no text is read twice.
_PYTHON_STRING = re.compile(r"""((['"])(?:\\.|(?!\2)[^\\])*+\2?)(\s+(?=['"]))?""", re.DOTALL)


def python_within(text: str) -> Any:
    """Return the object or list of texts and numbers that Python or NumPy printed, or else `None`.

    NumPy prints no commas, and Python itself would join `['a' 'b']` into one text.
    """

    def as_json(found: re.Match[str]) -> str:
        return json.dumps(ast.literal_eval(found[1])) + ("," if found[3] else "")

    try:
        return json_within(_PYTHON_STRING.sub(as_json, text))
    except (SyntaxError, ValueError):
        return None


def is_list(cell: Any) -> bool:
    """A data frame holds a list as an array."""
    return isinstance(cell, list | tuple | set | frozenset) or bool(getattr(cell, "ndim", False))


def is_missing(cell: Any) -> bool:
    """Whether a cell is `None`, a NaN of any type, or pandas's `NaT` or `NA`."""
    if isinstance(cell, Real | Decimal | datetime.datetime):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ == "NAType"


def native(cell: Any) -> Any:
    """Return a copy of a cell in plain Python. JSON's numbers were read as text, and become numbers."""
    if isinstance(cell, Number):
        try:
            return json.loads(cell)
        except ValueError:  # Python refuses thousands of digits.
            return str(cell)
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Mapping):
        return {key: native(value) for key, value in cell.items()}
    if is_list(cell):
        return list(map(native, sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell))
    cell = cell.item() if hasattr(cell, "ndim") else cell
    return None if is_missing(cell) else cell


def require_whole_characters(cell: Any) -> None:
    """JSON can spell half of a character, which no server or tokenizer takes."""
    text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
    if not text.isascii() and re.search(r"[\ud800-\udfff]", text):
        raise ValueError("holds half of a Unicode character (a lone surrogate). Correct or remove it.")


def as_text(cell: Any) -> str:
    """A `ValueError` says what is wrong with the cell, for a message that says where it is."""
    if isinstance(cell, str):
        if len(cell) > MAX_CELL:
            raise ValueError(f"is over the limit of {MAX_CELL:,} characters. Shorten it.")
        require_whole_characters(cell)
        return str(cell)
    if isinstance(cell, dict | list | tuple | bytes) or getattr(cell, "ndim", False):
        raise ValueError("holds a list, an object or bytes. Give text or a number there.")
    if is_missing(cell):
        return ""
    if isinstance(cell, bool):
        return json.dumps(cell)
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # One missing value turns a column of whole numbers into floats.
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
