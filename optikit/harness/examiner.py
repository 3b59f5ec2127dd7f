"""Measures prompts for the report. This costs no queries, and no method sees any of it."""

from collections.abc import Sequence

from optikit.core.cache import Cache
from optikit.core.run import request_key
from optikit.core.storage import Json
from optikit.models.base import LanguageModel, Trained
from optikit.prompts.evaluator import PromptEvaluator
from optikit.prompts.metrics import accuracy, balanced_accuracy
from optikit.prompts.problem import PromptProblem
from optikit.prompts.prompt import Prompt
from optikit.tasks.task import Example


class Examiner:
    def __init__(self, cache: Cache, test: Sequence[Example]) -> None:
        self._cache, self._test = cache, test
        # Most runs of a task share their start, and with the cache off it is still tested once.
        self._known: dict[tuple[str, ...], list[Json]] = {}

    def measure(self, evaluator: PromptEvaluator, problem: PromptProblem, best: Prompt) -> dict[str, Json]:
        """The fields of a `Result` that say how good its prompt and its start are."""
        gold = [example.label for example in self._test]
        unshown = [example for example in problem.examples if example not in best.examples]
        after = problem.predict(best, self._outputs(evaluator, best, self._test))
        before = problem.predict(problem.start, self._outputs(evaluator, problem.start, self._test))
        score = problem.score(best, unshown, self._outputs(evaluator, best, unshown)) if unshown else None
        return {
            **_training(evaluator.model_for(best)),
            "score": score,
            "test_value": balanced_accuracy(gold, after),
            "test_accuracy": accuracy(gold, after),
            "test_balanced_accuracy": balanced_accuracy(gold, after),
            "start_test_accuracy": accuracy(gold, before),
            "start_test_balanced_accuracy": balanced_accuracy(gold, before),
            "test_predictions": tuple(after),
            "cut_inputs": evaluator.count_cut(best, [*unshown, *self._test]),
        }

    def _outputs(self, evaluator: PromptEvaluator, prompt: Prompt, examples: Sequence[Example]) -> list[Json]:
        example_keys = [evaluator.example_key(example) for example in examples]
        prompt_key = evaluator.candidate_key(prompt)
        request = (prompt_key, *example_keys)
        if request not in self._known:
            key = request_key(evaluator, prompt_key, example_keys)
            self._known[request], _ = self._cache.fetch(key, lambda: evaluator.outputs(prompt, examples))
        return self._known[request]


def _training(model: LanguageModel) -> dict[str, Json]:
    return {"trained_parameters": model.trained_parameters} if isinstance(model, Trained) else {}
