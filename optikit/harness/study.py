"""Tasks by methods by seeds, under one set of settings."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from optikit.core.budget import StopReason
from optikit.core.errors import InputError
from optikit.core.method import Method
from optikit.core.registry import load_method, spec_of
from optikit.core.storage import digest
from optikit.harness.cell import Cell, Monitor
from optikit.harness.examiner import Examiner
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.harness.store import Store, folder_name
from optikit.prompts.evaluator import PromptEvaluator
from optikit.tasks.task import Task

log = logging.getLogger(__name__)


class Study:
    def __init__(
        self, tasks: Sequence[Task], methods: Sequence[str | Method], seeds: Sequence[int], settings: Settings
    ) -> None:
        built = [(m, load_method(m)) if isinstance(m, str) else (spec_of(m), m) for m in methods]
        self._settings = settings
        self._method_folders = {spec: _method_folder(spec, method) for spec, method in built}
        self._task_contents = {t.name: digest(t.instruction, t.labels, sorted(t.examples)) for t in tasks}
        _require_distinct("task", [folder_name(task.name) for task in tasks])
        _require_distinct("method", [self._method_folders[spec] for spec, _ in built])
        _require_distinct("seed", map(str, seeds))
        splits = [settings.split(task) for task in tasks]
        for task, split in zip(tasks, splits, strict=True):
            for warning in task.warnings + split.warnings:
                log.warning("%s: %s", task.name, warning)
        evaluator = PromptEvaluator(settings.language_model)
        self._examiners = {
            task.name: Examiner(evaluator, settings.shared_cache, split.test)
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
        return f"{'comparison' if others else folder_name(first)}-{content[:8]}"

    def run(self, out: Path | None, monitor: Monitor | None = None, alone: bool = False) -> list[Result]:
        """Read the runs that `out` holds finished, and run or resume the rest."""
        if out is None:
            return self._run(None, monitor)
        methods = list(self._method_folders.values())
        store = Store(out, self._settings.fingerprint(), self._task_contents, methods)
        with store.open(alone):
            return self._run(store, monitor)

    def _run(self, store: Store | None, monitor: Monitor | None) -> list[Result]:
        found = [self._find(store, cell) for cell in self._cells]
        if read := sum(result is not None for _, result in found):
            log.info("Finished runs read from %s: %d of %d.", store and store.folder, read, len(found))
        results = [result or cell.refusal() for cell, (_, result) in zip(self._cells, found, strict=True)]
        if None in results:
            self._settings.language_model.prepare()
            if store:
                store.claim()
        finished = []
        for cell, (folder, _), result in zip(self._cells, found, results, strict=True):
            if result is None:
                result = cell.run(self._examiners[cell.task.name], folder, monitor)
                if store and folder and result.stop_reason != StopReason.REFUSED:
                    store.save(folder, result)
            finished.append(replace(result, method=cell.spec))
        if all(result.stop_reason == StopReason.REFUSED for result in finished):
            raise InputError(finished[0].message)
        return finished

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
