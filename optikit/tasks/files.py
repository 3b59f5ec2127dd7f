"""Reading a user's text file."""

import json
import re
from pathlib import Path

from optikit.core.errors import InputError
from optikit.core.storage import Json

MAX_BYTES = 1_000_000_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_BYTES // 10**9} GB. Give a sample of its rows."
            )
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}, holds a NUL character. Remove it, or save the file as UTF-8.")
    if text.startswith("{\\rtf"):
        raise InputError(f"{path} is rich text (RTF). Save it as plain text.")
    return text.replace("\n\ufeff", "\n")  # Joined files keep each one's byte-order mark.


def parse_json(text: str, path: Path, first_line: int = 1) -> Json:
    """Numbers stay as they were written, since `1.0` and `1.00` are labels like any other."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        found = text.split("\n")[error.lineno - 1].strip()
        # Python points at the bracket after a trailing comma, and from 3.13 at the comma.
        comma = len(text[: error.pos + ("trailing comma" in error.msg)].rstrip()) - 1
        fix = "Mend or remove that line."
        if closing := re.match(r",\s*([]}])", text[comma:]):
            fix = f"Remove the comma before the {closing[1]}."
        elif error.msg == "Expecting ',' delimiter":
            fix = 'Add the missing comma or bracket, or write a quote inside a text as \\".'
        elif text.strip() in ("[", "{") or (error.msg == "Extra data" and found.startswith("{")):
            fix = "Put one whole record on each line of a .jsonl file, with no commas or brackets between."
        raise InputError(
            f"{path}, line {line} ({found[:30]!r}), is not valid JSON ({error.msg}). {fix}"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path} nests JSON too deeply. Give flat records.") from error


def as_text(value: Json, where: str) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"{where} holds a list or an object. Give text or a number there.")
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{where} holds half of a Unicode character. Mend or remove it.") from error
    return text
