"""What one run found and what it spent."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from optikit.core.budget import Budget, Spend, StopReason
from optikit.core.disk.storage import Json, read_stored
from optikit.core.errors import InputError
from optikit.data.columns.input_format import InputFormat
from optikit.data.tools.toolbox import described
from optikit.data.variables import VARIABLE
from optikit.metrics.options import OF_ONE_LABEL
from optikit.metrics.registry import METRICS, Mean
from optikit.metrics.score import BUILT_IN_TOP, Score
from optikit.models.base import Model
from optikit.models.messages import Chat, text_of, transcript
from optikit.prompts.programs.agent import SYSTEM, Agent
from optikit.prompts.programs.program import Program
from optikit.prompts.prompt import Prompt
from optikit.results.findings import Confidence, Difference, RealMix, ReplyForm, RowCost, Shortening
from optikit.results.history import History
from optikit.results.rows import (
    ROWS,
    Filter,
    Record,
    filtered,
    from_answers_alone,
    label_scores,
    scored_columns,
    stored_records,
)

WEIGHTS = "weights"
METRIC_WORDS = {
    "macro_f1": "macro-F1",
    "f1": "F1",
    "token_f1": "token F1",
    "rouge_l": "ROUGE-L",
    "bleu": "BLEU",
    "chrf": "chrF",
    "json_fields": "share of right fields",
    "set_f1": "set F1",
    "tool_call": "share of right calls",
    "judge": "judge's grade",
}

Objection = Literal[
    "untested",
    "unchanged",
    "form lost",
    "macro-F1 lost",
    "original untested",
    "not shorter",
    "not established",
    "lost at the real mix",
]


class Change(NamedTuple):
    """A test example whose answer changed."""

    input: str
    """The example's input. Long texts are cut short."""
    right: str
    """The right answer."""
    before: str
    """The answer under the starting prompt."""
    after: str
    """The answer under the best prompt."""


def metric_in_words(name: str) -> str:
    return METRIC_WORDS.get(name, name.replace("_", " "))


def notebook_display(thing: object) -> str | None:
    """Reports are built on results, so a result reaches them only through the public interface."""
    import optikit

    try:
        return optikit.to_html(thing)  # type: ignore[arg-type]
    except InputError:  # Runs that share no table are shown by their `repr`.
        return None


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The outcome of one run: what it found, how good that is, and what it spent.

    Start with `advice` for whether to use it, `best` for what was found, and `gain` for how good that is. The
    search sees only the score set; the test set is held out, and measures the result afterwards. Accuracies
    run from 0 to 100. A field that does not apply is `None` or empty.

    Example:
        result = optikit.minimize(abs, optikit.Float(-1, 1), "random", budget=20)
        print(result.best, result.value, result.queries)
    """

    task: str
    """The task's name."""
    model: str | None
    """The name of the model that answered, or `None` for a function."""
    in_place_of: str | None = None
    """The study's model, if the method used its own model instead."""
    method: str
    """The method and its options as they were typed (the SPEC), such as `grips:beam=5`."""
    name: str | None = None
    """The method's display name, if it was given one."""
    caption: str | None = None
    """The study's caption, which heads every table that shows this run."""
    method_id: str = ""
    """An identifier of the method and its options that is the same however the SPEC is spelled."""
    options: dict[str, Json] = field(default_factory=dict, repr=False)
    """All of the method's options. Defaults are included, because they can change between versions."""
    seed: int
    """The run's random seed."""
    settings: dict[str, Json] = field(default_factory=dict)
    """The model and other settings. Runs share a table only if these and `caps` are equal."""
    data_hash: str = ""
    """A hash of the task's rows and instruction, or of a function's space."""
    test_set_hash: str = ""
    """A hash of the test examples, which shows whether two runs were tested on the same ones."""
    provenance: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The library versions, the model's revision and the thread count that the run was made with."""
    sources: dict[str, Json] = field(default_factory=dict, compare=False, repr=False)
    """Hashes of the user's functions and model files, by which a later call sees that they have changed."""
    made_at: str | None = field(default=None, compare=False)
    """When the run ended, in ISO 8601. It is `None` if that was not recorded."""
    reused: bool = field(default=False, compare=False)
    """Whether the run was already finished in its folder, so that this call only read it."""
    caps: Budget
    """The run's budget, with all of its limits."""
    stop_reason: StopReason
    """Why the run ended."""
    message: str | None = None
    """Details of why the run ended, such as why the method refused."""

    queries: int = 0
    """The queries that the search spent. A query evaluates one candidate on one example."""
    tokens: int = 0
    """The tokens that the search's model, helpers and judge read and wrote, cached or not."""
    seconds: float = 0.0
    """The time that the search took."""
    money: float = 0.0
    """The money that the search spent."""
    test_money: float = 0.0
    """The money that the test spent. `money` leaves it out, but the cap on money covers both."""
    test_seconds: float | None = field(default=None, compare=False)
    """The time that the test took."""
    helper_money: float = field(default=0.0, compare=False)
    """The part of `money` that went to helper models."""
    tokens_read: int = field(default=0, compare=False)
    """All the tokens that models read for the search, its helpers and its test, by a server's own counts."""
    tokens_written: int = field(default=0, compare=False)
    """All the tokens that models wrote for the run, including any hidden reasoning."""
    tokens_seen: bool = True
    """Whether the counts of tokens are complete. They are not if a program calls a model through its own
    client."""
    helper_calls: int = 0
    """The number of calls to helper models, such as a paraphraser or a proposer."""
    trained_parameters: int | None = None
    """The number of parameters that were trained, if the method trains any."""
    planned_by_budget: bool = False
    """Whether the method read its remaining budget, so that another budget would change its search."""
    figures: dict[str, float] = field(default_factory=dict)
    """Extra numbers that the method reported, by name, such as GrIPS's sensitivity."""
    adaptation: str | None = None
    """If the method wraps another package's optimizer, a note on which of its parts optikit replaced."""

    start: Prompt | None = None
    """The prompt that the search began from."""
    start_is_original: bool = True
    """Whether `start` is the user's own prompt. It is not if the method's options added examples or replaced
    the instruction."""
    prompt: Prompt | None = None
    """The best prompt that the search found."""
    start_program: Program | None = field(default=None, repr=False)
    """For a program, the named prompts that the search began from."""
    program: Program | None = None
    """For a program, the best prompts with any examples that they show. `prompts` has their texts."""
    steps: tuple[Json, ...] = ()
    """The accepted edits that led from `start` to `prompt`."""
    copied: tuple[str, ...] = ()
    """Pieces of text that the new instruction copied from the score set's examples."""
    point: Json = None
    """A function's best point, in the JSON form that its space stores."""
    best: Any = field(default=None, compare=False, repr=False)
    """The best prompt or point, a program's `prompts`, or an optimized copy of a DSPy module. In a result
    that was read from a folder, a point is in its JSON form, and a module is its `prompts`."""
    feasible: bool | None = None
    """For a function with constraints, whether any point met them all. If none did, `best` is `None`."""
    constraints: tuple[float, ...] = ()
    """The values of the function's constraints at `best`."""
    front: tuple[tuple[Any, tuple[float, ...]], ...] = field(default=(), compare=False, repr=False)
    """For several objectives, each point that no other beats in all of them, as pairs of the point and its
    values. They are in order of the first objective, and `best` is the first of them."""
    front_points: tuple[Json, ...] = field(default=(), repr=False)
    """The points of `front`, in the JSON form that their space stores."""
    front_values: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    """The values of `front`."""
    curve: tuple[tuple[int, float], ...] = field(default=(), repr=False)
    """Pairs of the queries spent and the best score so far, one for each change of the best candidate."""
    curve_costs: dict[str, tuple[float, ...]] = field(default_factory=dict, compare=False, repr=False)
    """The `tokens`, `money` and `seconds` that had been spent at each point of `curve`. See `curve_by`."""
    history: History | None = field(default=None, compare=False, repr=False)
    """Every candidate that the run tried. A result read from a folder leaves it on disk, and has `None`."""
    row_records: tuple[Record, ...] = field(default=(), compare=False, repr=False)
    """What `rows` selects from. A result read from a folder leaves it on disk, so call `rows`."""

    metric: str = "balanced_accuracy"
    """The name of the metric that `score` and the test values are measured in."""
    out_of: float | None = None
    """The highest score that a row could get, if the metric says."""
    mix: dict[str, float] = field(default_factory=dict, repr=False)
    """For accuracy and macro-F1, each label's share of the file, by which the rows were weighted."""
    lower_is_better: bool = False
    """Whether the run minimized its value."""
    score: float | None = None
    """The metric on the score set, leaving out any examples that the prompt shows."""
    test_value: float | None = None
    """The metric of the best candidate on the test set."""
    start_test_value: float | None = None
    """The metric of the start on the test set."""
    text_test_value: float | None = None
    """The test value of the prompt's text alone, if the prompt also has fitted offsets or a readout."""
    gain_interval: tuple[float, float] | None = None
    """The 95% confidence interval of `gain`."""
    gain_established: bool | None = None
    """Whether the test shows a gain that is too large to be put down to chance."""
    over_original: Difference | None = None
    """The gain over the user's own prompt, if the search began from another."""
    macro_f1_change: Difference | None = None
    """The change in macro-F1 at the file's own mix, if the task has labels and no metric was named."""
    form: ReplyForm | None = None
    """How many test replies have the form of those to the user's own prompt, if those are JSON."""
    near_twins: int = 0
    """The number of test rows with nearly the same words as a row of the score set, if there are many."""
    without_twins: Difference | None = None
    """The gain on the other test rows."""
    test_accuracy: float | None = None
    """The best prompt's accuracy on the test set, with the rows weighted to the file's own mix of labels."""
    test_balanced_accuracy: float | None = None
    """The best prompt's balanced accuracy (its mean recall over the labels) on the test set."""
    start_test_accuracy: float | None = None
    """The starting prompt's accuracy, in the same way."""
    start_test_balanced_accuracy: float | None = None
    """The starting prompt's balanced accuracy on the test set."""
    positive: str | None = None
    """The label that is looked for, if one was named."""
    real_mix: RealMix | None = None
    """The best prompt's figures at the file's own mix of labels, if the test set has another."""
    start_real_mix: RealMix | None = None
    """The starting prompt's figures at the file's own mix of labels."""
    confidence: Confidence | None = None
    """How well the best prompt's confidence is calibrated, and its accuracy by the share of rows answered."""
    shortening: Shortening | None = None
    """For `shorten`, the tokens and money saved, and whether the new prompt is established to be no worse."""
    given: str | None = None
    """The file or the stored result that the prompt came from, if it was only tested."""
    row_cost: RowCost | None = field(default=None, compare=False)
    """The tokens and money that one row takes. They are measured for a prompt that was only tested, with the
    time, and otherwise estimated from the lengths of the test's prompts and replies."""
    start_row_cost: RowCost | None = field(default=None, compare=False)
    """The same estimate for the user's own prompt."""
    earlier_test_value: float | None = None
    """For a stored result that is tested again, its test value when it was made."""
    seen_rows: tuple[int, ...] | None = None
    """For a stored result that is tested again, the numbers of the rows that its search had seen. It is
    `None` if that is not known."""
    unseen_test_value: float | None = None
    """The test value without those rows, if there are any."""
    score_set_hashes: tuple[str, ...] | None = None
    """A hash of each input in the score set, and of any other that the search used. It is `None` if they were
    not recorded."""
    pool_size: int | None = None
    """The number of rows that the search was allowed to use, if that was recorded."""
    fail_under: float | None = field(default=None, compare=False)
    """The least test value that `evaluate` was told to accept."""
    test_labels: tuple[str, ...] = field(default=(), repr=False)
    """The right answer for each test example."""
    test_groups: tuple[int, ...] = field(default=(), repr=False)
    """The number of each test example's group, if the task has a group column."""
    test_predictions: tuple[str, ...] = field(default=(), repr=False)
    """The best prompt's answer for each test example."""
    start_test_predictions: tuple[str, ...] = field(default=(), repr=False)
    """The starting prompt's answer for each test example."""
    test_value_parts: tuple[float, ...] = field(default=(), repr=False)
    """Values whose mean is `test_value`, for the statistics. It is empty for balanced accuracy,
    accuracy and macro-F1, whose statistics come from the predictions."""
    start_test_value_parts: tuple[float, ...] = field(default=(), repr=False)
    """Values whose mean is `start_test_value`, in the same way."""
    part_values: dict[str, float] = field(default_factory=dict, repr=False)
    """The mean on the test set of each part that the metric names, such as each field for `json_fields`."""
    start_part_values: dict[str, float] = field(default_factory=dict, repr=False)
    """The mean of each of those parts under the starting prompt."""
    changed: tuple[Change, ...] = field(default=(), repr=False)
    """A few of the test examples whose answer differs between the start and the best prompt."""
    scoring: str | None = None
    """How labels were scored: `exact` log-probabilities, a server's `top-k` tokens, or the `reply` text."""
    unparsed: int = 0
    """The number of test replies that named no label. They count as wrong."""
    mentions: int = 0
    """The number of test replies that mention a label without giving it as their answer, and so may be
    misread."""
    truncated: int = 0
    """The number of test replies that the limit on tokens cut short. They count as wrong."""
    doubtful_replies: tuple[dict[str, str], ...] = field(default=(), repr=False)
    """A few test replies that were hard to read. Each has the end of its `reply`, and says `how`: `cut`,
    `unparsed` or `mention`."""
    remarks: tuple[str, ...] = ()
    """Warnings about how the model was asked and how its replies were read."""
    request: dict[str, Json] = field(default_factory=dict, repr=False)
    """For a served model, the fields that a request for a reply has beside its messages."""
    failed_rows: int = 0
    """The number of test runs in which the program raised an exception under the best prompts. They get the
    lowest score."""
    refused_rows: int = 0
    """The number of test rows that the server refused under the best prompt. They count as wrong."""
    refusals: tuple[dict[str, Json], ...] = field(default=(), repr=False)
    """Each score or test row that was refused under the start or the best prompt: its `row` number, whether
    it is `in_test_file`, and the server's `reason`."""
    reading: dict[str, Json] = field(default_factory=dict, repr=False)
    """What `predict` needs to read new rows: the input columns, and each label's value in the file."""
    test_at: tuple[tuple[int, float], ...] = ()
    """Pairs of a smaller budget and the test value of what the run would have returned under it."""
    cut_inputs: int = 0
    """The number of score and test inputs that were cut to fit the model's context."""

    folder: str | None = None
    """The folder that holds the run's journal, result and `prompt.txt`, if the run was saved."""

    def __repr__(self) -> str:
        about = f"{self.title[:40]} on {self.task[:40]}"
        if self.value is None:
            return f"<Result: {about}, {'infeasible' if self.feasible is False else self.stop_reason}>"
        if count := len(self.front_values):
            return f"<Result: {about}, a front of {count:,}, {self.queries:,} queries, {self.stop_reason}>"
        name = self.metric_words[:30] if self.model else "value"
        start = (
            "" if self.start_test_value is None or self.is_unchanged else f"{self.start_test_value:.4g} -> "
        )
        return (
            f"<Result: {about}, {name} {start}{self.value:.4g}, {self.queries:,} queries, {self.stop_reason}>"
        )

    def _repr_html_(self) -> str | None:
        return notebook_display(self)

    @property
    def budget(self) -> int:
        """The most queries that the run was allowed."""
        return self.caps.queries

    @property
    def spent(self) -> Spend:
        """The search's `queries`, `tokens`, `seconds`, `money` and `helper_calls`, without its test."""
        return Spend(self.queries, self.tokens, self.seconds, self.money, self.helper_calls)

    def curve_by(self, unit: str | None = None) -> tuple[tuple[float, float], ...]:
        """Return `curve` by `queries`, `tokens`, `money` or `seconds`, or by default by `caps.unit`.

        It is empty if the run spent none of that unit, or was made by a release that did not record it.
        """
        if (unit := unit or self.caps.unit) == "queries":
            return self.curve
        return tuple(zip(self.curve_costs.get(unit, ()), (score for _, score in self.curve), strict=False))

    @property
    def total_tokens(self) -> int:
        """All the tokens that were read and written, which `max_total_tokens` caps."""
        return self.tokens_read + self.tokens_written

    @property
    def title(self) -> str:
        """The method's name in tables: its display name if it has one, and otherwise its SPEC."""
        return self.name or self.method

    @property
    def finished(self) -> bool:
        """Whether the run ended without failing or being refused."""
        return self.stop_reason not in (StopReason.FAILED, StopReason.REFUSED)

    @property
    def value(self) -> float | None:
        """How good `best` is: its test value, or its score in the search if it was not tested."""
        return self.score if self.test_value is None else self.test_value

    @property
    def instruction(self) -> str | None:
        """The best prompt's instruction, if it has one."""
        return (self.prompt.instruction or None) if self.prompt else None

    @property
    def prompts(self) -> dict[str, str]:
        """The texts of a program's best prompts, by name. Any examples that they show are in `program`."""
        return self.program.texts if self.program else {}

    @property
    def tools(self) -> Json:
        """The task's tools with their best descriptions, in the form in which they were given.

        If each row had its own, they are those that many rows had in common. Without tools it is `None`.
        """
        return described(self.reading["tools"], self.prompts) if "tools" in self.reading else None

    @property
    def is_unchanged(self) -> bool:
        """Whether the best prompt or program is the one that the search began from."""
        return (self.prompt, self.program) == (self.start, self.start_program)

    @property
    def uses(self) -> str | None:
        """What the prompt needs: only `text`, which pastes anywhere, or more.

        That is `offsets`, `retrieval`, a `readout` or `weights`, and such a result works through optikit.
        """
        return self.prompt.uses if self.prompt else "text" if self.program else None

    @property
    def gain(self) -> float | None:
        """`test_value` minus `start_test_value`, or `None` if either is missing."""
        return (
            None
            if self.test_value is None or self.start_test_value is None
            else self.test_value - self.start_test_value
        )

    @property
    def advice(self) -> Literal["use", "keep"] | None:
        """Whether to `use` the result or to `keep` your own prompt. A function's result has none."""
        if self.model is None:
            return None
        return "keep" if self.objection else "use"

    @property
    def objection(self) -> Objection | None:
        """The first reason not to use the result, if there is one. The advice is decided here alone."""
        if self.gain is None:
            return "untested"
        if self.is_unchanged and not self.over_original:
            return "unchanged"
        if self.form and not self.form.kept:
            return "form lost"
        if self.macro_f1_change and self.macro_f1_change.is_loss:
            return "macro-F1 lost"
        if not (self.start_is_original or self.over_original):
            return "original untested"
        if found := self.shortening:
            if found.tokens >= found.start_tokens:
                return "not shorter"
            is_sound = found.non_inferior and not (self.over_original and self.over_original.is_loss)
            return None if is_sound else "not established"
        is_better = self.over_original.is_gain if self.over_original else self.gain_established
        if not is_better:
            return "not established"
        # Earlier releases tested these metrics on balanced rows, where a gain can hide such a loss.
        before, after = self.values_at_real_mix or (0, 0)
        return "lost at the real mix" if after < before else None

    @property
    def values_at_real_mix(self) -> tuple[float, float] | None:
        """The start's and the result's value at the file's own mix, for `accuracy` and `macro_f1`."""
        if self.metric not in ("accuracy", "macro_f1") or not (self.real_mix and self.start_real_mix):
            return None
        return getattr(self.start_real_mix, self.metric).value, getattr(self.real_mix, self.metric).value

    @property
    def passed(self) -> bool | None:
        """Whether the test value reached `fail_under`, or `None` if none was given."""
        if self.fail_under is None:
            return None
        return self.test_value is not None and round(self.test_value, 9) >= self.fail_under

    @property
    def metric_words(self) -> str:
        """The metric's name as reports print it, such as "balanced accuracy"."""
        return metric_in_words(self.metric)

    @property
    def placeholder(self) -> str:
        """The text that stands for the input in `prompt_text`, such as `{input}`."""
        return InputFormat.from_json(self.reading).placeholder

    @property
    def prompt_text(self) -> str:
        """The whole best prompt with a placeholder for the input, as `prompt.txt` has it.

        A system message that is followed only by the row stands alone. Any other messages are each under
        their role, and a program's are under the names of its prompts.
        """
        if self.program and self.tools is not None:
            messages = Agent.from_json(self.reading).messages(self.program, None, constants=False)
            parts = self.prompts | {SYSTEM: transcript(Chat(messages))}
            return "\n\n".join(f"=== {name} ===\n{text}" for name, text in parts.items() if text)
        if self.program:
            chats = self.program.chats(self.reading.get("sent_as_user", ()))
            return "\n\n".join(f"=== {name} ===\n{transcript(Chat(x))}" for name, x in chats.items())
        if self.prompt and self.prompt.is_chat:
            messages = self.prompt.messages(constants=False)
            is_alone = len(messages) == 2 and VARIABLE.fullmatch(messages[1]["content"])
            return messages[0]["content"] if is_alone else transcript(Chat(messages))
        if not self.prompt:
            return ""
        return text_of(self.prompt.with_retrieved().render(self.placeholder), self.settings.get("system"))

    @property
    def weights(self) -> Path | None:
        """The folder of the trained weights, for `optikit.load_trained`. Only a run with `out` keeps them."""
        name = self.prompt and self.prompt.weights
        return Path(self.folder) / WEIGHTS / name if self.folder and name else None

    def rows(self, only: Filter | Sequence[Filter] | None = None) -> list[Record]:
        """Return each test row with its answers under the start and under the result.

        Args:
            only: "mended" for the rows whose score rose, "broken" for those whose score fell, "wrong" for
                those that were wrong and still are, or "mislabelled" for the rows of the score set that
                nearly every candidate got wrong in the same way. A list gives the rows of all its filters.

        Returns:
            A dictionary for each row, with its `input`, the `right` answer, the answers `before` and
            `after`, their scores and feedback, and the `outcome`.

        Example:
            result = optikit.load_result("runs/best")
            for row in result.rows("broken"):
                print(row["input"], row["before"], row["after"])
        """
        if not self.test_predictions:
            raise InputError("That run has no test rows. Give a finished run of a prompt or a program.")
        if self.row_records:
            return copy.deepcopy(filtered(self.row_records, only))
        if self.folder and (file := Path(self.folder) / ROWS).exists():
            return filtered(read_stored(file, list[Record], migrate=stored_records), only)
        answers = self.test_labels, self.start_test_predictions, self.test_predictions
        return filtered(from_answers_alone(*answers, self._scored_columns()), only)

    def _scored_columns(self) -> list[Record] | None:
        """Return what the fields show of each test row's scores. They hold none for chrF and BLEU."""
        is_built_in = "the metric" not in self.sources and self.metric in (*METRICS, *OF_ONE_LABEL)
        if is_built_in and self.prompt and self.prompt.labels:
            answers = self.start_test_predictions, self.test_predictions
            return scored_columns(*(label_scores(self.test_labels, said) for said in answers))
        if is_built_in and not isinstance(METRICS[self.metric].of_set, Mean):
            return None
        top = BUILT_IN_TOP if is_built_in else self.out_of
        values = self.start_test_value_parts, self.test_value_parts
        return scored_columns(*([Score(x, out_of=top) for x in side] for side in values))

    def to_json(self) -> dict[str, Json]:
        """Return the fields and main properties as JSON values, without `best`, history and rows."""
        left_out = "best", "front", "history", "row_records", "reused"
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        plain = {key: asdict(x) if is_dataclass(x) else x for key, x in kept.items()}  # type: ignore[arg-type]
        plain |= {key: kept[key] and kept[key].to_json() for key in ("start", "prompt")}
        plain["changed"] = [change._asdict() for change in self.changed]
        return plain | {
            key: getattr(self, key)
            for key in ("advice", "budget", "instruction", "prompts", "uses", "gain", "passed")
        }

    def was_made_on(self, model: Model) -> bool:
        """Whether this is the run's own model, as far as its name and its kind show."""
        own = Path(str(self.settings.get("model"))).name, "base_url" in self.settings
        return own == (Path(model.name).name, model.served)

    def untested(self, budgets: Sequence[int]) -> list[int]:
        """Return those of `budgets` that are smaller than the run's and not yet in `test_at`.

        A run that planned by its budget has none, because a smaller budget would have changed its search.
        """
        if self.planned_by_budget or not self.test_predictions:
            return []
        return [budget for budget in budgets if budget < self.budget and budget not in dict(self.test_at)]
