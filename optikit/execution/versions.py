"""Keeps track of the user's functions across the attempts at one piece of unfinished work.

Work resumes after a function was edited, since the edit may be the repair. Each function then has a new
version, so that what must not mix two versions can tell them apart.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from optikit.core.records import append_records, read_records
from optikit.core.sources import Snapshot, changes_in, snapshot, source_record
from optikit.core.storage import digest

log = logging.getLogger(__name__)


@contextmanager
def tracking(
    file: Path | None, functions: Mapping[str, Any], before: Mapping[str, Snapshot]
) -> Iterator[dict[str, str]]:
    """Yield each function's version, and warn of those that have changed since the last attempt."""
    *_, last = {}, *read_records(file)
    versions = {}
    for what, now in before.items():
        changes = changes_in(last.get(what), now)
        versions[what] = last[what]["version"] if changes == [] else digest(sorted(now.items()))[:16]
        if changes:
            log.warning(
                "%s has changed (%s) since this unfinished work began. It resumes with the earlier "
                "answers. If those no longer hold, use --fresh.",
                *(what.capitalize(), ", ".join(changes)),
            )

    def note(after: Mapping[str, Snapshot]) -> None:
        state = {what: last.get(what, {}).get("state", ()) for what in before}
        records = {what: source_record(before[what], after[what], state[what]) for what in before}
        append_records(file, *[{x: records[x] | {"version": versions[x]} for x in before}] * bool(before))

    note(before)
    try:
        yield versions
    finally:
        note({what: snapshot(function) for what, function in functions.items()})
