"""From a name, a folder, an address or a function to a model."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, Literal, get_args

from optikit.core.errors import InputError, choices, require_known
from optikit.core.plugins import load_function
from optikit.models.base import DEFAULT_MODEL, LanguageModel
from optikit.models.checkpoint import Checkpoint
from optikit.models.function import FunctionModel
from optikit.models.local import LocalModel

Scoring = Literal["auto", "exact", "top-k", "reply"]
ModelSource = str | PathLike[str] | LanguageModel | Callable[[list[str]], list[str]]

OPENAI = "openai:"
MAX_CONCURRENCY = 1024


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: ModelSource = DEFAULT_MODEL
    device: str = "auto"
    dtype: str = "auto"
    system: str | None = None
    chat: bool | None = None
    """Unless told: on a server, and for a local model that has a template and is given a system message."""
    reply_tokens: int | None = None
    """The most that the model may write. Unless told, enough for the labels or the longer right replies."""
    # The rest are for a served model.
    base_url: str | None = None
    api_key_env: str | None = None
    scoring: Scoring = "auto"
    concurrency: int = 8
    timeout: float = 120.0
    context: int | None = None
    input_price: float | None = None
    output_price: float | None = None
    """Both for a million tokens."""

    @property
    def served(self) -> bool:
        return self.base_url is not None or str(self.model).startswith(OPENAI)

    def open(self) -> LanguageModel:
        """Nothing is loaded, and no request is made."""
        model = self.model
        for name in "reply_tokens", "context":
            if (tokens := getattr(self, name)) is not None and tokens < 1:
                raise InputError(f"{name} cannot be {tokens}. Give a number of tokens from 1 up.")
        if not (
            isinstance(model, str | PathLike) or (callable(model) and not hasattr(model, "label_logprobs"))
        ):
            self._refuse(
                ["system", "chat", *FOR_SERVERS], "a model that is given by name. Pass it to load_model"
            )
            return model  # type: ignore[return-value]
        if self.served and isinstance(model, str):
            from optikit.models.served import ServedModel

            self._check_served()
            # Not `self`, which may be a study's settings, and so hold the model in turn.
            return ServedModel(ModelOptions(**{name: getattr(self, name) for name in MODEL_OPTIONS}))
        self._refuse(FOR_SERVERS, f"a served model. Add --base-url, or write --model {OPENAI}NAME")
        if callable(model):
            return FunctionModel(model, getattr(model, "__name__", type(model).__name__), self.system)
        if ".py:" in str(model):
            return FunctionModel(load_function(str(model)), str(model), self.system)
        return LocalModel(Checkpoint(str(model), self.device, self.dtype), self.system, self.chat)

    def _refuse(self, names: list[str], whom: str) -> None:
        if given := [name for name in names if getattr(self, name) != getattr(ModelOptions, name)]:
            raise InputError(f"{given[0]} is an option of {whom}.")

    def _check_served(self) -> None:
        if self.model == DEFAULT_MODEL or not str(self.model).removeprefix(OPENAI):
            raise InputError("A server needs the name of one of its models. Give --model.")
        if self.scoring not in get_args(Scoring):
            raise InputError(
                f"There is no scoring {self.scoring!r}. {choices(self.scoring, get_args(Scoring))}"
            )
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise InputError(
                f"A concurrency of {self.concurrency} is impossible. Give 1 to {MAX_CONCURRENCY:,}."
            )
        prices = [price for price in (self.input_price, self.output_price) if price is not None]
        if len(prices) == 1 or not all(0 <= price < 1e9 for price in prices):
            raise InputError("Give both --input-price and --output-price, from 0 up, for a million tokens.")
        if not self.timeout > 0:
            raise InputError(f"A timeout of {self.timeout} s is impossible. Give a number above 0.")


MODEL_OPTIONS = [field.name for field in fields(ModelOptions)]
FOR_SERVERS = MODEL_OPTIONS[MODEL_OPTIONS.index("base_url") :]


def load_model(
    name: ModelSource = DEFAULT_MODEL, device: str = "auto", dtype: str = "auto", **options: Any
) -> LanguageModel:
    """Load a model by name or folder, onto a GPU if there is one, or try one that is served at `base_url`.

    The options are the model's flags: `system`, `chat`, `reply_tokens`, and for a server `base_url`,
    `api_key_env`, `scoring`, `concurrency`, `timeout`, `context`, `input_price` and `output_price`.
    """
    require_known(options, MODEL_OPTIONS[1:])
    model = ModelOptions(model=name, device=device, dtype=dtype, **options).open()
    model.prepare()
    return model
