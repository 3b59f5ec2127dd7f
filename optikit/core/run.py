"""The run: a method's only way to learn anything."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from optikit.core.budget import Budget, Restart, Spend, Stop, StopReason
from optikit.core.disk.secrets import hidden
from optikit.core.disk.storage import Json, digest
from optikit.core.disk.weights import Weights, WeightStore
from optikit.core.errors import Outage
from optikit.core.evaluations import Evaluation, Evaluations
from optikit.core.evaluator import Concurrent, Evaluator, Helper
from optikit.core.journal import Journal, Record
from optikit.core.measurement import Measurement
from optikit.core.meter import Bill, Meter
from optikit.core.problem import Domain
from optikit.core.space import Space
from optikit.core.spending.account import Account, PlannedTest

PASSES_OVER_INHERITED = 3
RESTARTED = (
    "The resumed search asked for other things than before, because the method, a library, the processor or "
    "the budget has changed. So it went on from the best candidate so far, and kept all that it had paid for."
)
OVER_BUDGET = (
    "Earlier attempts have paid for more than this budget. This is the best that they found within it."
)


@dataclass(frozen=True)
class Incumbent:
    """The best candidate so far, which the run returns if it stops now."""

    candidate: Any
    score: float | None = None
    """Its score by the objective that chose it."""
    steps: tuple[Json, ...] = ()
    spent: Spend = field(default=Spend(), compare=False)
    """What the search had used when this became the best."""


@dataclass(frozen=True)
class Progress:
    """The state of a run, which a `monitor` function is given after each request.

    Example:
        def show(title, progress):
            print(title, progress.spent.queries, progress.score)

        result = optikit.optimize(budget=300, monitor=show)
    """

    spent: Spend
    """The queries, tokens, seconds, money and helper calls that the search has used."""
    budget: Budget
    """The run's caps."""
    incumbent: Incumbent
    """The best candidate so far, as its `candidate`, with the `steps` that led to it."""
    score: float | None
    """The best candidate's score, in the user's own direction, or `None` if it has none yet."""
    ended: bool
    """Whether the search is over."""


Monitor = Callable[[str, Progress], None]
"""A function that is called with a run's title and its progress after each request."""


def request_key(evaluator: Evaluator, candidate_key: str, example_keys: Sequence[str]) -> str | None:
    """Return a request's key in the shared cache, or `None` if it must not be cached."""
    identity = None if evaluator.cached_by_row else evaluator.identity
    return identity and digest(identity, candidate_key, list(example_keys))


class Run:
    """What a method's `search` is given, and its only way to learn how good a candidate is.

    The method asks the run to `score` or `evaluate`, and may `recommend` a result. The run charges the
    budget, keeps the journal, and ends the search when the budget is spent.

    Example:
        class Guess(optikit.Method):
            def search(self, run):
                while True:
                    run.score(run.space.sample(run.rng))

        result = optikit.minimize(abs, optikit.Float(-1, 1), Guess(), budget=20)
    """

    _max_free_in_a_row = 1000
    _free_until_stuck = 10

    def __init__(
        self,
        problem: Any,
        evaluator: Evaluator,
        budget: Budget,
        seed: int,
        journal: Journal,
        meter: Meter,
        on_progress: Callable[[Progress], None] | None = None,
        weights: WeightStore | None = None,
        give_up: Callable[[Evaluation], str | None] | None = None,
        test: PlannedTest | None = None,
        merit: Callable[[Any, float], float] = lambda _, score: score,
    ) -> None:
        self.problem = problem
        """The `Problem`: the start, the score set and the objective."""
        self.first_start = problem.start
        """The candidate that the run began from. After a restart, the problem's start is the best so far."""
        self.seed = seed
        """The run's seed, for a library that needs a number and not `rng`."""
        self.rng = np.random.default_rng(seed)
        """The NumPy generator from which a method must draw all its randomness."""
        self.incumbent = Incumbent(problem.start)
        """The best candidate so far, as its `candidate` and its `score`."""
        self.incumbents: list[tuple[int, Incumbent]] = []
        """Each candidate that has been the best, with the queries spent by then."""
        self.planned_by_budget = False
        """Whether the method has read `remaining`, so that another budget would make another search."""
        self.figures: dict[str, float] = {}
        """Numbers that the method wants in its result, by name."""
        self.remarks: list[str] = []
        """Sentences that the method wants in its result."""
        self._stop: Stop | None = None
        self._evaluator, self._budget = evaluator, budget
        self._journal, self._meter, self._weights = journal, meter, weights
        self._on_progress, self._give_up, self._merit = on_progress, give_up, merit
        self._account = Account(budget, problem, evaluator, journal, meter, test or PlannedTest())
        self._score_keys = [evaluator.example_key(example) for example in problem.examples]
        self._positions = {key: position for position, key in enumerate(self._score_keys)}
        self.evaluations = Evaluations(problem, self._score_keys)
        self._replies: dict[str, Json] = {}
        self._recommended = self._training = self._in_on_score = False
        self._concurrent = evaluator if isinstance(evaluator, Concurrent) else None
        self._recorded_as: dict[str, Json] = {}
        """The journal's candidates, by the keys of those that differ from them only by rounding."""
        self._inherited: Incumbent | None = None
        """The best candidate when the search was restarted, if it was."""
        self._not_asked_since: set[str] = set()
        """The keys of the inherited candidates. The first request for one is free, but is no repeat."""
        self._batch_faults: list[str] | None = None
        """While a batch is being paid for, the faults that will end the run after it."""
        self._free_in_a_row = self._inherited_count = 0

    @property
    def space(self) -> Space:
        """The space to search, whose points `score` takes."""
        return self._domain.space

    @property
    def start(self) -> Any:
        """The point of `space` to begin from."""
        return self._domain.start

    @property
    def starts(self) -> tuple[Any, ...]:
        """Points to score before any other: the original prompt, or any that the user gave.

        Those whose values are known already are among them, and scoring those is free.
        """
        return self._domain.starts

    @property
    def spent(self) -> Spend:
        """What the search has used: its `queries`, `tokens`, `seconds`, `money` and `helper_calls`."""
        return self._account.spent

    @property
    def remaining(self) -> int:
        """The number of queries that the tightest cap still allows, if each costs as one about the start."""
        self.planned_by_budget = True
        return int(self._account.affordable(self.problem.start))

    def price(self, candidate: Any) -> float:
        """Return how much of `remaining` one query about this candidate would take.

        It is 1 if the queries are the tightest cap. Under a cap on tokens, money or time, a prompt that is
        three times as long as the start takes about 3, or more if that cap must also cover its test.
        """
        self.planned_by_budget |= self._account.needs_forecasts
        of_start, own = map(self._account.affordable, (self.problem.start, candidate))
        return of_start / own if of_start and own else of_start + 1

    @property
    def remaining_tokens(self) -> float:
        """The number of tokens that are left, or infinity if they have no cap."""
        self.planned_by_budget = True
        return min(self._account.left("tokens"), self._account.left("total_tokens"))

    @property
    def remaining_helper_calls(self) -> int | None:
        """The number of helper calls that are left, or `None` if they have no cap."""
        self.planned_by_budget = True
        return None if self._budget.helper_calls is None else int(self._account.left("helper_calls"))

    @property
    def idle_helper_calls(self) -> int:
        """The helper calls since the last query, which grow while a helper yields nothing new to score."""
        return self._account.idle_helper_calls

    @property
    def workers(self) -> int:
        """The number of calls that can be made at once. It may change where a run was resumed."""
        return self._journal.workers(self._concurrent.worker_count) if self._concurrent else 1

    @property
    def batch_size(self) -> int:
        """The number of points that keep the workers busy, if they are given to `score_many` together."""
        return math.ceil(self.workers / max(len(self._score_keys), 1))

    def is_stuck(self) -> bool:
        """Return whether the last 10 requests were all repeats, so that the method should look elsewhere."""
        return self._free_in_a_row >= self._free_until_stuck

    def is_scored(self, point: Any) -> bool:
        """Return whether the run has paid for this point on any example."""
        known = self.evaluations.by_key.get(self._identified(self.space.decode(point))[0])
        return bool(known and known.outputs)

    def measured(self, point: Any) -> Measurement | None:
        """Return the objectives and constraints of a point that was scored, or `None` if it failed.

        It is free. A `score` is the first objective alone, or far below any other if a constraint is broken.
        """
        return self.evaluations.measured(*self._identified(self.space.decode(point)))

    def evaluate(self, candidates: Sequence[Any], examples: Sequence[Any] | None = None) -> list[list[Json]]:
        """Return each candidate's raw outputs on the examples, or on the whole score set."""
        examples, keys = self._keyed(examples)
        return self._in_batches(
            candidates, lambda x: x, examples, lambda x: self._request(x, examples, keys, None)
        )

    def score(self, point: Any, examples: Sequence[Any] | None = None) -> float:
        """Return the problem's objective at a point of `space`. Higher is better, for `minimize` too."""
        candidate, (examples, keys) = self.space.decode(point), self._keyed(examples)
        return self.problem.score(candidate, examples, self._request(candidate, examples, keys, point))

    def score_many(
        self,
        points: Iterable[Any],
        examples: Sequence[Any] | None = None,
        on_score: Callable[[Any, float], object] | None = None,
    ) -> list[float]:
        """Return the `score` of each point, in order. With workers, several are computed at once.

        The budget can end part-way. So a method that calls `recommend` does it in `on_score`, which is given
        each point and its score as soon as that is paid for. `on_score` must not score points itself.
        """

        def request(point: Any) -> float:
            score = self.score(point, examples)
            if on_score:
                self._in_on_score = True
                try:
                    on_score(point, score)
                finally:
                    self._in_on_score = False
            return score

        return self._in_batches(points, self.space.decode, examples, request)

    def recommend(self, candidate: Any, score: float | None = None, steps: Sequence[Json] = ()) -> None:
        """Make this candidate the run's result, with its score and the steps that led to it, if any."""
        self._raise_if_stopped()
        if self._recorded_as:
            _, candidate = self._identified(candidate)
        if self._inherited:
            steps = (*self._inherited.steps, *steps)
        self._journal.recommend(self._evaluator.encode(candidate), score=score, steps=list(steps))
        self._recommended = True
        self._set_best(Incumbent(candidate, score, tuple(steps)))
        self._report()

    def ask(self, helper: Helper, request: Json) -> Json:
        """Return a helper's reply. It costs a helper call, and no queries."""
        self._raise_if_stopped()
        request = hidden(request)
        self._meter.purpose = "helper"  # Its `identity` may already take a trial request.
        # Not drawn from `rng`, so that a helper's luck does not move the method's.
        seed = int(digest(self.seed, self.spent.helper_calls)[:8], 16) if helper.samples else 0
        key = digest(helper.identity, request, seed)
        if key in self._replies:
            self._count_free()
            return self._replies[key]
        if self._budget.helper_calls is None and self.idle_helper_calls >= helper.patience:
            why = f"{self.idle_helper_calls:,} helper calls in a row led to no query."
            self._end(Stop(StopReason.EXHAUSTED, f"{why} To allow more, give --max-helper-calls."))
        about = {"event": "ask", "key": key, "helper": helper.identity, "request": request}
        with self._paying() as account:
            if paid := self._journal.reply_to(key):
                self._replies[key] = account.claim(paid)
            else:
                price = Spend(helper_calls=1)
                self._replies[key] = account.buy(about, price, lambda: hidden(helper.reply(request, seed)))
        return self._replies[key]

    def charge(self, queries: int, tokens: int = 0) -> None:
        """Pay for a training step before it runs. If the budget has no room for it, the run ends."""
        self._raise_if_stopped()
        if queries < 1 or tokens < 0:
            raise ValueError(f"A step costs at least 1 query and 0 tokens, not {queries} and {tokens}.")

        def count() -> None:
            self._meter.purpose = "search"
            self._meter.require_room(Bill(tokens_read=tokens))
            self._meter.pay(Bill(tokens_read=tokens))

        with self._paying() as account:
            account.buy({"event": "charge"}, Spend(queries, tokens), count)
        self._training = True
        self._report()

    def store(self, weights: Weights, replacing: str | None = None) -> str:
        """Save trained weights and return their name. Those that `replacing` names are deleted."""
        self._raise_if_stopped()
        if self._weights is None:
            raise RuntimeError("This problem's candidates have no weights.")
        name = self._weights.put(weights)
        if replacing not in (None, name):
            self._weights.drop(str(replacing))
        return name

    def resume(self) -> None:
        """Take over the known values, and what was paid for before the last restart. optikit calls this."""
        for candidate, output in self.problem.known:
            self._learn(candidate, dict.fromkeys(self._score_keys, output))
            self._inherited = self.incumbent
        for record in self._journal.inherited:
            if not self._account.has_room_for([record]):  # A lowered budget holds, as it does in a replay.
                self._end(Stop(StopReason.BUDGET, OVER_BUDGET))
            self._take_over([record])
        if self._inherited is None:
            return
        if any(x["event"] == "restart" and not x.get("planned") for x in self._journal.inherited):
            self.remarks.append(RESTARTED)
        if self.incumbents:
            scored = [x.candidate for x in self.evaluations.by_key.values() if x.score is not None]
            self.problem = self.problem.starting_from(self._inherited.candidate, scored)
        # From the old seed, a method would draw the same candidates again.
        self.seed = int(digest(self.seed, self.spent.queries + len(self.problem.known))[:7], 16)
        self.rng = np.random.default_rng(self.seed)
        self._not_asked_since = set(self.evaluations.by_key)
        self._inherited_count = len(self._not_asked_since)

    def finish(self, stop: Stop) -> Stop:
        """End the run. optikit calls this, not a method. A stop that the method swallowed still counts."""
        self._stop = self._stop or stop
        if isinstance(self._stop, Restart):
            return self._stop
        if self._stop.reason != StopReason.FAILED:
            # The method may now end sooner than it did. A budget that was lowered leaves the rest out.
            if self._stop.message != OVER_BUDGET and self._account.has_room_for(self._journal.unclaimed):
                self._take_over(self._journal.unclaimed)
            self._keep_inherited_if_better()
        self._account.close(self._training)
        self._report()
        return self._stop

    @cached_property
    def _domain(self) -> Domain:
        return self.problem.domain(self.ask)

    def _keyed(self, examples: Sequence[Any] | None) -> tuple[Sequence[Any], list[str]]:
        if examples is None:
            return self.problem.examples, self._score_keys
        return examples, [self._evaluator.example_key(example) for example in examples]

    def _in_batches(
        self,
        items: Iterable[Any],
        decode: Callable[[Any], Any],
        examples: Sequence[Any] | None,
        request: Callable[[Any], Any],
    ) -> list[Any]:
        """Make a request for each item, in order, while the workers compute ahead within each batch."""
        if self._concurrent is None:
            return list(map(request, items))
        answers: list[Any] = []
        waiting, calls_each = list(items), max(len(self._keyed(examples)[0]), 1)
        while len(answers) < len(waiting):
            self._raise_if_stopped()
            batch = waiting[len(answers) : len(answers) + math.ceil(self.workers / calls_each)]
            if len(batch) == 1 or self._journal.replaying:
                answers.append(request(batch[0]))
                continue
            faults: list[str] = []
            try:
                self._concurrent.expect(self._approved(map(decode, batch), examples))
                self._batch_faults = faults
                answers += map(request, batch)
            except Stop:
                if not faults:
                    raise
            finally:
                self._batch_faults = None
            if faults:
                self._end(Stop(StopReason.FAILED, faults[0]))
        return answers

    def _approved(
        self, candidates: Iterable[Any], examples: Sequence[Any] | None
    ) -> list[tuple[Any, Sequence[Any]]]:
        """Return the unpaid requests of a batch, up to the first that the budget has no room for."""
        examples, keys = self._keyed(examples)
        requests: list[tuple[Any, Sequence[Any]]] = []
        total = Spend()
        for key, candidate in dict(map(self._identified, candidates)).items():
            paid = self.evaluations.by_key[key].outputs if key in self.evaluations.by_key else {}
            if new := list({k: x for k, x in zip(keys, examples, strict=True) if k not in paid}.values()):
                total += self._account.expected(self._evaluator.price(candidate, new) + Spend(len(new)))
                try:
                    self._account.approve(total)
                except Stop as stop:
                    if not requests:
                        self._end(stop)
                    break
                requests.append((candidate, new))
        return requests

    def _request(self, candidate: Any, examples: Sequence[Any], keys: list[str], point: Any) -> list[Json]:
        self._raise_if_stopped()
        if self._in_on_score:  # The rest of the batch is running, on budget that it has not yet been charged.
            raise RuntimeError("on_score cannot score a point. Do that after score_many has returned.")
        self._meter.purpose = "search"
        key, identified = self._identified(candidate)
        if point is candidate or self.problem.candidates_are_points:
            point = identified
        candidate, evaluation = identified, self.evaluations.open(key, identified, point)
        unpaid = {
            k: example for k, example in zip(keys, examples, strict=True) if k not in evaluation.outputs
        }
        if unpaid:
            self._complete(key, candidate, evaluation, unpaid)
        former = self.evaluations.best
        self.evaluations.score(evaluation, candidate)
        if (best := self.evaluations.best) is not former and best and not self._recommended:
            self._set_best(Incumbent(best.candidate, best.score))
        if key in self._not_asked_since:
            self._not_asked_since.remove(key)
        elif not unpaid:
            self._count_free()
        self._report()
        return [evaluation.outputs[key] for key in keys]

    def _identified(self, candidate: Any) -> tuple[str, Any]:
        """Return a candidate's key and the candidate, or those of the recorded one that it nearly is."""
        evaluator, journal = self._evaluator, self._journal
        key = evaluator.candidate_key(candidate)
        if journal.replaying and key not in self._recorded_as and key not in self.evaluations.by_key:
            stored = evaluator.encode(candidate)
            if not journal.requests_for(stored):
                record = journal.first_candidate(partial(self.problem.differs_by_rounding, stored))
                if record:
                    self._recorded_as[key] = record["candidate"]
        if key in self._recorded_as:
            candidate = self.problem.from_json(self._recorded_as[key])
            return evaluator.candidate_key(candidate), candidate
        return key, candidate

    def _complete(self, key: str, candidate: Any, evaluation: Evaluation, unpaid: dict[str, Any]) -> None:
        """Add the outputs on these examples, from the journal if it has them."""
        evaluator, outputs = self._evaluator, evaluation.outputs
        stored = evaluator.encode(candidate)
        if self._journal.replaying:
            for paid in self._journal.requests_for(self._recorded_as.get(key, stored)):
                keys = self._example_keys(paid.record, unpaid)
                if any(k in unpaid and k not in outputs for k in keys):
                    with self._paying() as account:
                        outputs.update(zip(keys, account.claim(paid, candidate), strict=True))
            unpaid = {k: example for k, example in unpaid.items() if k not in outputs}
        fault = None
        if unpaid:
            new, keys = list(unpaid.values()), list(unpaid)
            named = [self._positions.get(k, k) for k in keys]
            compute = partial(evaluator.outputs, candidate, new)
            with self._paying() as account:
                bought = account.buy(
                    {"event": "request", "candidate": stored, "examples": named},
                    evaluator.price(candidate, new) + Spend(len(new)),
                    partial(self._meter.store.cached, request_key(evaluator, key, keys), compute),
                    candidate,
                    timed=self._batch_faults is None,
                )
            outputs.update(zip(keys, bought, strict=True))
            # Only a new output's fault stops a run, so that it can resume when the cause is mended.
            fault = self.problem.fault(bought)
        evaluation.queries = self.spent.queries
        if fault:
            if self._batch_faults is None:
                self._end(Stop(StopReason.FAILED, fault))
            self._batch_faults.append(fault)  # The batch's other calls have begun, and must be paid for.
        if self._give_up and (why := self._give_up(evaluation)):
            self._end(Stop(StopReason.EXHAUSTED, why))

    def _example_keys(self, request: Record, asked: Iterable[str] = ()) -> list[str]:
        """A record names an example by its place in the score set, or else by its key without secrets."""
        others = {hidden(key): key for key in asked if key not in self._positions}
        return [self._score_keys[x] if isinstance(x, int) else others.get(x, x) for x in request["examples"]]

    @contextmanager
    def _paying(self) -> Iterator[Account]:
        """Whatever keeps the account from paying ends the run, in a way that no library can swallow."""
        try:
            yield self._account
        except Stop as stop:
            self._end(stop)
        except Outage as outage:
            self._end(Stop(StopReason.FAILED, str(outage), outage))
        self._free_in_a_row = 0

    def _take_over(self, records: Iterable[Record]) -> None:
        """Count records that the search has not asked for, and learn what they hold."""
        for record in records:
            candidate = self.problem.from_json(record["candidate"]) if "candidate" in record else None
            self._account.count(record, candidate if record["event"] == "request" else None)
            match record["event"]:
                case "request":
                    self._learn(
                        candidate, dict(zip(self._example_keys(record), record["answer"], strict=True))
                    )
                case "ask":
                    self._replies[record["key"]] = record["answer"]
                case "recommend":
                    self._set_best(Incumbent(candidate, record["score"], tuple(record["steps"])))
                case "restart":
                    self._keep_inherited_if_better()
                    self._inherited = self.incumbent

    def _learn(self, candidate: Any, outputs: dict[str, Json]) -> None:
        point = candidate if self.problem.candidates_are_points else None
        evaluation = self.evaluations.open(self._evaluator.candidate_key(candidate), candidate, point)
        for example, output in outputs.items():  # A known value comes first, and corrects a trial.
            evaluation.outputs.setdefault(example, output)
        evaluation.queries = self.spent.queries
        former = self.evaluations.best
        self.evaluations.score(evaluation, candidate)
        if (best := self.evaluations.best) is not former and best:
            self._set_best_if_better(Incumbent(best.candidate, best.score))

    def _keep_inherited_if_better(self) -> None:
        if self._inherited:
            self._set_best_if_better(self._inherited)

    def _set_best_if_better(self, rival: Incumbent) -> None:
        """Compare by the problem's objective, since a method's own scores may be of another kind."""
        held, offered = (
            self.evaluations.known_score(self._evaluator.candidate_key(x.candidate), x.candidate)
            for x in (self.incumbent, rival)
        )
        if offered is None:
            return
        if (
            held is None
            or not self.incumbents
            or self._merit(rival.candidate, offered) > self._merit(self.incumbent.candidate, held)
        ):
            self._set_best(rival)

    def _set_best(self, incumbent: Incumbent) -> None:
        self.incumbent = replace(incumbent, spent=self.spent)
        self.incumbents.append((self.spent.queries, self.incumbent))

    def _count_free(self) -> None:
        self._free_in_a_row += 1
        if self.evaluations.complete >= self.problem.size:
            self._end(
                Stop(StopReason.EXHAUSTED, f"All {self.evaluations.complete:,} points have been scored.")
            )
        # Each optimizer of a chain may go through all the points that the run began with.
        if self._free_in_a_row >= self._max_free_in_a_row + PASSES_OVER_INHERITED * self._inherited_count:
            self._end(Stop(StopReason.EXHAUSTED, f"{self._free_in_a_row:,} requests in a row were repeats."))

    def _end(self, stop: Stop) -> NoReturn:
        self._stop = stop
        raise stop

    def _raise_if_stopped(self) -> None:
        if self._stop is not None:
            raise self._stop

    def _report(self) -> None:
        if self._on_progress is not None:
            best = self.incumbent
            score = None if best.score is None else self.problem.value_of(best.score)
            self._on_progress(Progress(self.spent, self._budget, best, score, bool(self._stop)))
