"""Reads a task with tools, whose candidate has the system message and the tools' descriptions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optikit.core.disk.storage import digest
from optikit.core.errors import InputError, choices
from optikit.data.message_rows import tools_of, turns_of
from optikit.data.task import Example, Task
from optikit.data.tools.toolbox import as_sent, descriptions, name_of
from optikit.metrics.options import answer_form
from optikit.metrics.tool_calls import calls_wanted
from optikit.prompts.programs.agent import SYSTEM, Agent, AgentProblem, AgentTask, agent_row
from optikit.prompts.programs.rows import row_of
from optikit.study.prepared.programs import ProgramSetup
from optikit.study.prepared.prompts import reading_of, require_one_chat
from optikit.study.settings import Settings

ONLY_SYSTEM = "Few of the rows have a tool in common, so only the system message is searched."


class AgentSetup(ProgramSetup):
    """`agent` is a stored result's, if that is tested. Its tools may be rare among these rows."""

    def __init__(self, task: Task, settings: Settings, agent: Agent | None = None) -> None:
        self._source, self._agent = replace(task, origins=()), agent or Agent.for_task(task)
        rows, form = task.examples + (task.test or ()), answer_form(settings.metric)
        if form in ("text", "json"):  # The task was loaded before the metric was named.
            raise InputError(f"{settings.metric} scores text, and {task.name} has tools. Use tool_call.")
        if is_ours := form in ("default", "calls"):
            _require_known_tools(task, rows)
        if SYSTEM in (described := descriptions(self._agent.tools)):
            raise InputError(f"A tool is named {SYSTEM!r}, as the system message is. Rename the tool.")
        records = {} if is_ours else task.records()  # The user's metric may read any column.

        def listed(examples: Sequence[Example]) -> list[dict[str, Any]]:
            return [records.get(row.input, {}) | agent_row(*row) for row in examples]

        program = AgentTask(
            self._agent,
            listed(task.examples),
            prompts={SYSTEM: task.instruction or "", **described},
            metric="tool_call",
            label_column="right" if all(row.label for row in rows) else None,
            name=task.name,
            test_rows=task.test and listed(task.test),
        )
        super().__init__(program, settings)
        self.warnings = task.warnings + self.warnings + (() if self._agent.tools else (ONLY_SYSTEM,))
        self.inputs_as_read = task.inputs_as_read
        self.about["reading"] = reading_of(task) | self._agent.to_json()
        histories = sorted(digest(turns_of(row.input)) for row in rows)
        self.content = digest(self.content, self._agent.to_json(), histories)

    def problem(self, rows: Sequence[Example]) -> AgentProblem:
        return AgentProblem(**vars(super().problem(rows)), agent=self._agent)

    def shown_input(self, row: Example) -> str:
        return str(row_of(row).value["input"])

    def _require_fitting_options(self) -> None:
        settings, model = self.settings, self.settings.language_model
        for name, given in ("answer", settings.answer != "auto"), ("positive", settings.positive):
            if given:
                raise InputError(f"--{name} does not apply to a task with tools. Drop it.")
        require_one_chat(self._source, settings)
        if not model.calls_tools:
            raise InputError(
                f"{model.name} cannot call tools. Give --model a served chat model, a function that takes "
                "`messages` and `tools`, or a local model whose calls transformers can parse."
            )

    def _as_task(self) -> Task:
        """The rows' groups and times have been read already, and are known by their inputs."""
        task = super()._as_task()
        inputs = {row.input: row_of(row).value["input"] for row in task.examples + (task.test or ())}

        def by_row(known: Mapping[str, Any]) -> dict[str, Any]:
            return {row: known[text] for row, text in inputs.items() if text in known}

        source = self._source
        return replace(
            task, groups=by_row(source.groups), times=by_row(source.times), group_column=source.group_column
        )


def _require_known_tools(task: Task, rows: Sequence[Example]) -> None:
    """No model could get such a row right. The cause is usually a wrong column, or a word such as `none`."""
    shared = list(map(name_of, as_sent(task.tools)))
    for text, right in rows:
        names = shared or list(map(name_of, tools_of(text) or ()))
        if odd := [call.name for call in calls_wanted(right) if call.name not in names]:
            known = choices(odd[0], names) if names else "It has no tools."
            raise InputError(
                f"The right answer to {text!r:.60} calls {odd[0]!r:.60}, which is not among its tools. "
                f"Where no call is right, write []. {known}"
            )
