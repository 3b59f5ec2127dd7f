"""Measures a task before a search: the start, the cost of a row, and how small a gain the test can show."""

import logging
from functools import partial

from optikit.api.arguments import ProbeArguments
from optikit.core.budget import Stop, StopReason
from optikit.core.errors import InputError, Outage
from optikit.core.journal import Journal
from optikit.core.meter import Meter
from optikit.core.run import Run
from optikit.core.runtime.signatures import takes
from optikit.prompts.checks import require_instruction, require_queries
from optikit.prompts.problem import PromptProblem
from optikit.prompts.text_evaluator import TextEvaluator
from optikit.prompts.text_problem import TextProblem
from optikit.results.findings import RowCost
from optikit.results.probe import Probe
from optikit.study.options import RunOptions
from optikit.study.prepared import prepare_table
from optikit.study.prepared.smallest_gain import smallest_gain
from optikit.study.prepared.text import PreparedTextTask
from optikit.study.settings import Settings
from optikit.study.simulations import with_simulated_model
from optikit.study.sources import single_task
from optikit.study.study_file import NamedTask

log = logging.getLogger(__name__)

MIN_EXAMPLES = 10


@takes(ProbeArguments)
def probe(arguments: ProbeArguments) -> Probe:
    """Score your prompt once on the score set, to learn where a search would start and what it could show.

    Returns:
        The prompt's score, the cost of a row, the score of a sentence encoder with no language model, and
        the smallest gain that the test set could confirm.

    Example:
        found = optikit.probe("tickets.csv", instruction="Name the team for this ticket.")
        print(found.score, found.row_cost.tokens, found.smallest_gain)
    """
    options = with_simulated_model(arguments.given(RunOptions), [NamedTask(arguments.task)])
    options.pop("caption", None)
    settings = Settings(**options)
    try:
        with Meter(settings.caps) as meter:  # It has no cache, so that the time is the model's.
            return _probe(arguments, settings, meter)
    except Stop as stop:
        if stop.reason == StopReason.FAILED:
            raise Outage(stop.message) from None
        raise InputError(
            f"{stop.message} Raise it for the probe, which has cost {meter.total.in_words()}."
        ) from None


def _probe(arguments: ProbeArguments, settings: Settings, meter: Meter) -> Probe:
    [task] = prepare_table([single_task(arguments.task, arguments)], settings, [])
    assert isinstance(task, PreparedTextTask)
    problem = task.problem(arguments.seed)
    start, rows = problem.start, problem.examples[: settings.caps.queries]
    if isinstance(problem, PromptProblem):
        require_instruction(problem)
    require_queries(settings.caps, min(MIN_EXAMPLES, len(problem.examples)), "a probe")
    task.check(problem)
    task.prepare()
    for warning in task.warnings:
        log.warning("%s: %s", task.name, warning)

    task.begin_run(None, dict.fromkeys(task.functions, ""))
    evaluator, model = task.evaluator(None, problem), settings.language_model
    report = arguments.monitor and partial(arguments.monitor, f"probe · {task.name}")
    run = Run(problem, evaluator, settings.caps, arguments.seed, Journal(), meter, report)
    trial_money = meter.total.money
    [outputs] = run.evaluate([start], rows)
    cost = RowCost(
        run.spent.tokens / len(rows),
        (meter.total.money - trial_money) / len(rows) if model.priced else None,
        run.spent.seconds / len(rows),
    )
    return Probe(
        task=task.name,
        model=model.name,
        metric=problem.metric.name,
        queries=run.spent.queries,
        examples=len(rows),
        score=problem.score(start, rows, outputs),
        row_cost=cost,
        score_size=len(problem.examples),
        embedding_score=_embedding_score(problem, evaluator, arguments.encoder),
        test_size=len(task.split.test),
        smallest_gain=smallest_gain(problem, rows, problem.predict(start, outputs), task.split),
    )


def _embedding_score(problem: TextProblem, evaluator: TextEvaluator, encoder: str) -> float | None:
    """The probe has been paid for by now, so an encoder that does not load must not lose it."""
    if encoder in ("", "none") or not (isinstance(problem, PromptProblem) and problem.labels):
        return None
    prompt = problem.start.on_encoder_alone(encoder)
    try:
        outputs = evaluator.run_rows(prompt, problem.examples)
    except InputError as error:
        log.warning("The probe leaves out the sentence encoder. %s", error)
        return None
    return problem.fitted(prompt, problem.examples, outputs, "readout")[1]
