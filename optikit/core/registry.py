"""Finds methods by name. Ours are entry points like anyone's."""

from importlib.metadata import entry_points

from pydantic import ValidationError

from optikit.core.errors import InputError, choices
from optikit.core.method import Method

GROUP = "optikit.methods"


def method_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def method_class(name: str) -> type[Method]:
    if name not in method_names():
        raise InputError(f"There is no method {name!r}. {choices(name, method_names())}")
    point = entry_points(group=GROUP)[name]
    try:
        return point.load()
    except Exception as error:
        raise InputError(
            f"The method {name!r} does not load from {point.value} ({error!r}). Reinstall its package."
        ) from error


def load_method(spec: str) -> Method:
    """Build the method that a SPEC names: `name` or `name:key=value,key=value`."""
    name, _, listed = (part.strip() for part in spec.partition(":"))
    kind = method_class(name)
    options = _options(listed, spec)
    for key in options:
        if key not in kind.model_fields:
            hint = choices(key, kind.model_fields) if kind.model_fields else "It takes none."
            raise InputError(f"{name} has no option {key!r}. {hint}")
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{first['loc'][0]}: " if first["loc"] else ""
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise InputError(f"In {spec!r}, {where}{cause.rstrip('.')}.") from error


def spec_of(method: Method) -> str:
    """A name for a method that was given as an object."""
    kind = type(method)
    installed = {point.value: point.name for point in entry_points(group=GROUP)}
    name = installed.get(f"{kind.__module__}:{kind.__qualname__}", kind.__name__)
    options = ",".join(
        f"{key}={'+'.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in method.model_dump(mode="json", exclude_defaults=True).items()
    )
    return f"{name}:{options}" if options else name


def _options(listed: str, spec: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for item in filter(str.strip, listed.split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        if not value:
            raise InputError(f"In {spec!r}, {key!r} has no value. Write key=value, and a list as key=a+b.")
        if key in options:
            raise InputError(f"In {spec!r}, {key!r} is given twice. Keep one.")
        options[key] = value
    return options
