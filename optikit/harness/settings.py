"""What all the runs of a study share."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike

from optikit.core.budget import DEFAULT_QUERIES, Budget
from optikit.core.cache import Cache, cache_home
from optikit.core.storage import Json
from optikit.models.base import DEFAULT_MODEL, LanguageModel
from optikit.models.checkpoint import Checkpoint
from optikit.models.local import LocalModel
from optikit.tasks.split import DEFAULT_SCORE_SIZE, DEFAULT_TEST_SIZE, Sampling, Split, split_task
from optikit.tasks.task import Task


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str | PathLike[str] | LanguageModel = DEFAULT_MODEL
    device: str = "auto"
    dtype: str = "auto"
    budget: int | Budget = DEFAULT_QUERIES
    """For each run. A number is queries."""
    score_size: int = DEFAULT_SCORE_SIZE
    test_size: int = DEFAULT_TEST_SIZE
    sampling: Sampling = "balanced"
    cache: bool = True

    @cached_property
    def language_model(self) -> LanguageModel:
        """Not yet loaded."""
        if isinstance(self.model, str | PathLike):
            return LocalModel(Checkpoint(str(self.model), self.device, self.dtype))
        return self.model

    @cached_property
    def caps(self) -> Budget:
        return self.budget if isinstance(self.budget, Budget) else Budget(self.budget)

    @cached_property
    def shared_cache(self) -> Cache:
        return Cache(cache_home() / "outputs" if self.cache else None)

    def split(self, task: Task) -> Split:
        return split_task(task, self.score_size, self.test_size, self.sampling)

    def fingerprint(self) -> dict[str, Json]:
        return {
            "model": self.language_model.name,
            "dtype": self.dtype,
            "score_size": self.score_size,
            "test_size": self.test_size,
            "sampling": self.sampling,
        }
