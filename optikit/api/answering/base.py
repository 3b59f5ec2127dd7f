"""What every kind of stored result does with new rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from optikit.api.arguments import PredictArguments
from optikit.api.stored_model import model_options
from optikit.core.errors import InputError
from optikit.data.columns.input_format import InputFormat
from optikit.data.options import FileOptions
from optikit.data.readers import Layout, Table, read_table
from optikit.data.readers.cells import cells_of, has_column
from optikit.data.readers.table import INPUT_NAMES, plain_name
from optikit.data.readers.values import as_text
from optikit.data.splitting.sides import group_hash
from optikit.data.task import composed
from optikit.models.base import Model
from optikit.models.messages import Message
from optikit.models.options import ModelOptions
from optikit.prompts.programs.llm import warn_once
from optikit.report.formats.prediction_files import Columns
from optikit.results.result import Result
from optikit.study.execution.prediction import Limits
from optikit.study.settings import Settings


class NewRows(NamedTuple):
    columns: Columns
    """The user's own table."""
    inputs: Sequence[str]
    """Each row's input, which is empty if it has none."""
    groups: Mapping[str, str]
    """A hash of each input's group, where the result retrieves rows and the table says."""


class Answered(NamedTuple):
    columns: Columns
    """The user's table with the predictions."""
    predictions: list[Any]


class Answerer(ABC):
    """Nothing is loaded, and no model is trusted, until a row is to be answered."""

    def __init__(self, result: Result, arguments: PredictArguments) -> None:
        self.result, self._arguments = result, arguments

    @property
    @abstractmethod
    def model(self) -> Model | None:
        """The model that answers, unless a program has its own client."""

    @abstractmethod
    def prepare(self) -> None:
        """Load all that answering takes."""

    @abstractmethod
    def answer(self, rows: NewRows, limits: Limits | None, probabilities: bool = False) -> Answered:
        """Without `limits` nothing is capped, and nothing is saved."""

    @abstractmethod
    def messages(self, rows: NewRows) -> list[Message]:
        """Return what the model reads for the first row."""

    def read(self, source: Any) -> NewRows:
        reading, named = self.result.reading, list(self._arguments.input_column)
        layout = {"header": reading["header"], **self._arguments.given(FileOptions)}
        table = read_table(source, Layout(**layout, wanted=tuple(named or reading["columns"])))
        input_format = InputFormat.for_new_rows(reading, table, named)
        texts = list(map(composed, input_format.texts(table)))
        self._warn_of_lost(input_format.system_messages_left_out(table))
        return NewRows(table.columns, texts, self._groups(table, texts))

    def read_one(self, row: Any) -> NewRows:
        """A text is the row's whole input, as the columns would have made it."""
        layout = InputFormat.from_json(self.result.reading)
        if isinstance(row, Mapping):
            self._require_keys(row, layout)
            return self.read([row])
        if not isinstance(row, str):
            raise InputError(f"{row!r:.60} is not a row. Give a dictionary or a text.")
        try:
            text = composed(as_text(row))
        except ValueError as error:
            raise InputError(f"The row {error}") from None
        if text and not layout.could_make(text):
            columns = ", ".join(dict.fromkeys([*layout.columns, *layout.choices]))
            raise InputError(f"That run's input is made of the columns {columns}. Give them in a dictionary.")
        return NewRows({}, [text], {})

    def _require_keys(self, row: Mapping[str, Any], layout: InputFormat) -> None:
        """A file's only column is taken for its input, but a request's only key may be anything."""
        wanted = self._arguments.input_column or layout.columns
        if len(wanted) > 1 or (row and has_column(read_table([row], Layout()), wanted[0])):
            return
        if not any(plain_name(str(key)) in INPUT_NAMES for key in row):
            raise InputError(f"The row has no key {wanted[0]!r}, which holds the input. Add it.")

    def _warn_of_lost(self, system_messages: set[str]) -> None:
        result = self.result
        candidates = result.start, result.prompt, result.start_program, result.program
        known = (text.strip() for x in candidates if x for text in x.texts.values())
        if system_messages and system_messages.difference(known):
            warn_once(
                "A row has a system message of its own. It is not sent, since the result's takes its place."
            )

    def _groups(self, table: Table, texts: Sequence[str]) -> dict[str, str]:
        column, prompt = self.result.reading.get("group_column"), self.result.prompt
        if not (prompt and prompt.retrieval and column and has_column(table, column)):
            return {}
        groups = map(group_hash, cells_of(table, column))
        return {text: group for text, group in zip(texts, groups, strict=True) if group}

    def _settings(self, asks_model: bool, **stand_ins: Any) -> Settings:
        given = self._arguments.given(ModelOptions) | stand_ins
        model = model_options(self.result, given) if asks_model else given
        settings = Settings(cache=self._arguments.cache, **model)
        settings.keep_precision_of(self.result)
        return settings
