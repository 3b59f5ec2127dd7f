"""A study's folder. docs/formats.md describes its files."""

import itertools
import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from optikit.core.budget import Budget, StopReason
from optikit.core.disk.private import FILE_MODE, make_private_folder, restrict, restrict_tree
from optikit.core.disk.storage import FORMAT, RESULT_FORMAT, Damaged, Json, read_stored, write_whole
from optikit.core.errors import InputError
from optikit.core.journal import set_aside
from optikit.results.hiding import settings_without_secrets
from optikit.results.history import History
from optikit.results.index import Index, MethodEntry, TaskEntry
from optikit.results.migrations import migrated_index, migrated_result
from optikit.results.provenance import ran_on_cpu_in
from optikit.results.result import Result
from optikit.results.rows import ROWS

log = logging.getLogger(__name__)

UNCHECKED_OPTIONS = (
    "It cannot be checked that the space's options are the same as when the runs in %s were made. Their "
    "values are reused. If the options or their order have changed, choose another folder."
)

BILL = "bill.jsonl"
FRESH = "fresh.jsonl"
HISTORY = "history.json"
JOURNAL = "journal.jsonl"
METRIC = "metric.jsonl"
PROMPT = "prompt.txt"
PROMPTS = "prompts.json"
REPLIES = "replies.jsonl"
RESULT = "result.json"
SOURCES = "sources.jsonl"
STUDY = "study.json"
TOOLS = "tools.json"


class Address(NamedTuple):
    """Where a run belongs. `task` and `method` are the names of their folders."""

    settings: dict[str, Json]
    task: str
    method: str
    seed: int
    caps: Budget
    is_outdated: Callable[[Result | None], bool]
    """Whether a stored run must be made again. It is given `None` for one that is unfinished."""


class StudyFolder:
    """The folder that a study saves its runs in. As a context manager, it locks out other commands."""

    def __init__(self, folder: Path, index: Index, alone: bool) -> None:
        self.path, self._alone = folder, alone
        self.index = index.model_copy(
            update={"settings": list(map(settings_without_secrets, index.settings))}
        )
        self._inherits: dict[Path, list[Path]] = {}
        """The files that each new run takes from a finished one under another budget."""
        self.outdated: list[Path] = []
        self._lock = FileLock(folder / ".lock", mode=FILE_MODE, blocking=False)

    def __enter__(self) -> Self:
        try:
            make_private_folder(self.path)
            self._lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another command is using {self.path}. Wait, or choose another --out."
            ) from error
        except OSError as error:
            raise InputError(f"{self.path} cannot hold results ({error.strerror}). Change --out.") from error
        try:
            self.join()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def join(self) -> None:
        """Merge this study's index with the folder's, or refuse a folder that holds a different study."""
        if not ((self.path / STUDY).exists() or (self.path / "runs").exists()):
            return
        try:
            held = read_index(self.path)
        except Damaged:
            if not (self.path / STUDY).exists() and any(self.path.glob(f"runs/*/*/seed-*/{BILL}")):
                return  # An earlier command got no further than its trial requests.
            raise self._refusal(f"a {STUDY} or a folder 'runs' that belongs to no study") from None
        if conflict := held.conflict(self.index, self._alone):
            raise self._refusal(conflict)
        if held.may_differ_in_options(self.index):
            log.warning(UNCHECKED_OPTIONS, self.path)
        self.index = held.joined(self.index)

    def claim(self) -> None:
        """Write the index. Call it only once the model loads, so that a typo does not spoil the folder."""
        self._restrict_stored_runs()
        # Equal mappings can differ in order, which the tables follow.
        with suppress(Damaged):
            held = read_stored(self.path / STUDY, Index, migrate=migrated_index)
            if held.model_dump_json() == self.index.model_dump_json():
                return
        _write(self.path / STUDY, self.index.model_dump(mode="json"))

    def find(self, addresses: Sequence[Address]) -> list[tuple[Path, Result | None]]:
        """Return each run's folder, and its result if it is finished. No two new runs share a folder."""
        firsts = [self._first_folder(address) for address in addresses]
        wanted = dict(zip(firsts, addresses, strict=True))
        held: defaultdict[Path, dict[Path, Result]] = defaultdict(dict)
        for folder in (x for home in {first.parent for first in firsts} for x in seed_folders(home, "*")):
            if at := wanted.get(folder.with_suffix("")):
                result = _read_if_finished(folder)
                if at.is_outdated(result):
                    self.outdated.append(folder)
                elif result:
                    held[folder.with_suffix("")][folder] = result
        results = [
            run_for_budget(held[first].values(), at.caps) for first, at in zip(firsts, addresses, strict=True)
        ]
        folders = {n: Path(result.folder) for n, result in enumerate(results) if result and result.folder}
        taken = set(folders.values())
        for n in sorted(set(range(len(addresses))) - set(folders), key=lambda n: -addresses[n].caps.queries):
            first, caps = firsts[n], addresses[n].caps
            names = itertools.chain(
                [first], (first.with_name(f"{first.name}.{k}") for k in itertools.count(2))
            )
            folders[n] = next(folder for folder in names if folder not in held[first] and folder not in taken)
            taken.add(folders[n])
            has_begun = (folders[n] / JOURNAL).exists() and folders[n] not in self.outdated
            if held[first] and not has_begun:
                self._inherits[folders[n]] = _files_to_inherit(held[first], caps)
        return [(folders[n], result) for n, result in enumerate(results)]

    def is_settled(self, folder: Path | None) -> bool:
        """Whether `make_way` will leave this run's folder as it is."""
        return not (folder in self._inherits or folder in self.outdated)

    def make_way(self) -> list[Path]:
        """Set the outdated runs aside, and return where they now are.

        Also copy what new runs inherit, so that the finished runs stay intact.
        """
        moved = [set_aside(folder, f"{folder.name}.old-{{}}") for folder in self.outdated]
        for folder, files in self._inherits.items():
            for file in filter(Path.exists, files):
                write_whole(folder / file.name, file.read_bytes())
        return moved

    def save(self, folder: Path | None, result: Result) -> None:
        assert folder is not None
        if result.prompt or result.program:
            write_whole(folder / PROMPT, result.prompt_text + "\n")
        if result.program:
            write_whole(folder / PROMPTS, json.dumps(result.prompts, indent=2) + "\n")
        if tools := result.tools:
            write_whole(folder / TOOLS, json.dumps(tools, indent=2) + "\n")
        if result.history:
            trials = [trial.to_json() for trial in result.history.trials]
            _write(folder / HISTORY, vars(result.history) | {"trials": trials})
        if result.row_records:
            _write(folder / ROWS, {"rows": result.row_records})
        _write(folder / RESULT, {**result.to_json(), "folder": None}, RESULT_FORMAT)
        # A run needs its bill only while it can resume, or carry on under a larger budget.
        carries_on = result.stop_reason == StopReason.BUDGET and not result.planned_by_budget
        if result.finished:
            for name in [FRESH] if carries_on else [FRESH, BILL]:
                (folder / name).unlink(missing_ok=True)

    def save_tests(self, folder: Path | None, result: Result) -> None:
        """Add tests at smaller budgets to a stored run, which keeps the budget that it was made under."""
        assert folder is not None
        added = "test_at", "test_money", "tokens_read", "tokens_written"
        self.save(folder, replace(read_result(folder), **{name: getattr(result, name) for name in added}))

    def _restrict_stored_runs(self) -> None:
        """Make what the folder holds of ours private. The folder itself may be the user's own."""
        restrict(self.path / STUDY)
        for folder in self.path.glob("runs*"):
            if re.fullmatch(r"runs(-\d+)?", folder.name):
                restrict_tree(folder)

    def _first_folder(self, at: Address) -> Path:
        runs = self.path / self.index.runs_folder(settings_without_secrets(at.settings))
        return runs / at.task / at.method / f"seed-{at.seed}"

    def _refusal(self, what: str) -> InputError:
        return InputError(f"{self.path} holds {what}. Choose another --out.")


def run_for_budget(finished: Iterable[Result], caps: Budget) -> Result | None:
    """Return the seed's run under this budget, or one under a smaller budget that stopped by itself."""
    for result in sorted(finished, key=lambda result: result.caps != caps):
        ended_itself = result.stop_reason != StopReason.BUDGET and not result.planned_by_budget
        if result.caps == caps or (ended_itself and caps.covers(result.caps)):
            return result if result.caps == caps else replace(result, caps=caps)
    return None


def _files_to_inherit(finished: dict[Path, Result], caps: Budget) -> list[Path]:
    """A run goes on from the journal of a smaller budget. Failing that it starts anew, with paid replies."""
    shorter = [x for x, run in finished.items() if caps.covers(run.caps) and not run.planned_by_budget]
    folder = max(shorter or finished, key=lambda x: (finished[x].queries, finished[x].money))
    answers = METRIC, SOURCES, REPLIES
    return [folder / name for name in ((*answers, BILL, JOURNAL) if shorter else answers)]


def seed_folders(method_folder: Path, holding: str = RESULT) -> list[Path]:
    """Return the folders that hold a result, even a damaged one. `seed-0.2` is seed 0's second budget."""
    found = {file.parent for file in method_folder.glob(f"seed-*/{holding}")}
    return sorted(folder for folder in found if re.fullmatch(r"seed-\d+(\.\d+)?", folder.name))


def read_index(folder: Path) -> Index:
    """Read the study's index. If it is lost or damaged, rebuild it from the results."""
    try:
        return read_stored(folder / STUDY, Index, migrate=migrated_index)
    except Damaged:
        runs = {}
        for file in sorted(folder.glob(f"runs*/*/*/seed-*/{RESULT}")):
            with suppress(Damaged):
                runs[file.relative_to(folder).parts] = read_result(file.parent)
        if not runs:
            raise
    log.warning("%s is lost or damaged, so the study is read from its results.", folder / STUDY)
    settings = {int(home.partition("-")[2] or 1): run.settings for (home, *_), run in runs.items()}
    return Index(
        settings=[settings.get(n + 1, {}) for n in range(max(settings))],
        tasks={
            task: TaskEntry(name=run.task, data_hash=run.data_hash) for (_, task, *_), run in runs.items()
        },
        methods={run.method_id: MethodEntry(spec=run.method, name=run.name) for run in runs.values()},
        bfloat16_on_cpu=any(
            run.settings.get("dtype") == "auto" and ran_on_cpu_in("bfloat16", run.provenance)
            for run in runs.values()
        ),
    )


def read_result(folder: Path) -> Result:
    result = read_stored(folder / RESULT, Result, RESULT_FORMAT, migrated_result)
    front = tuple(zip(result.front_points, result.front_values, strict=True))
    return replace(
        result, folder=str(folder), best=result.prompt or result.prompts or result.point, front=front
    )


def read_history(result: Result) -> History:
    if result.history:
        return result.history
    if result.folder is None or not (Path(result.folder) / HISTORY).exists():
        raise Damaged(f"{result.method} on {result.task} has no history, since it never searched.")
    return read_stored(Path(result.folder) / HISTORY, History)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).strip(".")[:60] or "_"


def _read_if_finished(folder: Path) -> Result | None:
    if not (folder / RESULT).exists():
        return None
    try:
        result = read_result(folder)
    except Damaged as error:
        log.warning("%s Its run is made again from the journal.", error)
        return None
    return result if result.finished else None


def _write(path: Path, content: dict[str, Json], format: int = FORMAT) -> None:
    """Write JSON with one field on each line, which is readable and stays fast for long lists."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in {"format": format, **content}.items()
    )
    write_whole(path, "{\n" + ",\n".join(lines) + "\n}\n")
