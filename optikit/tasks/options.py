"""The options that say how to read a task, and how to draw its score and test sets."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SkipValidation

from optikit.core.errors import InputError
from optikit.core.options import OneOrMore, Option, Options, beside

Sampling = Literal["balanced", "paper"]
AnswerForm = Literal["text", "json", "own", "optional"]
"""What a metric wants of right answers: texts, JSON values, whatever the file has, or perhaps none."""
ChoiceAnswer = Literal["auto", "letter", "key", "text", "from-0", "from-1"]

DEFAULT_SCORE_SIZE = 100
DEFAULT_TEST_SIZE = 300


def _label_pairs(flags: list[str]) -> dict[str, str]:
    pairs = [pair for flag in flags for pair in (flag.split(",") if flag.count("=") > 1 else [flag])]
    words = {key.strip(): word.strip() for key, _, word in (pair.partition("=") for pair in pairs)}
    if len(words) < len(pairs) or not all(map(all, words.items())):
        raise InputError("Write --label-map as 0=negative,1=positive, with each label once.")
    return words


def _named_values(flags: list[str]) -> dict[str, str]:
    values = {name.strip(): value for name, equals, value in (x.partition("=") for x in flags) if equals}
    if len(values) < len(flags):
        raise InputError("Write --var as NAME=VALUE, with each name once.")
    return values


class FileOptions(Options):
    heading = "The file"

    input_column: Annotated[OneOrMore[str], Option("NAME", repeats=True)] = ()
    """The column that holds the input, or several that are joined into it. A JMESPath such as data.text
    reaches a nested field."""
    header: bool = True
    """Whether the first row names the columns, as it does by default. Without a header they count from 1."""
    skip_rows: Annotated[int, Field(ge=0)] = 0
    """The number of title rows above the header."""
    encoding: Annotated[str | None, Option("NAME")] = None
    """The file's text encoding, such as cp1252. The default is UTF-8."""
    delimiter: Annotated[str | None, Option("CHAR")] = None
    """The character between cells, or the word tab. By default it is found from the file."""
    sheet: Annotated[str | None, Option("NAME")] = None
    """The sheet to read, in a workbook that has several."""
    records_key: Annotated[str | None, Option("KEY")] = None
    """The key of the rows, in a JSON file that has several lists, or a JMESPath to them."""


class ChatOptions(Options):
    heading = "A chat prompt"

    search_system: bool = False
    """Whether to search the system message, and send each row as the user's message. Without a system
    message, the instruction becomes one. It is implied by a system message with no instruction."""
    messages: Annotated[Any, Option("FILE", written=Path, sweeps=False, locate=beside)] = None
    """A JSON file of your application's messages, with variables such as {name} that columns fill. Its
    system message is searched. In Python it may be the list itself."""
    var: Annotated[
        SkipValidation[Mapping[str, Any] | None], Option("NAME=VALUE", dict[str, str], parse=_named_values)
    ] = None
    """A value for a variable of a chat prompt, which is the same for every row."""


class SideOptions(Options):
    heading = "The score and test sets"

    group_column: Annotated[str | None, Option("NAME")] = None
    """A column, such as a customer or a document, whose rows are alike. A group's rows are never both
    searched and tested on, and the intervals allow for the groups."""
    time_column: Annotated[str | None, Option("NAME")] = None
    """A column of dates, times or rising numbers. The latest rows are the test set, and the search sees only
    earlier ones."""
    time_format: Annotated[str | None, Option("FORMAT")] = None
    """How that column is written, in the codes of strptime, such as %d/%m/%Y. It is needed only if the dates
    are ambiguous."""


class DataOptions(SideOptions, ChatOptions, FileOptions):
    heading = "The task"

    name: Annotated[str | None, Option(python_only=True)] = None
    """The task's name in reports. The default is the file's name."""
    instruction: Annotated[str | None, Option(from_file=True)] = None
    """The instruction to start from. It takes the place of any that the task's file has."""
    template: Annotated[str | None, Option(from_file=True)] = None
    """Your whole prompt, with the fields {instruction} and {input}, or fields that are named for columns."""
    lock: Annotated[OneOrMore[str], Option(repeats=True)] = ()
    """A part of the instruction that no edit may touch."""
    label_column: Annotated[str | None, Option("NAME")] = None
    """The column that holds the right answer, or a JMESPath to it."""
    choices_column: Annotated[OneOrMore[str], Option("NAME", repeats=True)] = ()
    """For multiple choice, the column that lists a row's options, or a column for each option. They are
    shown as lettered lines, and the letters are the labels."""
    choice_answer: ChoiceAnswer = "auto"
    """How a right answer names its option: by letter, by the file's own key, by its text, or by its position
    from 0 or from 1. By default it is the one way that fits every row."""
    label_map: Annotated[
        SkipValidation[Mapping[Any, str] | None], Option("MAP", written=dict[str, str], parse=_label_pairs)
    ] = None
    """The word that the model sees for each stored label, as in 0=negative,1=positive."""
    free_text: bool = False
    """Whether the label column holds replies in free text, and not classes."""
    test_file: Annotated[Any, Option("FILE", written=Path, sweeps=False, locate=beside)] = None
    """Your own test set, with the same columns. By default a test set is split off from the rows."""
    data_dir: Annotated[SkipValidation[str | PathLike[str] | None], Option("DIR", str, locate=beside)] = None
    """The folder that holds named tasks such as task109. By default they are downloaded."""

    @property
    def other_columns(self) -> list[str]:
        """The columns that have another role, and so are never guessed to be the input or the label."""
        return [*self.choices_column, *filter(None, [self.group_column, self.time_column])]


class SamplingOptions(Options):
    heading = "The score and test sets"

    score_size: Annotated[int, Field(ge=1)] = DEFAULT_SCORE_SIZE
    """The number of examples that a search may score on."""
    test_size: Annotated[int, Field(ge=1)] = DEFAULT_TEST_SIZE
    """The number of examples that are held out to test the result."""
    sampling: Sampling = "balanced"
    """How the two sets are drawn: with even shares of the labels, or as in the GrIPS paper."""
