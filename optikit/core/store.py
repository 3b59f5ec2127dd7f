"""What has been paid for, by the content of its request: replies, metric values and predictions."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from weakref import WeakValueDictionary

from optikit.core.disk.cache import Cache
from optikit.core.disk.records import append_records, read_records
from optikit.core.disk.secrets import hidden
from optikit.core.disk.storage import Json, digest


class Store:
    """A run's own answers, and its way to those that all runs share. None of them holds a secret.

    Args:
        file: Where each of the run's answers is written once it is known. Without it they stay in memory.
        cache: The shared cache.
        seed: The run's seed, which keeps its random replies apart from those of other seeds.
    """

    def __init__(self, file: Path | None = None, cache: Cache | None = None, seed: int = 0) -> None:
        self._file, self._cache, self.seed = file, cache or Cache(), seed
        self._answers = {x["key"]: x["answer"] for x in read_records(file) if "answer" in x}
        self.of_study: dict[str, Json] = {}
        """What the runs of one task share in memory, whether or not the cache may hold it."""
        self._turns: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def __contains__(self, key: str) -> bool:
        return key in self._answers

    def __getitem__(self, key: str) -> Json:
        return self._answers[key]

    @property
    def is_empty(self) -> bool:
        return not self._answers

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def turn_for(self, key: str) -> AbstractContextManager[object]:
        """Return the lock that a thread holds while it pays for this key, so that no other pays too."""
        with self._lock:
            return self._turns.setdefault(key, threading.RLock())

    def get(self, key: str, default: Json = None) -> Json:
        return self._answers.get(key, default)

    def missing(self, keys: Sequence[str]) -> list[int]:
        """Return the positions of the keys that the run has no answer to."""
        return [position for position, key in enumerate(keys) if key not in self._answers]

    def save(self, answers: dict[str, Json]) -> None:
        """Keep answers for this run. Their secrets are hidden, so read them back from here."""
        # The keys are our own. Looking at them would read the environment even to save a number.
        answers = dict(zip(answers, hidden(list(answers.values())), strict=True))
        append_records(self._file, *({"key": key, "answer": answer} for key, answer in answers.items()))
        self._answers.update(answers)

    def share(self, key: str, *, is_random: bool) -> None:
        """Offer one of this run's answers to other runs. A random one goes only to those of the same seed."""
        self._cache.put(self._shared_key(key, is_random), self._answers[key])

    def take_shared(self, key: str, *, is_random: bool) -> bool:
        """Make the answer that another run has shared this run's own. Return whether there was one."""
        found = self._cache.get(self._shared_key(key, is_random))
        if found is not None:
            self._answers[key] = hidden(found)
        return found is not None

    def share_with_study(self, keys: Sequence[str], *, is_random: bool) -> None:
        """Like `share`, for the task's other runs in this process. Keys with no answer are passed over."""
        self.of_study |= {self._shared_key(key, is_random): self[key] for key in keys if key in self}

    def take_from_study(self, keys: Sequence[str], *, is_random: bool) -> None:
        shared = {key: self._shared_key(key, is_random) for key in keys if key not in self}
        self.save({key: self.of_study[name] for key, name in shared.items() if name in self.of_study})

    def cached(self, key: str | None, compute: Callable[[], Json]) -> Json:
        """Return the shared answer to a whole request, or compute and share it. `None` skips the cache."""
        if key and (found := self._cache.get(key)) is not None:
            return hidden(found)
        answer = hidden(compute())
        if key:
            self._cache.put(key, answer)
        return answer

    def _shared_key(self, key: str, is_random: bool) -> str:
        """Seed 0 has the plain key, so it shares its replies with work that has no seed."""
        return digest(key, self.seed) if is_random and self.seed else key
