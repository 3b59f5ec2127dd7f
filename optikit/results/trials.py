"""The points that an `AskTell` has handed out, and the values that it was told. Processes share the file."""

import json
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from optikit.core.disk.private import FILE_MODE, make_private_folder
from optikit.core.disk.records import append_records
from optikit.core.disk.storage import FORMAT, Json, digest, refuse_newer_format
from optikit.core.errors import InputError
from optikit.core.journal import Record
from optikit.functions.calls import Call

TRIALS = "trials.jsonl"
LOCK_SECONDS = 30


class TrialLog:
    """Without a folder it stays in memory. Read and change it inside `locked`."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self._file = folder, folder and folder / TRIALS
        self.settings: dict[str, Json] = {}
        self.asked: dict[int, Call] = {}
        """Each trial's call, by its id."""
        self.last_id = -1
        self.handed_out: set[str] = set()
        self.outputs: dict[str, Json] = {}
        """These two know a call by its key."""
        self.restarts: list[int] = []
        """For each time that the search went on from its best point, the id of the last trial before."""
        self.known: list[tuple[Json, Json]] = []
        """Each point that was told without being asked for, with its output."""
        self.learned = 0
        """How many of those the search has begun with, since its last restart."""
        self._to_learn: set[int] = set()
        self._read_to, self._in_process = 0, threading.Lock()

    @property
    def exists(self) -> bool:
        return self._file is not None and self._file.is_file()

    @property
    def pending(self) -> list[int]:
        if len(self.outputs) == len(self.asked):
            return []
        return [number for number, call in self.asked.items() if call.key not in self.outputs]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes out, and read what they have added."""
        with self._in_process:
            if self._file is None:
                yield
                return
            lock = FileLock(self._file.with_name(".trials.lock"), timeout=LOCK_SECONDS, mode=FILE_MODE)
            try:
                make_private_folder(self._file.parent)
                lock.acquire()
            except Timeout:
                raise InputError(f"Another process keeps {self._file} locked. Resume or end it.") from None
            except OSError as error:
                raise InputError(
                    f"{self.folder} cannot hold trials ({error.strerror}). Choose another out."
                ) from error
            try:
                self._catch_up()
                yield
            finally:
                lock.release()

    def settle(self, settings: dict[str, Json]) -> None:
        self._add({"format": FORMAT, "settings": settings})

    def ask(self, call: Call) -> int:
        number = self.last_id + 1
        self._add({"ask": number, "point": call.point, "seed": call.seed})
        return number

    def tell(self, number: int, output: Json) -> None:
        self._add({"tell": number, "output": output})

    def add_known(self, known: Iterable[tuple[Json, Json]]) -> None:
        self._add(*({"known": point, "output": output} for point, output in known))

    def new_among(self, known: Iterable[tuple[Json, Json]]) -> Iterator[tuple[Json, Json]]:
        """Every process may bring the same known values, and some of them may be equal repeats."""
        held = Counter(digest(*pair) for pair in self.known)
        for pair in known:
            held[key := digest(*pair)] -= 1
            if held[key] < 0:
                yield pair

    def learn(self) -> None:
        """Restart the search with all the known values, unless it has them or a trial is pending."""
        if self.learned < len(self.known) and not self.pending:
            self._add({"restart_after": self.last_id, "learned": len(self.known)})

    def restart(self) -> None:
        self._add({"restart_after": self.last_id})

    def as_journal(self, last: int) -> list[Record]:
        """Return the told trials up to this id, as a run's journal records them."""
        records: list[Record] = []
        for number, call in self.asked.items():
            if number > last:
                break
            if call.key in self.outputs:
                request = {"event": "request", "candidate": call.point, "examples": [str(call.seed)]}
                records.append(request | {"cost": {"queries": 1}, "answer": [self.outputs[call.key]]})
            if number in self.restarts:
                records.append({"event": "restart", "planned": number in self._to_learn})
        return [{"event": "workers", "key": self.settings["workers"]}, *records] if records else []

    def _add(self, *records: dict[str, Json]) -> None:
        if self._file is None:
            for record in records:
                self._take(record)
        elif records:
            append_records(self._file, *records)
            self._catch_up()

    def _catch_up(self) -> None:
        if not (self._file and self.exists):
            return
        with self._file.open("rb") as file:
            file.seek(self._read_to)
            lines, self._read_to = file.read().splitlines(), file.tell()
        for line in lines:
            # A process that was killed may have left half a line.
            with suppress(json.JSONDecodeError, UnicodeDecodeError):
                self._take(json.loads(line))

    def _take(self, record: Json) -> None:
        match record:
            case {"format": found, "settings": dict(settings)}:
                refuse_newer_format(self._file or Path(TRIALS), found)
                self.settings = settings
            case {"ask": int(number), "point": point, "seed": int(seed)}:
                self.asked[number] = Call(point, seed)
                self.handed_out.add(self.asked[number].key)
                self.last_id = max(self.last_id, number)
            case {"tell": int(number), "output": output} if number in self.asked:
                self.outputs[self.asked[number].key] = output
            case {"known": point, "output": output}:
                self.known.append((point, output))
            case {"restart_after": int(number), "learned": int(count)}:
                self.restarts.append(number)
                self._to_learn.add(number)
                self.learned = count
            case {"restart_after": int(number)}:
                self.restarts.append(number)
