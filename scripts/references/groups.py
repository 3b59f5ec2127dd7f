"""Options that several commands or functions share, so that each is described once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .markdown import link, series, table


class Option(NamedTuple):
    name: str
    heading: str | None
    """Its group, or `None` if it is always described where it is used."""
    row: tuple[str, ...]


class Groups:
    """Sorts the options of some users. One is shared if several of them describe it as the first does."""

    def __init__(self, users: Sequence[Sequence[Option]], order: Sequence[str] = ()) -> None:
        counts = Counter(option.row for options in users for option in options if option.heading)
        first = {option.name: option for options in reversed(users) for option in options if option.heading}
        groups: dict[str, dict[tuple[str, ...], str]] = {heading: {} for heading in order}
        for option in (option for options in users for option in options):
            if option.heading and option == first[option.name] and counts[option.row] > 1:
                groups.setdefault(option.heading, {})[option.row] = option.name
        self._groups = {heading: group for heading, group in groups.items() if group}

    def own(self, options: Sequence[Option]) -> list[tuple[str, ...]]:
        """Return the rows of the options that no group describes."""
        return [x.row for x in options if not any(x.row in group for group in self._groups.values())]

    def links(self, options: Sequence[Option]) -> str:
        """Return a list of the groups that hold the other options, and of what applies from each."""
        rows, names, items = {x.row for x in options}, {x.name for x in options}, []
        for heading, group in self._groups.items():
            taken = [name for row, name in group.items() if row in rows]
            others = [name for name in group.values() if name not in names]
            if taken:
                part = series(taken) if len(taken) <= len(others) else others and f"all but {series(others)}"
                items.append(f"- {link(heading)}: {part}" if part else f"- {link(heading)}")
        return "\n".join(items)

    def sections(self, header: Sequence[str]) -> Iterator[str]:
        for heading, group in self._groups.items():
            yield f"### {heading}"
            yield table(header, group)
