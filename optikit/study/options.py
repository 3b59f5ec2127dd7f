"""The options of a study: those of its budget, and all the other groups put together."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from optikit.core.budget import DEFAULT_QUERIES, Budget
from optikit.core.options import WHOLE, OneOrMore, Option, Options, beside, declared, listed
from optikit.data.options import DataOptions, SamplingOptions
from optikit.metrics.options import JudgeOptions, MetricOptions
from optikit.models.options import HelperOptions, ModelOptions
from optikit.prompts.options import AnswerOptions, LengthOptions, PromptOptions
from optikit.results.options import TableOptions


class BudgetOptions(Options):
    """Each option `max_UNIT` sets the cap `UNIT` of a `Budget`."""

    heading = "The budget of each run"

    budget: Annotated[int | Budget, WHOLE] = DEFAULT_QUERIES
    """The most queries that a search may make. A query tries one candidate on one example. The default is
    5100, and for functions 100. In Python it may be a `Budget`."""
    max_tokens: Annotated[int | None, Field(ge=0), WHOLE] = None
    """The most tokens that a search's model, helpers and judge may read and write, cached or not."""
    max_total_tokens: Annotated[int | None, Field(ge=0), WHOLE] = None
    """The most tokens that models may read and write for a run, including its helpers and its test."""
    max_seconds: Annotated[float | None, Field(ge=0), Option("S")] = None
    """The most seconds that a search may take. It is checked between requests."""
    max_helper_calls: Annotated[int | None, Field(ge=0), WHOLE] = None
    """The most calls to a helper, which is a model that rewords or proposes prompts for a method."""
    max_money: Annotated[float | None, Field(ge=0), Option("SUM")] = None
    """The most that a run and its test may cost, at the prices that you give."""

    def to_budget(self) -> Budget:
        caps = {key.removeprefix("max_"): cap for key, cap in self.changed(BudgetOptions).items()}
        caps.pop("budget", None)
        stated = self.budget.caps() if isinstance(self.budget, Budget) else {"queries": self.budget}
        return Budget(**stated | caps)


class CacheOptions(Options):
    heading = "The model"

    cache: Annotated[bool, Option(stored=False)] = True
    """Whether to read and write the cache of answers that all runs share. It is on by default."""


class RunOptions(
    PromptOptions,
    LengthOptions,
    BudgetOptions,
    CacheOptions,
    JudgeOptions,
    HelperOptions,
    ModelOptions,
    SamplingOptions,
    AnswerOptions,
    MetricOptions,
):
    """The options that all the runs of one table share."""


SWEPT = [
    name
    for name, field in (DataOptions.model_fields | RunOptions.model_fields).items()
    if declared(field).sweeps and not declared(field).repeats
]
"""The options for which a list asks for a run with each value."""
PRICES = ("input_price", "output_price", "cached_input_price")
FOR_EACH_MODEL = ("base_url", "api_key_env", *PRICES)
"""In a study of given prompts, these options' values go with the models in order."""


class StudyOptions(TableOptions, RunOptions, DataOptions):
    heading = "The runs"
    none_is_false = False  # Here `None` leaves an option to the study file.

    smaller_budgets: Annotated[
        OneOrMore[Annotated[int, WHOLE]], Option(written=int, flag="--smaller-budget", repeats=True)
    ] = ()
    """Also test what each run had found by this many queries."""
    caption: str | None = None
    """Words that head every table and plot of these runs, such as that the models are made up."""
    fresh: bool = False
    """Whether to make the runs again with new answers, even if the folder or the cache holds them. The old
    runs are kept beside the new ones."""

    @field_validator(*SWEPT, mode="wrap")
    @classmethod
    def _each_value(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        values = listed(given)
        return validate(given) if len(values) == 1 and values[0] is given else list(map(validate, values))


class AllRowsOptions(Options):
    heading = "The score and test sets"

    all_rows: bool | None = None
    """Whether to test on every row when there is no search, or on test_size rows if that is given. Otherwise
    the test set is the one that a search would get."""


class PairOptions(AllRowsOptions):
    heading = "The runs"

    prompt: Annotated[Any, Option("FILE", str, repeats=True, locate=beside)] = None
    """A prompt to test on each model, in place of any method: a text file, a .json file of messages, or the
    folder of a result. In Python it may also be a `Result`, or a mapping from names to texts or results."""


class SeedsOptions(Options):
    heading = "The runs"

    seeds: Annotated[int | range | list[int] | Sequence[int] | None, Option("N", int | list[int])] = None
    """The number of seeds to run, from seed 0 on. The default is one. In Python and in study files it may be
    a list of seeds."""
