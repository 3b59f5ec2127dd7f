"""A study's folder. It takes more of the same study, and never another one."""

import itertools
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from optikit.core.budget import Budget, StopReason
from optikit.core.errors import InputError
from optikit.core.storage import Json, refuse_newer_format, write_whole
from optikit.harness.history import History
from optikit.harness.result import Result

log = logging.getLogger(__name__)

FORMAT = 1
HISTORY = "history.json"
JOURNAL = "journal.jsonl"
PROMPT = "prompt.txt"
RESULT = "result.json"
STUDY = "study.json"


class Store:
    def __init__(
        self, folder: Path, settings: Json, tasks: dict[str, str], methods: list[str], code: dict[str, str]
    ) -> None:
        """`tasks` and `code` map each task's folder to a hash of its data, and of its function."""
        self.folder = folder
        self._study = {"settings": settings, "tasks": tasks, "methods": methods, "code": code}

    @contextmanager
    def open(self, alone: bool) -> Iterator[None]:
        """Hold the folder against other commands. `alone` also refuses one with other tasks or methods."""
        lock = FileLock(self.folder / ".lock", blocking=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another command is using {self.folder}. Wait, or choose another --out."
            ) from error
        except OSError as error:
            raise InputError(
                f"{self.folder} cannot hold results ({error.strerror}). Change --out."
            ) from error
        try:
            self._join(alone)
            yield
        finally:
            lock.release()

    def claim(self) -> None:
        """Called once the model has loaded, so that a mistyped name does not spoil the folder."""
        _write(self.folder / STUDY, self._study)

    def find(self, task: str, method: str, seed: int, budget: Budget) -> tuple[Path, Result | None]:
        """The run's folder, and its result if it is finished under this budget."""
        first = self.folder / "runs" / task / method / f"seed-{seed}"
        # A failed or interrupted run must not hide the finished ones that were started after it.
        folders = [first, *sorted(first.parent.glob(f"{first.name}.*"))]
        held = {folder: result for folder in folders if (result := _finished(folder))}
        for folder, result in held.items():
            if result.caps == budget:
                return folder, result
        for folder, result in held.items():
            if budget.covers(result.caps) and not result.planned_by_budget:
                carries_on = result.stop_reason == StopReason.BUDGET
                return folder, None if carries_on else replace(result, caps=budget)
        later = (first.with_name(f"{first.name}.{n}") for n in itertools.count(2))
        return next(folder for folder in itertools.chain([first], later) if folder not in held), None

    def save(self, folder: Path, result: Result) -> None:
        if result.prompt:
            write_whole(folder / PROMPT, result.prompt.render() + "\n")
        if result.history:
            write_whole(folder / HISTORY, json.dumps({"format": FORMAT, **vars(result.history)}) + "\n")
        _write(folder / RESULT, {**result.to_json(), "folder": None})

    def _join(self, alone: bool) -> None:
        if not (self.folder / STUDY).exists():
            if (self.folder / "runs").exists():
                raise self._refusal("a folder 'runs' that belongs to no study")
            return
        held, ours = _read(self.folder / STUDY), self._study
        if not all(isinstance(held.get(key), type(value)) for key, value in ours.items()):
            raise self._refusal(f"a {STUDY} that optikit did not write")
        for key, value in ours["settings"].items():
            if held["settings"].get(key) != value:
                raise self._refusal(f"runs with {key} {held['settings'].get(key)}, not {value}")
        for task, content in ours["tasks"].items():
            if held["tasks"].get(task, content) != content:
                raise self._refusal(f"runs on other rows, another instruction or another space for {task}")
        for key in ("tasks", "methods"):
            if alone and not set(ours[key]) <= set(held[key]):
                raise self._refusal(f"runs of other {key} ({', '.join(held[key])})")
        if any(held["code"].get(task, code) != code for task, code in ours["code"].items()):
            log.warning(
                "The function has changed since the runs in %s began, and their values are kept. "
                "If those no longer hold, choose another folder.",
                self.folder,
            )
        ours["tasks"], ours["code"] = held["tasks"] | ours["tasks"], ours["code"] | held["code"]
        ours["methods"] = list(dict.fromkeys(held["methods"] + ours["methods"]))

    def _refusal(self, what: str) -> InputError:
        return InputError(f"{self.folder} holds {what}. Choose another --out.")


def read_history(result: Result) -> History:
    if result.history:
        return result.history
    if result.folder is None or not (Path(result.folder) / HISTORY).exists():
        raise InputError(f"{result.method} on {result.task} has no history, since it never searched.")
    return TypeAdapter(History).validate_python(_read(Path(result.folder) / HISTORY))


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).strip(".")[:60] or "_"


def _finished(folder: Path) -> Result | None:
    if not (folder / RESULT).exists():
        return None
    try:
        result = TypeAdapter(Result).validate_python(_read(folder / RESULT))
    except InputError:
        raise
    except ValueError as error:
        raise _damaged(folder / RESULT) from error
    return None if result.stop_reason == StopReason.FAILED else replace(result, folder=str(folder))


def _read(path: Path) -> Json:
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise _damaged(path) from error
    refuse_newer_format(path, content.get("format"), FORMAT)
    return content


def _damaged(path: Path) -> InputError:
    fix = "Delete it, and it is rebuilt from the journal" if path.name == RESULT else "Choose another --out"
    return InputError(f"{path} is damaged. {fix}.")


def _write(path: Path, content: dict[str, Json]) -> None:
    write_whole(path, json.dumps({"format": FORMAT, **content}, indent=1) + "\n")
