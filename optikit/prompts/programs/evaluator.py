"""Runs a program on rows, and grades each output as it comes."""

import copy
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from optikit.core.budget import Spend
from optikit.core.disk.secrets import hidden
from optikit.core.disk.storage import Json, digest
from optikit.core.errors import Outage
from optikit.core.meter import NOTHING, Bill, Meter
from optikit.core.user_code.tracebacks import description_of, traceback_of
from optikit.data.task import Example
from optikit.metrics.form import form_of, shapes_in
from optikit.metrics.judge import Judging
from optikit.metrics.output import Output, tokens_in_replies
from optikit.metrics.score import Score
from optikit.models.awaiting import called, is_async
from optikit.models.base import Model, estimated_tokens
from optikit.models.calls import Caller, for_each_row
from optikit.models.messages import Request
from optikit.prompts.programs.client import client_for, require_a_server
from optikit.prompts.programs.grading import Grader
from optikit.prompts.programs.llm import Llm, Prompts, Trace
from optikit.prompts.programs.program import Program
from optikit.prompts.programs.rows import plain, row_of
from optikit.prompts.programs.task import ProgramTask
from optikit.prompts.text_evaluator import Save, TextEvaluator

log = logging.getLogger(__name__)

# The first limit on a reply, which grows if it cuts one.
FIRST_REPLY_TOKENS = 256
ERROR_CHARACTERS = 1000
# The names of the errors by which a program's own client says that its service is down.
OUTAGES = {
    "APIConnectionError",
    "AuthenticationError",
    "InternalServerError",
    "PermissionDeniedError",
    "RateLimitError",
    "ServiceUnavailableError",
}
# One row may be the cause of these, so they are an outage only if most rows raise them.
NETWORK_ERRORS = {"ConnectionError", "Timeout", "TimeoutError", "TransportError", "URLError"}
# The keys of what a run saves beside its replies, so that a resumed one knows them too.
LOWEST, START_SHAPES = "the lowest score", "the shapes of the start's replies"
UNSEEN = (
    "The program calls its model through its own client, so those tokens are not counted, and no cap on "
    "money or tokens covers them. To have them counted, give the program a parameter `client`, and use that."
)


@dataclass
class ProgramEvaluator(TextEvaluator[Program]):
    task: ProgramTask
    model: Model | None
    """The study's model, unless the program has its own client."""
    at_once: int
    reply_tokens: int | None = None
    grader: Grader | None = None
    """Without one, as for `predict`, outputs have no score."""
    judging: Judging | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """A hash of each of the user's functions, by what it is."""
    start: Program | None = None

    _have_worked: set[tuple[Program, bool]] = field(default_factory=set, init=False)
    """The candidates that have run on a row without an error, with whether that was in the search."""

    cached_by_row = True
    """Nothing tells when a program's tools change, so only its model's replies are cached between runs."""

    @property
    def identity(self) -> str | None:
        return self.model.identity if self.model else None

    def candidate_key(self, candidate: Program) -> str:
        return digest(candidate.to_json())

    def example_key(self, example: Example) -> str:
        return f"{row_of(example).id} {row_of(example).repeat}"

    def price(self, candidate: Program, examples: Sequence[Example]) -> Spend:
        """Guess that a row calls each prompt once. The run learns better, and the meter holds each call."""
        if not self.model:
            return Spend()
        shown = (text for x in candidate.prompts for demo in x.examples for text in (demo.input, demo.reply))
        prompts = sum(map(estimated_tokens, (*candidate.texts.values(), *shown)))
        tokens = sum(prompts + estimated_tokens(example.input) for example in examples)
        return Spend(tokens=tokens, money=self.model.price_of(tokens, 0) or 0.0)

    def estimate(self, candidate: Program, rows: Sequence[Example]) -> Bill:
        return NOTHING  # What a row will ask is not known before one has run.

    def model_for(self, candidate: Program) -> Model | None:
        return self.model

    def prepare(self, candidate: Program) -> None:
        if "client" in self.task.takes:
            require_a_server(self.model)
        if self.model:
            self.model.prepare()

    def tokens_read(
        self, candidate: Program, rows: Sequence[Example], outputs: Sequence[Output]
    ) -> list[int]:
        return [output.tokens_read for output in outputs]

    def remarks(self, best: Program, before: Sequence[Output], after: Sequence[Output]) -> list[str]:
        found = [self.task.about_use(best, [*before, *after]), _about_errors(before, after)]
        if cut := sum(output.cut for output in after):
            fix = " Raise --reply-tokens, or drop it." if self.reply_tokens else ""
            found.append(
                f"In {cut} of {len(after)} test runs the program was given a reply that was cut short.{fix}"
            )
        if self.task.has_unseen_calls:
            found.append(UNSEEN)
        return [remark for remark in found if remark] + (self.model.notes() if self.model else [])

    def _is_start(self, candidate: Program) -> bool:
        return candidate == self.start

    def _scope(self, candidate: Program, in_search: bool) -> Json:
        """After the user's code is edited, a test must not set its new outputs against its old ones."""
        versions = self.versions if self.versions and not in_search else False
        scope: list[Json] = [self.candidate_key(candidate), versions]
        if self.identity:  # A server may put another model behind the same name.
            scope.append(self.identity)
        if "client" in self.task.takes:  # It sets its own temperature, so its rows may vary by seed.
            scope.append(Meter.current().store.seed)
        return scope

    def _run(self, candidate: Program, rows: Sequence[Example], in_search: bool) -> list[Output]:
        outputs = super()._run(candidate, rows, in_search)
        errors = [output.exception for output in outputs if output.exception]
        _require_a_network(errors, len(outputs))
        if len(errors) < len(outputs):
            self._have_worked.add((candidate, in_search))
        must_work = self._is_start(candidate) or not in_search
        if errors and must_work and (candidate, in_search) not in self._have_worked:
            raise Outage(
                f"The program raised an error on all {len(outputs)} rows. Fix it, and run "
                f"again.\n{traceback_of(errors[0])}"
            ) from errors[0]
        return _with_errors_scored(outputs) if self.grader else outputs

    def _answer(self, candidate: Program, rows: Sequence[Example], save: Save | None) -> list[Output]:
        """Each row is saved as it ends. One that raised is not, so that it runs again once it is mended."""
        outputs = [Output()] * len(rows)

        def run(position: int, caller: Caller) -> None:
            outputs[position] = output = self._run_row(candidate, rows[position], caller)
            if save and not (output.exception or caller.failure):
                save({position: output})

        if self.judging:
            self.judging.connect()
        for_each_row(run, len(rows), self.at_once)
        return outputs

    def _as_searched(self, sent: Program, rows: Sequence[Example], outputs: list[Output]) -> list[Output]:
        saved, shapes = Meter.current().store, shapes_in(outputs)
        if self._is_start(sent):
            if remark := self.task.about_use(sent, outputs):
                log.warning("%s", remark)
            if START_SHAPES not in saved:
                saved.save({START_SHAPES: shapes})
            return outputs
        for name, before in saved.get(START_SHAPES, {}).items():
            if (form := form_of(before)) and form.is_lost(before, shapes.get(name, [])):
                feedback = f"The replies for {name} must stay JSON, with the keys {sorted(form.keys)}."
                return [replace(output, score=Score(saved[LOWEST], feedback)) for output in outputs]
        return outputs

    def _run_row(self, candidate: Program, example: Example, caller: Caller) -> Output:
        task, row = self.task, row_of(example)
        trace, caller.repeat = Trace(candidate.without_row(row.id)), row.repeat
        offered: dict[str, Any] = {"row": copy.deepcopy(row.value), "prompts": Prompts(trace)}
        if self.model:
            request = Request(max_tokens=self.reply_tokens or FIRST_REPLY_TOKENS, grow=not self.reply_tokens)
            offered["llm"] = Llm(trace, self.model, caller, request, task.max_calls)
        by_position = [offered["row"]] if task.row_by_position else []
        error: BaseException | None = None
        try:
            with ExitStack() as stack:
                if "client" in task.takes:
                    offered["client"] = stack.enter_context(
                        client_for(offered["llm"], is_async(task.function))
                    )
                value = called(task.function, *by_position, **{name: offered[name] for name in task.takes})
        except (Outage, KeyboardInterrupt):
            raise
        except BaseException as raised:
            error = raised
        if caller.failure:
            raise caller.failure
        if error and _is_among(error, OUTAGES):
            raise Outage(
                f"The program's own client got no answer from its server.\n{traceback_of(error)}"
            ) from error
        if not error and isinstance(value, Iterator | AsyncIterator):
            error = TypeError("The program yields its output. Return it whole.")
        if trace.passed_limit:
            error = RuntimeError(
                f"The row made more than {task.max_calls} calls, which is the task's max_calls."
            )
        written = tokens_in_replies(trace.calls)
        output = Output(
            calls=trace.calls,
            used=sorted(trace.used),
            # The model's own count includes its chat template, which can be most of a request with tools.
            tokens_read=max(caller.tokens - written, 0) or sum(trace.tokens),
            tokens_written=written,
            cut=trace.cut,
            refused=trace.refused,
        )
        if error:
            output.error = description_of(error)[:ERROR_CHARACTERS]
            # It is not saved, and so its secrets are hidden here.
            output = replace(Output.from_json(hidden(output.to_json())), exception=error)
        else:
            output.answer = plain(value)
            output.score = self._graded(value, example, caller)
        output.all_tokens = caller.tokens
        return output

    def _graded(self, value: Any, example: Example, caller: Caller) -> Score | None:
        try:
            return self.grader(value, example, self.judging, caller) if self.grader else None
        except Outage:
            raise
        except Exception as error:
            raise Outage(
                f"The metric raised an error on the output {hidden(plain(value))!r:.100}. Fix it, and run "
                f"again.\n{traceback_of(error)}"
            ) from error


def _with_errors_scored(outputs: Sequence[Output]) -> list[Output]:
    """A row that raised scores 0, or the lowest score so far on a scale of penalties."""
    saved = Meter.current().store
    scores = [output.score.value for output in outputs if output.score is not None]
    lowest = min([saved.get(LOWEST, 0.0), *scores])
    saved.save({LOWEST: lowest})
    return [
        replace(output, score=Score(lowest, f"The program raised {output.error}")) if output.error else output
        for output in outputs
    ]


def _require_a_network(errors: Sequence[BaseException], rows: int) -> None:
    down = [error for error in errors if _is_among(error, NETWORK_ERRORS)]
    if 2 * len(down) > rows:
        raise Outage(f"The program cannot reach a server on most rows.\n{traceback_of(down[0])}") from down[0]


def _about_errors(before: Sequence[Output], after: Sequence[Output]) -> str | None:
    errors, at_start = (Counter(x.error for x in outputs if x.error) for outputs in (after, before))
    if not (errors or at_start):
        return None
    [(commonest, _)] = (errors or at_start).most_common(1)
    return (
        f"The program raised on {errors.total()} of {len(after)} test runs ({at_start.total()} with "
        f"the original prompts), which get the lowest score. The commonest error is {commonest}"
    )


def _is_among(error: BaseException, names: set[str]) -> bool:
    return not names.isdisjoint(kind.__name__ for kind in type(error).__mro__)
