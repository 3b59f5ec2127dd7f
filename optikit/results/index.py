"""What a study's folder holds. It takes more of the same study, and never another one."""

from itertools import product
from typing import Self

from pydantic import BaseModel, Field

from optikit.core.disk.storage import Json
from optikit.core.options import declared
from optikit.core.user_code.fingerprint import Fingerprint
from optikit.data.options import DataOptions
from optikit.models.options import ModelOptions
from optikit.results.options import SignificanceTest
from optikit.results.settings import supersedes


class TaskEntry(BaseModel):
    name: str
    data_hash: str
    """A hash of the rows and the instruction, or of the space."""
    code: str | None = None
    """A hash of a function's code."""
    options: Fingerprint | None = None
    """Identifies the options of a space that are stored by their positions."""


class MethodEntry(BaseModel):
    spec: str
    name: str | None = None


class Index(BaseModel):
    settings: list[dict[str, Json]] = Field(min_length=1)
    """The runs of the first lie in `runs`, those of the second in `runs-2`, and so on."""
    tasks: dict[str, TaskEntry]
    methods: dict[str, MethodEntry]
    """Tasks and methods are keyed by their folders' names, in the order of the tables."""
    seeds: list[int] = []
    baseline: str | None = None
    significance_test: SignificanceTest | None = None
    margin: float | None = None
    caption: str | None = None
    bfloat16_on_cpu: bool | None = False
    """Whether a CPU runs the models that are stored in bfloat16 in that type. The first command decides."""

    def conflict(self, new: Self, alone: bool) -> str | None:
        """Say what the folder holds that `new` conflicts with, if anything.

        With `alone`, which `optimize` uses, any other task or method is a conflict too.
        """
        theirs = list(map(_without_swept, self.settings))
        pairs = product(map(_without_swept, new.settings), theirs)
        if not any(ours == held or supersedes(ours, held) for ours, held in pairs):
            held, ours = theirs[0], _without_swept(new.settings[0])
            key = next(key for key in held | ours if held.get(key) != ours.get(key))
            return f"runs with {key} {held.get(key, 'unset')}, not {ours.get(key, 'unset')}"
        for folder, task in new.tasks.items():
            if self.tasks.get(folder, task).data_hash != task.data_hash:
                other = (
                    "another space, start or known values"
                    if task.code
                    else "other rows, another instruction or another space"
                )
                return f"runs on {other} for {folder}"
            now, then = task.options, self.tasks.get(folder, task).options
            if now and then and now.differs_from(then):
                return f"runs on another space for {folder}: one of its options has changed"
        for key in ("tasks", "methods") if alone else ():
            if not getattr(new, key).keys() <= getattr(self, key).keys():
                return f"runs of other {key} ({', '.join(getattr(self, key))})"
        return None

    def may_differ_in_options(self, new: Self) -> bool:
        """Whether a task of both has options that were not recorded, or that cannot be read in full."""
        return any(
            task.options and not (task.options.complete and task.options == self.tasks[folder].options)
            for folder, task in new.tasks.items()
            if folder in self.tasks
        )

    def joined(self, new: Self) -> "Index":
        """Return the index of both. It takes `new`'s names, and its order if it lists everything."""
        return Index(
            settings=self.settings + [settings for settings in new.settings if settings not in self.settings],
            tasks=(new.tasks if self.tasks.keys() <= new.tasks.keys() else self.tasks | new.tasks)
            | self.tasks,
            methods=new.methods if self.methods.keys() <= new.methods.keys() else self.methods | new.methods,
            baseline=new.baseline or self.baseline,
            significance_test=new.significance_test or self.significance_test,
            margin=new.margin or self.margin,
            caption=new.caption or self.caption,
            bfloat16_on_cpu=self.bfloat16_on_cpu,
            seeds=sorted({*self.seeds, *new.seeds}),
        )

    def runs_folder(self, settings: dict[str, Json]) -> str:
        position = self.settings.index(settings)
        return f"runs-{position + 1}" if position else "runs"


def _without_swept(settings: dict[str, Json]) -> dict[str, Json]:
    """Leave out the options that are recorded only while they are swept over."""
    unstored = [name for name, field in ModelOptions.model_fields.items() if not declared(field).stored]
    return {key: x for key, x in settings.items() if key not in {*DataOptions.model_fields, *unstored}}
