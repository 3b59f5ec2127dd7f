"""A labelled task on a language model."""

import time
from collections.abc import Sequence
from functools import cached_property

from pydantic import TypeAdapter

from optikit.core.driver import Outcome
from optikit.core.method import Method
from optikit.core.run import request_key
from optikit.core.storage import Json, digest
from optikit.core.weights import WeightStore
from optikit.harness.benches.base import Bench, Fields
from optikit.harness.result import Result
from optikit.harness.settings import Settings
from optikit.models.base import Trained
from optikit.prompts.evaluator import PromptEvaluator
from optikit.prompts.method import PromptMethod, require_room
from optikit.prompts.metrics import accuracy, balanced_accuracy
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.task import Example, Task

TIMED_EXAMPLES = 16


class PromptBench(Bench):
    def __init__(self, task: Task, settings: Settings) -> None:
        self.name, self.settings, self.fingerprint = task.name, settings, settings.fingerprint()
        self.content = digest(task.instruction, task.labels, sorted(task.examples))
        self._start, self._split = Prompt(task.instruction or "", task.labels), settings.split(task)
        self.warnings = task.warnings + self._split.warnings
        # Most runs of a task share their start, and with the cache off it is still tested once.
        self._known: dict[tuple[str, ...], list[Json]] = {}

    def problem(self, seed: int) -> PromptProblem:
        model, device = self.settings.language_model, self.settings.device
        return PromptProblem(
            self._start, self._split.score_set(seed), self.name, self._start.labels, model, device
        )

    def check(self, problem: PromptProblem) -> None:
        require_room(problem, problem.start)

    def prepare(self) -> None:
        self.settings.language_model.prepare()

    def evaluator(self, weights: WeightStore) -> PromptEvaluator:
        return PromptEvaluator(self.settings.language_model, weights)

    def about(self, method: Method) -> Fields:
        shared = self.settings.language_model.name
        model = (isinstance(method, PromptMethod) and method.own_model) or shared
        return {"model": model, "in_place_of": None if model == shared else shared}

    def found(self, evaluator: PromptEvaluator, problem: PromptProblem, outcome: Outcome) -> Fields:
        return {"start": problem.start, "prompt": outcome.best.candidate}

    def best(self, result: Result) -> Prompt | None:
        return result.prompt

    def measure(self, evaluator: PromptEvaluator, problem: PromptProblem, result: Result) -> Fields:
        best, test = result.prompt, self._split.test
        assert best is not None
        gold = [example.label for example in test]
        unshown = [example for example in problem.examples if example not in best.examples]
        after = problem.predict(best, self._outputs(evaluator, best, test))
        before = problem.predict(problem.start, self._outputs(evaluator, problem.start, test))
        score = problem.score(best, unshown, self._outputs(evaluator, best, unshown)) if unshown else None
        model = evaluator.model_for(best)
        return {
            "trained_parameters": model.trained_parameters if isinstance(model, Trained) else None,
            "score": score,
            "test_value": balanced_accuracy(gold, after),
            "test_accuracy": accuracy(gold, after),
            "test_balanced_accuracy": balanced_accuracy(gold, after),
            "start_test_accuracy": accuracy(gold, before),
            "start_test_balanced_accuracy": balanced_accuracy(gold, before),
            "test_labels": tuple(gold),
            "test_predictions": tuple(after),
            "start_test_predictions": tuple(before),
            "cut_inputs": evaluator.count_cut(best, [*unshown, *test]),
        }

    def test_value(self, problem: PromptProblem, stored: Json) -> float:
        prompt = problem.start if stored is None else TypeAdapter(Prompt).validate_python(stored)
        outputs = self._outputs(PromptEvaluator(self.settings.language_model), prompt, self._split.test)
        return balanced_accuracy([row.label for row in self._split.test], problem.predict(prompt, outputs))

    def cost(self, problem: PromptProblem, candidate: Prompt, queries: int) -> tuple[int, int, float | None]:
        caps, examples = self.settings.caps, problem.examples
        each = PromptEvaluator(self.settings.language_model).price(candidate, examples).tokens / len(examples)
        if caps.tokens is not None:
            queries = min(queries, int(caps.tokens / each))
        pace = each * self._seconds_a_token
        seconds = queries * pace if caps.seconds is None else min(queries * pace, caps.seconds)
        return queries, round(queries * each), seconds + len(self._split.test) * pace

    @cached_property
    def _seconds_a_token(self) -> float:
        evaluator, examples = PromptEvaluator(self.settings.language_model), self._split.score_set(0)
        evaluator.outputs(self._start, examples[:1])  # The first call also loads the model.
        began = time.perf_counter()
        evaluator.outputs(self._start, examples[:TIMED_EXAMPLES])
        return (time.perf_counter() - began) / evaluator.price(self._start, examples[:TIMED_EXAMPLES]).tokens

    def _outputs(self, evaluator: PromptEvaluator, prompt: Prompt, examples: Sequence[Example]) -> list[Json]:
        example_keys = [evaluator.example_key(example) for example in examples]
        prompt_key = evaluator.candidate_key(prompt)
        request = (prompt_key, *example_keys)
        if request not in self._known:
            key, cache = request_key(evaluator, prompt_key, example_keys), self.settings.shared_cache
            self._known[request], _ = cache.fetch(key, lambda: evaluator.outputs(prompt, examples))
        return self._known[request]
