"""Sends DSPy's model calls through our meter, and stops those that would go round it.

That includes the second model of a `TwoStepAdapter`. A function takes no temperature, and only a served model
takes a response format, so those are dropped with a warning. The settings of DSPy's configured model and of
the metric's predictors are left out.
"""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn
from weakref import WeakSet

import dspy
from dspy import lm15
from dspy.utils import parallelizer
from dspy.utils.callback import BaseCallback
from tqdm import tqdm

from optikit.core.disk.secrets import hidden
from optikit.core.errors import Outage
from optikit.integrations.dspy.threads import context_in_threads
from optikit.metrics.output import Call
from optikit.models.awaiting import Threads
from optikit.models.calls import Halt
from optikit.models.messages import Message
from optikit.prompts.programs.llm import Llm, warn_once
from optikit.prompts.programs.rows import plain

KEPT_SETTINGS = ("temperature", "n", "num_generations", "response_format")
PROMPT_NAME = "_optikit_prompt"
"""The attribute that names a predictor's prompt. It outlasts the copies that BestOfN and Refine make."""


class _SetOfBars(WeakSet[Any]):
    remove = WeakSet.discard


class _ProgressBar(tqdm):
    """dspy.Parallel empties tqdm's set of bars, and another row that was just making its bar would raise.

    So once a row has run, DSPy makes these bars. They have a set of their own, and tqdm's is left alone.
    """

    _instances = _SetOfBars()


def kept_settings(lm: Any) -> dict[str, Any]:
    """Return the settings of a module's own model that still hold when the run's model takes its place."""
    settings = lm.kwargs if isinstance(lm, dspy.BaseLM) else {}
    return {key: settings[key] for key in KEPT_SETTINGS if settings.get(key) is not None}


class MeteredLM(dspy.BaseLM):
    """It knows no row, so any copy that DSPy makes of it answers for the row that calls it.

    Without `settings` it has those of the model in DSPy's context, which the module may have changed.
    """

    _cache_responses = False  # Even for a predictor that asks for DSPy's cache, which would mix up models.

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        super().__init__("optikit", cache=False, num_retries=0, engine=_Engine(), async_engine=_AsyncEngine())
        self._settings = None if settings is None else self.kwargs | settings

    @property
    def kwargs(self) -> dict[str, Any]:
        if self._settings is not None:
            return self._settings
        current = dspy.settings.lm
        has_none = isinstance(current, MeteredLM) and current._settings is None
        return dict.fromkeys(("temperature", "max_tokens")) | ({} if has_none else kept_settings(current))

    @kwargs.setter
    def kwargs(self, settings: dict[str, Any]) -> None:
        self._settings = settings


class _Engine:
    supports_response_schema = True

    @property
    def supported_params(self) -> set[str]:
        """JSONAdapter asks for a response format only of a model that says it takes one."""
        return {"response_format"} if _Calls.current().takes_format else set()

    def complete(self, request: lm15.Request) -> lm15.Response:
        return _Calls.current().respond(request)


class _AsyncEngine:
    async def complete(self, request: lm15.Request) -> lm15.Response:
        calls = _Calls.current()
        return await calls.threads.run(lambda: calls.respond(request))


class _Calls(BaseCallback):
    """The calls that DSPy makes for one row."""

    ABOUT_OTHER_MODELS: str
    takes_format = False

    def __init__(self, in_order: bool) -> None:
        self.threads = Threads(in_order)
        # The meter is in the row's context, which DSPy does not carry into its own threads.
        self._context = copy_context()
        self._failure: Outage | None = None
        self._has_ended = False

    @abstractmethod
    def _complete(self, messages: list[Message], config: lm15.Config) -> str: ...

    @staticmethod
    def current() -> "_Calls":
        if (calls := dspy.settings.get("optikit_calls")) is None or calls._has_ended:
            raise RuntimeError(
                "A predictor was called in a thread that no running row started, so its row is not known. "
                "Start the thread in `forward`, or use dspy.Parallel or a ThreadPoolExecutor."
            )
        return calls

    @contextmanager
    def metered(self, settings: Mapping[str, Any]) -> Iterator[None]:
        parallelizer.tqdm = SimpleNamespace(tqdm=_ProgressBar)
        callbacks = [*dspy.settings.callbacks, self]
        ours = dict(lm=MeteredLM({}), optikit_calls=self, callbacks=callbacks, trace=[], disable_history=True)
        try:
            # Rows run at once already. With one thread in each, its calls come in the same order every time.
            with dspy.context(**settings, **ours, num_threads=1), context_in_threads():
                yield
        finally:
            self._has_ended = True
            if self._failure:  # Whatever the user's code made of it.
                raise self._failure from None

    def respond(self, request: lm15.Request) -> lm15.Response:
        turns = [("system", request.system)] if request.system else []
        turns += [(turn.role, turn.parts) for turn in request.messages]
        messages = [{"role": role, "content": self._text(parts)} for role, parts in turns]
        text = self._context.copy().run(self._complete, messages, request.config)
        reply = lm15.Message.assistant(str(text))
        # The report counts the replies that were cut. DSPy would warn of each, and name the wrong option.
        return lm15.Response(
            id=None, model="optikit", message=reply, finish_reason="stop", usage=lm15.Usage()
        )

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if not isinstance(instance, MeteredLM):
            self._fail(self.ABOUT_OTHER_MODELS.format(instance.model))

    def _text(self, parts: Any) -> str:
        if isinstance(parts, str):
            return parts
        if others := [part.type for part in parts if not isinstance(part, lm15.TextPart)]:
            self._fail(
                f"A predictor was given {others[0]} content, and optikit sends only text. Leave it out."
            )
        return "".join(part.text for part in parts)

    def _fail(self, message: str) -> NoReturn:
        self._failure = self._failure or Outage(message)
        raise Halt  # DSPy swallows an `Exception` from a callback, and would go on with the call.


class ModuleCalls(_Calls):
    """A module's calls go to the study's model. Those of the predictors that are searched are traced."""

    ABOUT_OTHER_MODELS = (
        "The module calls {} itself, so the call would not count against the budget or any other cap. Keep "
        "that dspy.LM in an attribute of the module, or remove it, so that optikit can put the run's model "
        "in its place."
    )

    def __init__(self, llm: Llm) -> None:
        super().__init__(in_order=llm.model.batches)
        self._llm, self._trace, self._begun = llm, llm.trace, dict[str, Call]()
        self.takes_format = llm.model.served

    def _complete(self, messages: list[Message], config: lm15.Config) -> str:
        model, request = self._llm.model, self._llm.request
        if config.temperature and not model.samples:
            warn_once(f"{model.name} takes no temperature, so the module is measured without its own.")
        else:
            request = request._replace(temperature=config.temperature)
        if config.response_format and not self.takes_format:
            warn_once(f"{model.name} takes no response format, so the module is measured without its own.")
        elif config.response_format:
            request = request._replace(response_format=json.dumps(_for_openai(config.response_format)))
        return replace(self._llm, request=request).complete(messages)

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if name := vars(instance).get(PROMPT_NAME):
            self._trace.use(name)
            fields = instance.signature.input_fields
            # The tools are the same in every call, and are no part of an example.
            shown = {k: x for k, x in inputs["kwargs"].items() if k in fields and not _holds_tools(x)}
            self._begun[call_id] = call = Call(name, _as_json(shown), "")
            self._trace.calls.append(call)

    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if call_id in self._begun and isinstance(outputs, dspy.Prediction):
            self._begun[call_id].reply = _as_json(dict(outputs.items()))


class MetricCalls(_Calls):
    """A metric's calls go to the judge."""

    ABOUT_OTHER_MODELS = (
        "The metric calls {} itself, so the call would not count against any cap. Remove that dspy.LM, and "
        "name the model with judge_model."
    )

    def __init__(self, complete: Callable[[list[Message]], str]) -> None:
        super().__init__(in_order=True)
        self._ask_judge = complete

    def _complete(self, messages: list[Message], config: lm15.Config) -> str:
        return self._ask_judge(messages)

    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if isinstance(exception, dspy.AdapterParseError):  # The metric might catch this, and return 0.
            self._fail(
                f"The metric cannot read its judge's reply {hidden(exception.lm_response)!r:.100}. "
                "Change judge_model or the adapter."
            )


def _for_openai(form: Mapping[str, Any]) -> Mapping[str, Any]:
    if form["type"] != "json_schema":
        return form
    wrapped = {key: form[key] for key in ("name", "schema", "strict") if key in form}
    return {"type": "json_schema", "json_schema": {"name": "reply"} | wrapped}


def _holds_tools(value: Any) -> bool:
    return any(isinstance(x, dspy.Tool) for x in (value if isinstance(value, list) else [value]))


def _as_json(fields: dict[str, Any]) -> str:
    return json.dumps(plain(fields), ensure_ascii=False)
