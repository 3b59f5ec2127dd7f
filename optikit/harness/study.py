"""Tasks by methods by seeds, under one set of settings."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from optikit.core.budget import StopReason
from optikit.core.errors import InputError
from optikit.core.method import Method
from optikit.core.registry import load_method, spec_of
from optikit.core.storage import digest
from optikit.harness.cell import Cell, Monitor, refusals
from optikit.harness.examiner import Examiner
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.harness.store import Store, folder_name
from optikit.tasks.task import Task

log = logging.getLogger(__name__)


class Study:
    def __init__(
        self, tasks: Sequence[Task], methods: Sequence[str | Method], seeds: Sequence[int], settings: Settings
    ) -> None:
        built = [(m, load_method(m)) if isinstance(m, str) else (spec_of(m), m) for m in methods]
        self._settings = settings
        self._method_folders = {spec: _method_folder(spec, method) for spec, method in built}
        # By folder, since two names that share one would otherwise read each other's results.
        self._task_contents = {
            folder_name(task.name): digest(task.instruction, task.labels, sorted(task.examples))
            for task in tasks
        }
        _require_distinct("task", [folder_name(task.name) for task in tasks])
        _require_distinct("method", [self._method_folders[spec] for spec, _ in built])
        _require_distinct("seed", map(str, seeds))
        splits = [settings.split(task) for task in tasks]
        self._warnings = [
            f"{task.name}: {warning}"
            for task, split in zip(tasks, splits, strict=True)
            for warning in task.warnings + split.warnings
        ]
        self._examiners = {
            task.name: Examiner(settings.shared_cache, split.test)
            for task, split in zip(tasks, splits, strict=True)
        }
        self._cells = [
            Cell(settings, task, split, spec, method, seed)
            for task, split in zip(tasks, splits, strict=True)
            for spec, method in built
            for seed in seeds
        ]

    @property
    def name(self) -> str:
        """The same for the same study, whatever its budget and seeds."""
        first, *others = self._task_contents
        content = digest(
            self._settings.fingerprint(), self._task_contents, sorted(self._method_folders.values())
        )
        return f"{'comparison' if others else first}-{content[:8]}"

    def run(self, out: Path | None, monitor: Monitor | None = None, alone: bool = False) -> list[Result]:
        """Read the runs that `out` holds finished, and run or resume the rest."""
        if out is None:
            return self._run(None, monitor)
        if not os.path.lexists(out):
            self._check(self._cells)  # So that a mistake leaves no empty folder behind.
        methods = list(self._method_folders.values())
        store = Store(out, self._settings.fingerprint(), self._task_contents, methods)
        with store.open(alone):
            return self._run(store, monitor)

    def _run(self, store: Store | None, monitor: Monitor | None) -> list[Result]:
        found = {cell: self._find(store, cell) for cell in self._cells}
        read = {cell: result for cell, (_, result) in found.items() if result}
        results = read | self._check([cell for cell in self._cells if cell not in read])
        if waiting := [cell for cell in self._cells if cell not in results]:
            self._settings.language_model.prepare()
            if store:
                store.claim()
        # Only now, so that a mistake is the one line that the user sees.
        for warning in self._warnings:
            log.warning("%s", warning)
        if store and read:
            log.info("Finished runs read from %s: %d of %d.", store.folder, len(read), len(found))
        for cell in waiting:
            folder, _ = found[cell]
            results[cell] = result = cell.run(self._examiners[cell.task.name], folder, monitor)
            if store and folder and result.stop_reason != StopReason.REFUSED:
                store.save(folder, result)
        self._require_a_run(results)
        return [replace(results[cell], task=cell.task.name, method=cell.spec) for cell in self._cells]

    def _check(self, cells: Sequence[Cell]) -> dict[Cell, Result]:
        refused = refusals(cells)
        self._require_a_run(refused)
        return refused

    def _require_a_run(self, results: dict[Cell, Result]) -> None:
        if all(cell in results and results[cell].stop_reason == StopReason.REFUSED for cell in self._cells):
            raise InputError(results[self._cells[0]].message)

    def _find(self, store: Store | None, cell: Cell) -> tuple[Path | None, Result | None]:
        if store is None:
            return None, None
        method = self._method_folders[cell.spec]
        return store.find(folder_name(cell.task.name), method, cell.seed, self._settings.caps)


def _method_folder(spec: str, method: Method) -> str:
    """The same however the options were spelled or ordered."""
    name, options = folder_name(spec.partition(":")[0].strip()), method.fingerprint()
    return f"{name}-{digest(options)[:8]}" if options else name


def _require_distinct(kind: str, names: Iterable[str]) -> None:
    counts = Counter(names)
    if not counts:
        raise InputError(f"There is no {kind} to run. Give at least one.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"The {kind} {repeated[0]!r} is given twice. Drop or rename one.")
