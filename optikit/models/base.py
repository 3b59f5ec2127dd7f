"""What every kind of model is: its abilities, its one method, and the wrapper that pays for that method."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from optikit.core.disk.storage import Json, digest
from optikit.core.meter import NOTHING, Bill, Meter
from optikit.core.runtime.tally import tallied
from optikit.models.concurrent import for_each, pause
from optikit.models.messages import Request, Response, StatesRequest, prompt_key, said_in
from optikit.models.protocol import DirectCalls

if TYPE_CHECKING:
    import numpy as np

    from optikit.models.local.checkpoint import Checkpoint

DEFAULT_MODEL = "google/flan-t5-small"
UNKNOWN_CONTEXT = 10**9
# A limit that cut a reply is multiplied by this.
GROWTH = 4
# What is held for the reply of a function, which cannot be given a limit, when only a label is wanted.
LABEL_REPLY_TOKENS = 16

Compute = Callable[[Sequence[str], Request], list[Response]]


class RowRejected(Exception):
    """A server turned one prompt away at no cost. That may be its refusal, or a passing fault."""


class Model(DirectCalls):
    """A kind of model implements `compute`, and states its abilities. The rest of optikit calls `respond`."""

    name: str
    settings: Mapping[str, Any] = MappingProxyType({})
    """The options that its answers depend on, which results record."""
    scoring = "exact"
    """How labels are scored: by `exact` log-probabilities, by the `top-k` tokens, or from the `reply`."""
    writes = True
    """Whether it can write a reply, which free text needs."""
    samples = False
    """Whether it can draw a reply from a seed. Otherwise a proposer has only one reply to each request."""
    is_random = False
    """Whether its replies vary by chance even without a seed, so that each run's seed needs its own."""
    reads_turns = False
    """Whether it tells a system message, the user's turns and its own apart."""
    calls_tools = False
    """Whether it can be given a request's `tools`, and returns its calls as a reply's `tool_calls`."""
    shows_top_tokens = False
    """Whether it gives the likeliest next tokens, which a readout needs."""
    shows_states = False
    """Whether it has `views` and `respond_with_states`, which a readout of hidden states needs."""
    proposes = False
    """Whether it is taken to be able to propose instructions, and so has `as_helper`."""
    can_train = False
    """Whether a method may train a copy of its `checkpoint`."""
    batches = True
    """Whether it does best with many prompts in one call. Otherwise each may come from its own thread."""
    concurrency: int | None = None
    """If `compute` is to be given one prompt at a time, the most calls of it that may now run at once."""
    served = False
    """Whether it answers over a network."""
    meters_itself = False
    """Whether `compute` reports each request to the meter, as `ServedModel` and its wrappers do."""
    priced = False
    """Whether its requests have a price in money."""
    checkpoint: "Checkpoint | None" = None
    """Its weights, if it runs in this process."""
    trained_parameters: int | None = None

    # What each kind implements.

    @abstractmethod
    def compute(self, prompts: Sequence[str], request: Request) -> list[Response]:
        """Answer each prompt, with no thought for what has been paid for already."""

    @property
    @abstractmethod
    def identity(self) -> str | None:
        """Its key in the shared cache. With `None` its answers stay out of that."""

    @abstractmethod
    def count_tokens(self, prompts: Sequence[str]) -> list[int]: ...

    @abstractmethod
    def room(self, labels: Sequence[str], reply_tokens: int = 0) -> int:
        """Return the most tokens that a prompt can have, leaving room for the longest label or the reply."""

    # What a kind may implement.

    @property
    def source(self) -> Any:
        """The user's function, or the version of the weights, if a change makes stored runs out of date."""
        return None

    def prepare(self) -> None:
        """Get ready to answer, or raise `InputError` to say why that is impossible."""

    def forget(self) -> None:
        """Drop any texts that are kept between calls. Only speed depends on them."""

    def unload(self) -> None:
        """Free any weights until they are next needed."""

    def tokens_read(self, prompts: Sequence[str], request: Request) -> list[int]:
        """Return each prompt's tokens, with those of the request's tools."""
        of_tools = estimated_tokens(request.tools or "")
        return [count + of_tools for count in self.count_tokens(prompts)]

    def set_bfloat16_on_cpu(self, wanted: bool) -> None:
        """Choose the precision that stored runs had, unless the user has named one."""
        if self.checkpoint and self.checkpoint.set_bfloat16_on_cpu(wanted):
            self.unload()

    def longest_reply(self, prompts: Sequence[str]) -> int:
        """Return the most tokens that the limit on a reply to these prompts may grow to."""
        return 0

    def estimate(self, tokens: Sequence[int], labels: Sequence[str], reply_tokens: int) -> Bill:
        """Estimate what prompts of these lengths cost, in money and in tokens read and written."""
        return Bill(0.0, sum(tokens), len(tokens) * reply_tokens)

    def price_of(self, read: float, written: float) -> float | None:
        """Return what so many tokens cost, if the model has prices."""
        return None

    def request_fields(self) -> dict[str, Any]:
        """Return the fields that a request for a reply has beside its messages, if the model is served."""
        return {}

    def notes(self) -> list[str]:
        """Return what the user should know about how the model was asked, such as what it could not do."""
        return []

    def as_helper(self, name: str | None = None, **prices: float | None) -> "Model":
        """Return this model, or the one of that name on its server, without the task's system message."""
        raise NotImplementedError

    def views(self, depth: float = 1.0) -> tuple[str, ...]:
        """Return the names of hidden states that are spread through this share of its layers."""
        raise NotImplementedError

    def respond_with_states(
        self, prompts: Sequence[str], request: Request, wanted: StatesRequest
    ) -> "tuple[list[Response], dict[str, np.ndarray]]":
        """Return the responses, and an array [prompts, width] for each view."""
        raise NotImplementedError

    def was_misread(self, prompt: str, labels: Sequence[str]) -> bool:
        """Return whether 0.2.0 could store a wrong answer to this request, which so needs another key."""
        return False

    def _keys(self, prompts: Sequence[str], request: Request) -> list[str]:
        """Return each prompt's key in the store, a hash of all that its answer depends on."""
        model = self.identity or self.name
        return [digest(model, key, [*request.key.values()]) for key in self._prompt_keys(prompts, request)]

    def _prompt_keys(self, prompts: Sequence[str], request: Request) -> list[Json]:
        return [
            {"mended": prompt_key(x)} if self.was_misread(x, request.labels) else prompt_key(x)
            for x in prompts
        ]

    def _to_hold(self, tokens: int, limit: int) -> Bill:
        """Return the most that a prompt of this length should cost, with a reply of at most `limit`."""
        return Bill(0.0, tokens, limit)

    def _before_rows(self, request: Request) -> Request:
        """Return the request that each row is to be asked with."""
        return request

    def _after_rows(self, request: Request, responses: list[Response], any_rejected: bool) -> None:
        """Learn from the responses, including those that the store gave."""

    # The wrapper, which is the same for every kind.

    def respond(self, prompts: Sequence[str], request: Request, *, save: bool = False) -> list[Response]:
        """Answer each prompt from the current meter's store, or else compute it under that meter's caps.

        A model that takes one prompt at a time may pay for each, so its responses are saved as they arrive.
        Those of a batch are saved only with `save`, for a caller that keeps no record of them itself.
        """
        if not prompts:
            return []
        if self.concurrency:
            request = self._before_rows(request)
        with Meter.current().counting() as paid:
            if self.concurrency:
                responses = self._row_by_row(prompts, request)
            elif save:
                responses = self._saved_batch(prompts, request)
            elif request.labels:
                responses = self._metered(self.compute, prompts, request)  # The run caches their outputs.
            else:
                responses = self._cached_batch(prompts, request)
        return self._counted(prompts, responses, paid.tokens)

    def saved_response(self, prompt: str, request: Request) -> Response | None:
        """Return what an earlier call with `save` got for this prompt, if there was one."""
        [key] = self._keys([prompt], request)
        store = Meter.current().store
        return self._counted([prompt], [Response.from_json(store[key])])[0] if key in store else None

    def _counted(self, prompts: Sequence[str], responses: list[Response], paid: int = 0) -> list[Response]:
        """Count the tokens that the store has saved. An answer that was stored without them is measured."""
        responses = [
            x._replace(tokens=_usage(x, self.count_tokens([prompt])[0]).tokens) if x.tokens is None else x
            for prompt, x in zip(prompts, responses, strict=True)
        ]
        tokens, spare = sum(x.tokens or 0 for x in responses), max(x.spare for x in responses)
        Meter.current().count_stored(max(tokens - paid, 0), spare)
        return responses

    def _row_by_row(self, prompts: Sequence[str], request: Request) -> list[Response]:
        """No paid reply is lost, and no refused row stops the others."""
        store, keys = Meter.current().store, self._keys(prompts, request)
        prompt_of, is_cached = dict(zip(keys, prompts, strict=True)), self.identity is not None
        rejected: dict[str, Response] = {}

        def fetch(key: str) -> None:
            with store.turn_for(key):  # Another row of a program may be asking the same.
                if key not in store and not (is_cached and store.take_shared(key, is_random=self.is_random)):
                    buy(key)

        def buy(key: str) -> None:
            pause()  # The batch may have stopped during the wait for a turn.
            try:
                [response] = self._metered(self.compute, [prompt_of[key]], request)
            except RowRejected as why:
                rejected[key] = Response(refused=str(why))
                return
            store.save({key: response.to_json()})
            if is_cached and not response.refused:  # The server may change its mind.
                store.share(key, is_random=self.is_random)

        # A rejection costs nothing, so a second one tells a refusal from a passing fault.
        for _ in range(2):
            rejected.clear()
            unanswered = [key for key in prompt_of if key not in store]
            with tallied(fetch, len(unanswered)) as work:
                if self.concurrency != 1 or self.served:
                    for_each(work, unanswered, lambda: self.concurrency or 1)
                else:
                    for key in unanswered:  # The user's function may be bound to this thread.
                        work(key)
        responses = [rejected.get(key) or Response.from_json(store[key]) for key in keys]
        self._after_rows(request, responses, bool(rejected))
        return responses

    def _saved_batch(self, prompts: Sequence[str], request: Request) -> list[Response]:
        store, keys = Meter.current().store, self._keys(prompts, request)
        if new := {keys[n]: prompts[n] for n in store.missing(keys)}:
            responses = self._cached_batch(list(new.values()), request)
            store.save({key: response.to_json() for key, response in zip(new, responses, strict=True)})
        return [Response.from_json(store[key]) for key in keys]

    def _cached_batch(self, prompts: Sequence[str], request: Request) -> list[Response]:
        """A batch is cached whole, since its last digits depend on what it holds."""
        key = None
        if self.identity and not self.meters_itself:  # A wrapper of a served model leaves the caching to it.
            asked = self._prompt_keys(prompts, request)
            key = digest("responses", self.identity, asked, [*request.key.values()])
        stored = Meter.current().store.cached(
            key, lambda: [response.to_json() for response in self._fitted_batch(prompts, request)]
        )
        return list(map(Response.from_json, stored))

    def _fitted_batch(self, prompts: Sequence[str], request: Request) -> list[Response]:
        tokens = [0] * len(prompts)  # A reply that was cut counts too.

        def ask(positions: Sequence[int], limit: int) -> list[Response]:
            some = [prompts[n] for n in positions]
            again = self._metered(self.compute, some, request._replace(max_tokens=limit))
            for n, response in zip(positions, again, strict=True):
                tokens[n] += response.tokens or 0
            return again

        responses = ask(range(len(prompts)), request.max_tokens)
        if request.grow:
            grow(
                responses, request.max_tokens, lambda cut: self.longest_reply([prompts[n] for n in cut]), ask
            )
        return [response._replace(tokens=n) for response, n in zip(responses, tokens, strict=True)]

    def _metered(self, compute: Compute, prompts: Sequence[str], request: Request) -> list[Response]:
        meter = Meter.current()
        if self.meters_itself:  # A server may bill every attempt, so each is metered as it is sent.
            with meter.counting() as paid:
                responses = compute(prompts, request)
            return [x._replace(tokens=paid.tokens // len(prompts), spare=paid.spare) for x in responses]
        counts, limit = self.tokens_read(prompts, request), max(request.max_tokens, 1)
        if request.labels:
            limit = LABEL_REPLY_TOKENS if self.scoring == "reply" else 0
        holds = [self._to_hold(count, limit) for count in counts]
        most = sum(holds, NOTHING)
        # Replies seldom reach their limit, so near a cap a batch may still fit if it goes in parts.
        if limit and (half := len(prompts) // 2) and not meter.has_room(most):
            parts = prompts[:half], prompts[half:]
            return [response for part in parts for response in self._metered(compute, part, request)]
        with meter.holding(most) as settle:
            responses = compute(prompts, request)
            bills = list(map(_usage, responses, counts))
            settle(sum(bills, NOTHING))
        return [
            response._replace(tokens=bill.tokens, spare=max(held.tokens - bill.tokens, 0))
            for response, bill, held in zip(responses, bills, holds, strict=True)
        ]

    def _respond_directly(self, prompts: Sequence[str], request: Request) -> list[Response]:
        """A user's own call is no part of a run."""
        return self.compute(prompts, request)


def grow(
    responses: list[Response],
    limit: int,
    most: Callable[[list[int]], int],
    ask: Callable[[list[int], int], list[Response]],
) -> int:
    """Replace the replies that were cut by asking again with ever more room. Return the last limit.

    `most` gives the highest limit for some positions, and `ask` their responses under a limit.
    """
    cut = [n for n, response in enumerate(responses) if needs_room(response)]
    while cut and (larger := min(GROWTH * limit, most(cut))) > limit:
        again, limit, cut = zip(cut, ask(cut, larger), strict=True), larger, []
        for n, response in again:
            # If nothing was added, the model has a lower limit of its own.
            said = _written(response)
            is_stuck = response is responses[n] or (said and said == _written(responses[n]))
            if needs_room(response) and not is_stuck:
                cut.append(n)
            responses[n] = response
    return limit


def needs_room(response: Response) -> bool:
    return response.is_cut and response.logprobs is None


def _usage(response: Response, tokens_read: int) -> Bill:
    return response.usage or Bill(0.0, tokens_read, estimated_tokens(_written(response)))


def _written(response: Response) -> str:
    return "" if response.reply is None else said_in(response.reply.message)


def estimated_tokens(text: str) -> int:
    """Estimate a text's tokens where no tokenizer is at hand."""
    return -(-len(text.encode()) // 4)


def defused(text: str, control_tokens: re.Pattern[str]) -> str:
    """A zero-width space keeps text that spells a control token from being read as one."""
    return control_tokens.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)


def first_line(continuation: str) -> str:
    """A model that only continues text would go on to invent the next example."""
    return continuation.strip().partition("\n")[0].strip()
