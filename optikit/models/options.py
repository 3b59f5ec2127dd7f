"""The options that choose a model and say how to ask it."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SkipValidation

from optikit.core.errors import InputError
from optikit.core.options import Option, Options, beside, beside_if_there
from optikit.models.base import DEFAULT_MODEL, LanguageModel
from optikit.models.option_values import assignments, json_file, json_object

Dtype = Literal["auto", "float32", "bfloat16", "float16"]
DeviceMap = Literal["auto", "balanced", "balanced_low_0", "sequential"]
Scoring = Literal["auto", "exact", "top-k", "reply"]
ModelSource = SkipValidation[str | PathLike[str] | LanguageModel | Callable[..., Any]]
Price = Annotated[float | None, Field(ge=0, le=10**9), Option("SUM", stored=False)]

OPENAI = "openai:"


class SourceOptions(Options):
    heading = "The model"

    model: Annotated[ModelSource, Option("NAME", str, locate=beside_if_there)] = DEFAULT_MODEL
    """A name on the Hugging Face Hub or on a server, a folder, or file.py:function. In Python it may also be
    the function itself, or a `LanguageModel`."""
    device: Annotated[SkipValidation[str], Option("NAME", stored=False)] = "auto"
    """Where a local model runs: cpu, cuda, cuda:1 or mps. The default is a GPU if there is one."""
    device_map: Annotated[DeviceMap | None, Option(stored=False)] = None
    """How transformers spreads a local model over several GPUs. By default the model is on one device."""
    dtype: Dtype = "auto"
    """A local model's precision. The default is float32 on a CPU, and elsewhere the one that is stored."""


class ServerOptions(Options):
    heading = "A served model"

    base_url: Annotated[str | None, Option("URL")] = None
    """The address of an OpenAI-compatible server. For OpenAI's own, name the model as openai:NAME instead."""
    api_key_env: Annotated[str | None, Option("NAME", stored=False, secret=True)] = None
    """The environment variable that holds the key. The default is OPENAI_API_KEY."""
    header_env: Annotated[
        Sequence[str] | Mapping[str, str],
        BeforeValidator(assignments),
        Option("NAME=VARIABLE", str, repeats=True, stored=False, secret=True),
    ] = ()
    """A header to send with every request, and the environment variable that holds its value."""
    scoring: Scoring = "auto"
    """How labels are scored. The default is the best way that the server allows."""
    temperature: Annotated[float | None, Field(ge=0, allow_inf_nan=False)] = None
    """The temperature of the task's replies. The default is 0, or the server's own if it rejects that."""
    reasoning_effort: Annotated[str | None, Field(min_length=1), Option("LEVEL")] = None
    """How much the model thinks, in the server's words, such as none, low or high."""
    extra_body: Annotated[Any, BeforeValidator(json_object), Option("JSON", str | dict[str, Any])] = None
    """More fields for the body of every request, as a JSON object. In Python and in study files it may be a
    mapping."""
    schema: Annotated[Any, BeforeValidator(json_file), Option("FILE", str, locate=beside)] = None
    """A file with the JSON Schema that replies must follow. In Python it may also be a mapping."""
    concurrency: Annotated[int, Field(ge=1, le=1024), Option(stored=False)] = 8
    """The most requests that are in flight at once."""
    timeout: Annotated[float, Field(gt=0), Option("S", stored=False)] = 120
    """The seconds to wait for one request."""
    max_wait: Annotated[float, Field(ge=0), Option("S", stored=False)] = 600
    """The most seconds to wait for a rate limit to lift, with no request answered."""
    context: Annotated[int | None, Field(ge=1)] = None
    """The most tokens that the model reads. With it, long inputs are cut to fit."""
    input_price: Price = None
    """The price of a million tokens that the model reads."""
    output_price: Price = None
    """The price of a million tokens that the model writes, with its hidden reasoning."""
    cached_input_price: Price = None
    """The price of a million tokens that the server reads from its own cache. The default is input_price."""


class HelperOptions(Options):
    heading = "A served model"

    helper_input_price: Price = None
    """The input price of a served paraphraser or proposer. The default is input_price."""
    helper_output_price: Price = None
    """The output price of a served paraphraser or proposer. The default is output_price."""

    def helper_prices(self) -> dict[str, float | None]:
        """Return the `ServerOptions` in which a helper differs from the task's model."""
        return prices_of("helper", self.helper_input_price, self.helper_output_price)


def prices_of(whom: str, read: float | None, written: float | None) -> dict[str, float | None]:
    if (read is None) != (written is None):
        raise InputError(f"Give both --{whom}-input-price and --{whom}-output-price, for a million tokens.")
    return {} if read is None else {"input_price": read, "output_price": written, "cached_input_price": None}


class SystemOptions(Options):
    heading = "The model"

    system: Annotated[str | None, Option(from_file=True)] = None
    """A system message to send with every prompt."""


class ReplyOptions(SystemOptions):
    chat: bool | None = None
    """Whether to use the model's chat template. By default a served model does, and a local one does if it is
    given a system message or a chat prompt."""
    reply_tokens: Annotated[int | None, Field(ge=1)] = None
    """The most tokens that the model may write. By default it grows until the replies fit."""

    def model_settings(self, **normalised: Any) -> dict[str, Any]:
        """Return the options that a model's answers depend on. `normalised` are those that it respells."""
        stored = self.stored(ReplyOptions, ServerOptions)
        stored.pop("reply_tokens", None)  # The prompt carries it.
        return {**normalised, **stored} | normalised


class ModelOptions(ServerOptions, ReplyOptions, SourceOptions):
    """All the options of a model."""
