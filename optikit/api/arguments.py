"""The arguments of each public function, which are also the flags of its command.

Most come from the groups of options. Nothing heavy is imported here, so that a command's `--help` is quick.
"""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal

from pydantic import Field, SkipValidation

from optikit.core.budget import DEFAULT_CALLS, Budget
from optikit.core.options import WHOLE, Option, Options
from optikit.data.options import DataOptions, FileOptions, SamplingOptions
from optikit.metrics.options import MetricOptions, MetricSource
from optikit.models.base import DEFAULT_MODEL
from optikit.models.options import (
    DeviceMap,
    Dtype,
    ModelOptions,
    ModelSource,
    ReplyOptions,
    ServerOptions,
    SystemOptions,
)
from optikit.models.sentences import DEFAULT_ENCODER
from optikit.prompts.options import AnswerOptions
from optikit.study.options import (
    AllRowsOptions,
    CacheOptions,
    PairOptions,
    RunOptions,
    SeedsOptions,
    StudyOptions,
)

if TYPE_CHECKING:
    from optikit.core.registry import MethodSource
    from optikit.core.run import Monitor
    from optikit.core.space import Space
    from optikit.results.loading import ResultSource
else:
    MethodSource = Monitor = ResultSource = Space = Any

Folder = SkipValidation[str | PathLike[str] | None]
Methods = SkipValidation[MethodSource | Sequence[MethodSource] | Mapping[str, MethodSource] | None]
PYTHON_ONLY = Option(python_only=True)


class TaskArgument(Options):
    heading = "The task"

    task: Annotated[Any, Option("TASK", str, flag="task")] = Field(default=None, kw_only=False)
    """A .csv, .tsv, .xlsx, .json, .jsonl or .parquet file, a name such as task109, or a program as
    file.py:name. In Python it may also be a `Task`, a `ProgramTask`, a list of records, a data frame or a
    dataset. The default is the bundled example."""


class MethodArgument(Options):
    heading = "The runs"

    method: Annotated[MethodSource | None, Option("SPEC", str)] = Field(default=None, kw_only=False)
    """A name from `optikit methods` or file.py:Class, with any options, as in grips:beam=5. In Python it may
    also be a class or an instance. The default is race. For a built-in function such as sphere it is
    auto."""


class SeedArgument(Options):
    seed: Annotated[int, PYTHON_ONLY] = 0
    """The random seed, which fixes the score set and the search."""


class MonitorArgument(Options):
    heading = "The runs"

    monitor: Annotated[Monitor | None, PYTHON_ONLY] = None
    """A function that is called with a run's title and its `Progress` after each request."""


class RunArguments(MonitorArgument, StudyOptions):
    heading = "The runs"

    out: Annotated[Folder, Option("DIR", Path)] = None
    """The folder to save the runs in. Running the same thing again resumes from it. A command's default is a
    folder in optikit-runs. In Python nothing is saved by default."""
    out_under: Annotated[Folder, PYTHON_ONLY] = None
    """If `out` is not given, a folder in which to make one that is named after the tasks and settings."""
    workers: Annotated[int, Field(ge=1, le=1024)] = 1
    """The number of runs to make at once, each in a local process."""
    cluster: Annotated[str | None, Option("ADDRESS")] = None
    """The address of a Dask scheduler to make the runs on. Use one only on a network that you trust."""


class CheckArguments(AllRowsOptions):
    heading = "A check"

    result: Annotated[ResultSource | None, Option("DIR", str)] = None
    """A stored result to test, in place of the task's own prompt. By default it is tested on every row, and
    on the model that it was made with. In Python it may also be a `Result`."""
    program: Annotated[Any, Option("FILE.py:NAME", str)] = None
    """The program to run, if the result optimized one and the task is a file of new rows. In Python it may be
    the `ProgramTask`."""
    fail_under: Annotated[float | None, Field(allow_inf_nan=False), Option("X")] = None
    """The lowest test value to accept, in the metric's own units. Below it, the command exits with status 3.
    In Python the result's `passed` is then false."""


class OneRunArguments(SeedArgument, RunArguments, TaskArgument):
    pass


class EvaluateArguments(CheckArguments, OneRunArguments):
    pass


class OptimizeArguments(MethodArgument, OneRunArguments):
    pass


class OptimizeSeedsArguments(SeedsOptions, MethodArgument, RunArguments, TaskArgument):
    pass


class CompareArguments(PairOptions, SeedsOptions, RunArguments):
    heading = "The runs"

    tasks: Annotated[Any, Option("TASK", str, "tasks", repeats=True)] = Field(default=None, kw_only=False)
    """Files, names such as task109, programs as file.py:name, study files, or suites such as quick8. The
    other arguments override a study file. The default is the bundled example."""
    methods: Annotated[Methods, Option("SPEC", str, "--method", repeats=True)] = Field(
        default=None, kw_only=False
    )
    """A method to compare, with any options, as in grips:beam=5. `optikit methods` lists them. In Python it
    is a list, or a mapping from display names to methods. The default is no-search and grips. For
    functions it is random and auto."""
    on_tasks: Annotated[Any, Option("TASK", str, "--task", repeats=True)] = None
    """Tasks that take the place of a study file's own."""


class ProbeArguments(SeedArgument, MonitorArgument, RunOptions, DataOptions, TaskArgument):
    heading = "The probe"

    encoder: Annotated[str, Option("NAME")] = DEFAULT_ENCODER
    """A sentence encoder to score as well, with no language model. `none` leaves it out."""


class InspectArguments(SystemOptions, SamplingOptions, MetricOptions, DataOptions, TaskArgument):
    heading = "The task"

    phrases: bool = True
    """Whether to list the instruction's phrases, which methods such as grips edit. Finding them takes a
    second, so the command's table leaves them out unless you give this flag."""


class PredictArguments(AnswerOptions, CacheOptions, ModelOptions, FileOptions):
    heading = "The predictions"

    result: Annotated[ResultSource, Option("DIR", str, "result")] = Field(kw_only=False)
    """The folder that optimize saved in, or one run's folder. In Python it may also be a `Result`."""
    rows: Annotated[Any, Option("FILE", Path, "rows")] = Field(kw_only=False)
    """A file of new rows. In Python it may also be a list of texts or records, a data frame or a dataset."""
    task: Annotated[Any, Option("FILE.py:NAME", str)] = None
    """The program to run, if the result optimized one. You must name it, since a stored result never runs
    code by itself. In Python it may be the `ProgramTask`."""
    out: Annotated[SkipValidation[str | PathLike[str] | BinaryIO | None], Option("FILE", Path)] = None
    """A .csv, .tsv, .xlsx, .json, .jsonl or .parquet file to write the rows and their predictions to. By
    default the command prints them. In Python it may also be a binary stream."""
    format: Annotated[Literal["csv", "json"], PYTHON_ONLY] = "csv"
    """The format to write, if `out` is a stream."""
    probabilities: bool = False
    """Whether to add each row's confidence, which is the calibrated chance that its prediction is right, and
    each label's probability."""
    max_money: Annotated[float | None, Field(ge=0), Option("SUM")] = None
    """The most that all the rows may cost, at the prices that you give."""
    max_total_tokens: Annotated[int | None, Field(ge=0)] = None
    """The most tokens that the model may read and write for all the rows."""
    fresh: bool = False
    """Whether to ask again for answers that are cached, or that an unfinished call saved."""
    progress: Annotated[Callable[[int, int], None] | None, PYTHON_ONLY] = None
    """A function that is called now and then with the number of inputs that are done, and their total."""


class LoadTaskArguments(DataOptions):
    metric: SkipValidation[MetricSource | None] = None
    """The metric that it will be scored by, if its right answers are objects or lists, or are absent."""
    source: Any = Field(default=None, kw_only=False)
    """A file, a name such as task109, a list of records, a data frame or a dataset. The default is the
    bundled example."""


class LoadModelArguments(ReplyOptions, ServerOptions):
    name: ModelSource = Field(default=DEFAULT_MODEL, kw_only=False)
    """The model, as the option `model` of `optimize` names it."""
    device: SkipValidation[str] = Field(default="auto", kw_only=False)
    """Where a local model runs. The default is a GPU if there is one."""
    dtype: Dtype = Field(default="auto", kw_only=False)
    """A local model's precision. The default is the stored one, or float32 on a CPU that lacks it."""
    device_map: DeviceMap | None = None
    """How transformers spreads a local model over several GPUs. By default the model is on one device."""


class FunctionOptions(Options):
    start: Any = None
    """A point, or a list of them, to try before any other."""
    noisy: bool = False
    """Whether calls at one point give different values. A point's value is then the mean of several."""
    repeats: int = 5
    """The number of calls that score one point of a noisy function."""
    test_repeats: int = 20
    """The number of further calls that measure a noisy result. They do not count against the budget."""
    on_error: Literal["stop", "continue"] = "stop"
    """Whether the run stops or continues after a call raises, returns NaN, crashes or times out."""


class MinimizeArguments(SeedArgument, FunctionOptions):
    function: SkipValidation[Callable[..., Any]] = Field(kw_only=False)
    """The function, which takes a point of the space and returns a number. For several objectives it returns
    a tuple, and for constraints a `Score`."""
    space: Space = Field(kw_only=False)
    """The points that the function may be called with, such as a `Float` or `Params`."""
    method: MethodSource | None = Field(default=None, kw_only=False)
    """A method's name with any options, its class or an instance. The default is auto, unless `out`
    holds a run of another method."""
    known: Any = None
    """Values that were measured before, and cost nothing: a list of pairs of a point and its value, a
    `Result` or its folder, an Optuna study, or a list of these."""
    budget: Annotated[int | Budget, WHOLE] = DEFAULT_CALLS
    """The most calls of the function, or a `Budget`."""
    max_seconds: Annotated[float | None, Field(ge=0)] = None
    """The most seconds that the search may take. Calls that have begun are allowed to finish."""
    workers: Annotated[int | None, Field(ge=1, le=1024)] = None
    """The number of calls to make at once, each in a process of its own. The default is one, in this
    process, or on a cluster as many as it has threads."""
    cluster: str | None = None
    """The address of a Dask scheduler to make the calls on. Use one only on a network that you trust."""
    timeout: Annotated[float | None, Field(gt=0)] = None
    """The most seconds for one call, which is then made in another process. A call that takes longer is
    killed, and counts as failed."""
    out: Folder = None
    """The folder to save the run in. The same call resumes from it."""
    fresh: bool = False
    """Whether to start again even if `out` holds a run. The old run is kept beside the new one."""
    progress: bool = True
    """Whether a terminal or a notebook shows a progress bar."""
