"""A method's only way to learn anything."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NoReturn

import numpy as np

from optikit.core.budget import Budget, Ledger, Spend, Stop, StopReason
from optikit.core.cache import Cache
from optikit.core.evaluator import Evaluator, Helper
from optikit.core.journal import Journal
from optikit.core.storage import Json, digest
from optikit.core.weights import Weights, WeightStore

MAX_FREE_IN_A_ROW = 1000


@dataclass(frozen=True)
class Incumbent:
    """What the run returns if it stops now."""

    candidate: Any
    score: float | None = None
    """By the objective that chose it."""
    steps: tuple[Json, ...] = ()


@dataclass(frozen=True)
class Progress:
    spent: Spend
    budget: Budget
    incumbent: Incumbent
    recommended: bool
    """Whether the method chose the incumbent, and so its score."""
    ended: bool


Watcher = Callable[[Progress], None]


def request_key(evaluator: Evaluator, candidate_key: str, example_keys: Sequence[str]) -> str | None:
    """Names a request in the shared cache, by content."""
    return evaluator.identity and digest(evaluator.identity, candidate_key, list(example_keys))


class Run:
    """Charges the ledger, replays or writes the journal, and calls the evaluator."""

    def __init__(
        self,
        problem: Any,
        evaluator: Evaluator,
        budget: Budget,
        seed: int,
        journal: Journal,
        cache: Cache,
        watch: Watcher | None = None,
        weights: WeightStore | None = None,
    ) -> None:
        self.problem = problem
        self.rng = np.random.default_rng(seed)
        self.incumbent = Incumbent(problem.start)
        self.planned_by_budget = False
        """Whether the method has read `remaining`, so that another budget would make another search."""
        self._stop: Stop | None = None
        self._evaluator, self._budget, self._seed = evaluator, budget, seed
        self._journal, self._cache, self._watch, self._weights = journal, cache, watch, weights
        self._ledger = Ledger(budget)
        self._score_keys = [evaluator.example_key(example) for example in problem.examples]
        self._positions = {key: position for position, key in enumerate(self._score_keys)}
        self._outputs: dict[str, dict[str, Json]] = {}
        self._replies: dict[str, Json] = {}
        self._calls: Counter[str] = Counter()
        self._recommended = False
        self._free_in_a_row = 0
        self._clock = time.perf_counter()

    @property
    def spent(self) -> Spend:
        return self._ledger.spent

    @property
    def remaining(self) -> int:
        """Queries left."""
        if not self.planned_by_budget:
            self.planned_by_budget = True
            self._journal.mark("plan", self._budget.queries)
        return self._budget.queries - self.spent.queries

    @property
    def remaining_tokens(self) -> float:
        """Infinite if they have no cap."""
        _ = self.remaining
        return math.inf if self._budget.tokens is None else self._budget.tokens - self.spent.tokens

    def evaluate(self, candidates: Sequence[Any], examples: Sequence[Any] | None = None) -> list[list[Json]]:
        """Each candidate's raw outputs on the examples, or on the whole score set."""
        examples = self.problem.examples if examples is None else examples
        keys = [self._evaluator.example_key(example) for example in examples]
        return [self._request(candidate, examples, keys) for candidate in candidates]

    def recommend(self, candidate: Any, score: float | None = None, steps: Sequence[Json] = ()) -> None:
        """Name the incumbent, with its score and the steps that led to it if there are any to report."""
        self._raise_if_stopped()
        encoded = self._evaluator.encode(candidate)
        self._journal.mark("recommend", digest(encoded), candidate=encoded, score=score, steps=list(steps))
        self._recommended = True
        self.incumbent = Incumbent(candidate, score, tuple(steps))
        self._report()

    def ask(self, helper: Helper, request: Json) -> Json:
        """A helper's reply. It costs a helper call, and no queries."""
        self._raise_if_stopped()
        # Not drawn from `rng`, so that a helper's luck does not move the method's.
        seed = int(digest(self._seed, self.spent.helper_calls)[:8], 16) if helper.samples else 0
        key = digest(helper.identity, request, seed)
        if key in self._replies:
            self._count_free()
            return self._replies[key]
        if self._budget.helper_calls is None and self._calls[helper.identity] == helper.max_calls:
            self._end(Stop(StopReason.BUDGET, f"The helper has had its {helper.max_calls} calls."))
        self._replies[key] = self._buy(
            "ask",
            key,
            price=lambda: Spend(helper_calls=1),
            compute=lambda: helper.reply(request, seed),
            cache_key=key,
            about={"request": request},
        )
        self._calls[helper.identity] += 1
        return self._replies[key]

    def charge(self, queries: int, tokens: int = 0) -> None:
        """Pay for a training step before it runs."""
        self._raise_if_stopped()
        if queries < 1 or tokens < 0:
            raise ValueError(f"A step costs at least 1 query and 0 tokens, not {queries} and {tokens}.")
        self._buy("charge", queries, lambda: Spend(queries, tokens), lambda: None, None, {})
        self._report()

    def store(self, weights: Weights, replacing: str | None = None) -> str:
        """Keep trained weights, and get the hash by which a candidate names them."""
        self._raise_if_stopped()
        if self._weights is None:
            raise RuntimeError("This problem's candidates have no weights.")
        name = self._weights.put(weights)
        if replacing not in (None, name):
            self._weights.drop(str(replacing))
        return name

    def finish(self, stop: Stop) -> Stop:
        """For the driver. A method that swallowed the run's own stop does not get to rename it."""
        self._stop = self._stop or stop
        if self.spent.queries:
            # A training step runs after it is paid for, so the last one is on no bill yet.
            self._ledger.record(Spend(seconds=time.perf_counter() - self._clock))
        self._report()
        return self._stop

    def _request(self, candidate: Any, examples: Sequence[Any], keys: list[str]) -> list[Json]:
        self._raise_if_stopped()
        evaluator = self._evaluator
        candidate_key = evaluator.candidate_key(candidate)
        known = self._outputs.setdefault(candidate_key, {})
        unpaid = {key: example for key, example in zip(keys, examples, strict=True) if key not in known}
        if unpaid:
            new = list(unpaid.values())
            outputs = self._buy(
                "request",
                digest(candidate_key, list(unpaid)),
                price=lambda: replace(evaluator.price(candidate, new), queries=len(new)),
                compute=lambda: evaluator.outputs(candidate, new),
                cache_key=request_key(evaluator, candidate_key, list(unpaid)),
                about={
                    "candidate": evaluator.encode(candidate),
                    "examples": [self._positions.get(key, key) for key in unpaid],
                },
            )
            known.update(zip(unpaid, outputs, strict=True))
        self._consider(candidate, known)
        if not unpaid:
            self._count_free()
        self._report()
        return [known[key] for key in keys]

    def _buy(
        self,
        event: str,
        key: Json,
        price: Callable[[], Spend],
        compute: Callable[[], Json],
        cache_key: str | None,
        about: dict[str, Json],
    ) -> Json:
        """The one path by which anything is paid for."""
        record = self._journal.replay(event, key)
        cost = Spend(**record["cost"]) if record else price()
        try:
            self._ledger.approve(replace(cost, seconds=0.0))
        except Stop as stop:
            self._end(stop)
        if record:
            answer = record["answer"]
        else:
            answer, computed = self._cache.fetch(cache_key, compute)
            cost = replace(cost, seconds=time.perf_counter() - self._clock, money=cost.money * computed)
            self._journal.append(event, key, **about, cost=asdict(cost), answer=answer)
        self._ledger.record(cost)
        self._clock = time.perf_counter()
        self._free_in_a_row = 0
        return answer

    def _consider(self, candidate: Any, known: dict[str, Json]) -> None:
        """Until the method recommends, only the whole score set can make an incumbent."""
        if self._recommended or not self._positions.keys() <= known.keys():
            return
        score = self.problem.score(candidate, self.problem.examples, [known[key] for key in self._score_keys])
        if score > (-math.inf if self.incumbent.score is None else self.incumbent.score):
            self.incumbent = Incumbent(candidate, score)

    def _count_free(self) -> None:
        self._free_in_a_row += 1
        if self._free_in_a_row >= MAX_FREE_IN_A_ROW:
            self._end(Stop(StopReason.EXHAUSTED, f"{MAX_FREE_IN_A_ROW:,} requests in a row were repeats."))

    def _end(self, stop: Stop) -> NoReturn:
        self._stop = stop
        raise stop

    def _raise_if_stopped(self) -> None:
        if self._stop is not None:
            raise self._stop

    def _report(self) -> None:
        if self._watch is not None:
            self._watch(
                Progress(self.spent, self._budget, self.incumbent, self._recommended, bool(self._stop))
            )
