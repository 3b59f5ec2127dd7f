"""Tasks by methods by seeds, under one set of settings."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from optikit.core.budget import StopReason
from optikit.core.errors import InputError
from optikit.core.registry import MethodSource, resolve, stored_name
from optikit.core.storage import digest
from optikit.harness.benches import bench_for
from optikit.harness.cell import Cell, Monitor, refusals
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.harness.store import Store, folder_name
from optikit.tasks.function import FunctionTask
from optikit.tasks.task import Task

log = logging.getLogger(__name__)


class Study:
    def __init__(
        self,
        tasks: Sequence[Task | FunctionTask],
        methods: Sequence[MethodSource],
        seeds: Sequence[int],
        settings: Settings,
        alone: bool = False,
    ) -> None:
        built = [resolve(method) for method in methods]
        self._settings, self._alone = settings, alone
        self._method_folders = {spec: folder_name(stored_name(method)) for spec, method in built}
        # By folder, since two names that share one would otherwise read each other's results.
        _require_distinct("task", [folder_name(task.name) for task in tasks])
        _require_distinct("method", [folder_name(stored_name(method)) for _, method in built])
        _require_distinct("seed", map(str, seeds))
        if odd := [seed for seed in seeds if not 0 <= seed < 2**32]:
            raise InputError(
                f"A seed runs from 0 to {2**32 - 1}, so {odd[0]} is none. Give one in that range."
            )
        if len({isinstance(task, Task) for task in tasks}) > 1:
            raise InputError(
                "Functions and labelled tasks share no metric. Compare them in separate studies."
            )
        self._benches = [bench_for(task, settings) for task in tasks]
        self._fingerprint = self._benches[0].fingerprint
        self._task_contents = {folder_name(bench.name): bench.content for bench in self._benches}
        self._cells = [
            Cell(bench, spec, method, seed)
            for bench in self._benches
            for spec, method in built
            for seed in seeds
        ]

    @property
    def name(self) -> str:
        """The same for the same study, whatever its budget and seeds."""
        first, *others = self._task_contents
        content = digest(self._fingerprint, self._task_contents, sorted(self._method_folders.values()))
        return f"{'comparison' if others else first}-{content[:8]}"

    def run(self, out: Path | None, monitor: Monitor | None = None) -> list[Result]:
        """Read the runs that `out` holds finished, and run or resume the rest."""
        if out is None:
            return self._run(None, monitor)
        if not os.path.lexists(out):
            self._check(self._cells)  # So that a mistake leaves no empty folder behind.
        methods = list(self._method_folders.values())
        code = {folder_name(bench.name): bench.code for bench in self._benches if bench.code}
        store = Store(out, self._fingerprint, self._task_contents, methods, code)
        with store.open(self._alone):
            return self._run(store, monitor)

    def _run(self, store: Store | None, monitor: Monitor | None) -> list[Result]:
        found = {cell: self._find(store, cell) for cell in self._cells}
        read = {cell: result for cell, (_, result) in found.items() if result}
        results = read | self._check([cell for cell in self._cells if cell not in read])
        if waiting := [cell for cell in self._cells if cell not in results]:
            waiting[0].bench.prepare()
            if store:
                store.claim()
        # Only now, so that a mistake is the one line that the user sees.
        for bench in self._benches:
            for warning in bench.warnings:
                log.warning("%s: %s", bench.name, warning)
        if store and read:
            log.info("Finished runs read from %s: %d of %d.", store.folder, len(read), len(found))
        for cell in waiting:
            folder, _ = found[cell]
            results[cell] = result = cell.run(folder, monitor)
            if store and folder and result.stop_reason != StopReason.REFUSED:
                store.save(folder, result)
        self._require_a_run(results)
        return [
            replace(
                results[cell], task=cell.bench.name, method=cell.spec, best=cell.bench.best(results[cell])
            )
            for cell in self._cells
        ]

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
        return store.find(folder_name(cell.bench.name), method, cell.seed, self._settings.caps)


def _require_distinct(kind: str, names: Iterable[str]) -> None:
    counts = Counter(names)
    if not counts:
        raise InputError(f"There is no {kind} to run. Give at least one.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"The {kind} {repeated[0]!r} is given twice. Drop or rename one.")
