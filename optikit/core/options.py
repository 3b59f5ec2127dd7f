"""How an option is declared, once.

An option is a field of an `Options` class. Its type, default and docstring give the Python keyword, the
flag, the study-file key, the validation and the help:

    class FileOptions(Options):
        skip_rows: Annotated[int, Field(ge=0)] = 0
        '''The number of title rows above the header.'''

Modules that declare options import nothing heavy, so that a command's `--help` is quick.
"""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from optikit.core.errors import InputError, cause_of, choices, require_known

Group = TypeVar("Group", bound="Options")


@dataclass(frozen=True)
class Option:
    """What an option's type and default do not say. It goes in the field's `Annotated` type."""

    metavar: str | None = None
    """The word that stands for the value in `--help`."""
    written: Any = None
    """The value's type in a flag or a study file, if Python also takes objects."""
    flag: str | None = None
    """The flag, if it is not the option's name. One without dashes is a positional argument."""
    python_only: bool = False
    repeats: bool = False
    """Whether the flag can be repeated. A list is then one value, and not a sweep."""
    sweeps: bool = True
    """Whether a list asks for a run with each of its values."""
    parse: Callable[[list[str]], Any] | None = None
    """Makes the value from the texts of the flag, which can then be repeated."""
    from_file: bool = False
    """Whether `--NAME-file` and the key `NAME_file` give the text from a file."""
    locate: Callable[[Path, str], str] | None = None
    """Resolves a path in a study file against the file's folder."""
    stored: bool = True
    """Whether it changes a model's answers, so that results record it and never mix two values of it."""
    secret: bool = False
    """Whether a user might put a key in it, so that it is never written down."""


def listed(given: Any) -> list[Any]:
    """Return a sequence's items, or a list of the one value."""
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _items(given: Any) -> list[Any]:
    return listed(list(given) if isinstance(given, Iterable) and not isinstance(given, str) else given)


def _rounded_down(given: Any) -> Any:
    return math.floor(given) if isinstance(given, float) and math.isfinite(given) else given


Item = TypeVar("Item")
OneOrMore: TypeAlias = Annotated[Item | Sequence[Item], BeforeValidator(_items)]
WHOLE = BeforeValidator(_rounded_down)
"""Lets a cap on a count be a fraction, such as `total / 3`."""


def beside(home: Path, name: str) -> str:
    return str(home / name)


def beside_if_code(home: Path, name: str) -> str:
    return beside(home, name) if ".py:" in name else name


def beside_if_there(home: Path, name: str) -> str:
    """A model's name looks like a path, so it is one only if the folder or file is there."""
    return beside(home, name) if os.path.exists(home / name) else beside_if_code(home, name)  # noqa: PTH110


class Options(BaseModel):
    """A group of options. A wrong name or value raises `InputError`, and `None` means the default."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, arbitrary_types_allowed=True, defer_build=True
    )
    heading: ClassVar[str]
    """What `--help` and the manual call the group."""
    none_is_false: ClassVar[bool] = True
    """Whether `None` turns a boolean option off, as in pandas's `header=None`."""

    def __init__(self, **given: Any) -> None:
        fields = type(self).model_fields
        require_known(given, list(fields))
        for name in [name for name, value in given.items() if value is None]:
            if fields[name].annotation is bool and self.none_is_false:
                given[name] = False
            elif not (fields[name].default is None or fields[name].is_required()):
                del given[name]
        try:
            super().__init__(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            raise InputError(_explain(name, fields[name], fault)) from None

    def given(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """Return the options that were passed, or only those of them that belong to `group`."""
        names = (group or type(self)).model_fields
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}

    def only(self, group: type[Group]) -> Group:
        return group(**self.given(group))

    def changed(self, group: type["Options"]) -> dict[str, Any]:
        """Return the options of `group` that differ from their defaults."""
        return {name: x for name, x in self.given(group).items() if x != group.model_fields[name].default}

    def stored(self, *groups: type["Options"]) -> dict[str, Any]:
        """Return what a result records of `groups`. Defaults are left out, so new options change no hash."""
        changed = {name: x for group in groups for name, x in self.changed(group).items()}
        return {name: x for name, x in changed.items() if declared(type(self).model_fields[name]).stored}

    @classmethod
    def heading_of(cls, name: str) -> str:
        owner = next(base for base in cls.__mro__ if name in vars(base).get("__annotations__", ()))
        return owner.heading  # type: ignore[attr-defined]


class _Absent:
    def __get__(self, *_: object) -> None:
        raise AttributeError("schema")


def free_the_name_schema(model: type[BaseModel]) -> None:
    """Hide pydantic's deprecated method `schema`, so that a subclass can have a field of that name."""
    model.schema = _Absent()  # type: ignore[method-assign,assignment]


free_the_name_schema(Options)


def declared(field: FieldInfo) -> Option:
    return next((item for item in field.metadata if isinstance(item, Option)), Option())


def written_type(field: FieldInfo) -> Any:
    """Return the type of one value in a flag or a study file."""
    kind = declared(field).written or field.annotation
    if declared(field).written is None and get_origin(kind) in (Union, UnionType):
        return next(part for part in get_args(kind) if part is not NoneType)
    return kind


def help_text(field: FieldInfo) -> str:
    text, default = " ".join((field.description or "").split()), field.default
    if field.is_required() or isinstance(default, bool) or default in (None, (), "auto"):
        return text
    return f"{text} The default is {default}."


def _explain(name: str, field: FieldInfo, fault: Mapping[str, Any]) -> str:
    value = fault["input"]
    if fault["type"] == "literal_error":
        return f"There is no {name} {value!r}. {choices(str(value), get_args(written_type(field)))}"
    if fault["type"].startswith(("greater_than", "less_than")):
        bounds = {
            key: getattr(x, key) for x in field.metadata for key in ("gt", "ge", "le") if hasattr(x, key)
        }
        if "gt" in bounds:
            allowed = f"above {bounds['gt']}" + (f" and at most {bounds['le']:,}" if "le" in bounds else "")
        else:
            allowed = f"from {bounds['ge']} " + (f"to {bounds['le']:,}" if "le" in bounds else "up")
        return f"A value of {value} for {name} is impossible. Give a number {allowed}."
    text = repr(value)
    shown = "that" if declared(field).secret else text if len(text) <= 60 else f"{text[:25]}…{text[-34:]}"
    return f"{name} cannot be {shown}: {cause_of(fault)}."
