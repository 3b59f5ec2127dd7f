"""The parts of a result that say how it would do at work: at the real mix, by confidence, and in cost."""

from dataclasses import dataclass

from optikit.prompts.confidence import Calibration


@dataclass(frozen=True)
class Figure:
    """A percentage, with the ends of its 95% interval. One group of rows gives none."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class LabelFigures:
    share: float
    """The label's percentage of the file's rows."""
    precision: Figure
    recall: Figure
    f1: Figure


@dataclass(frozen=True)
class RealMix:
    """A prompt's test figures, with each label weighted by its share of the file."""

    accuracy: Figure
    macro_f1: Figure
    labels: dict[str, LabelFigures]


@dataclass(frozen=True)
class Coverage:
    """What happens if only the rows with at least this `confidence` are answered."""

    confidence: float
    answered: float
    """The percentage of the rows that are answered."""
    accuracy: float
    """The accuracy on those."""


@dataclass(frozen=True)
class Confidence:
    """How `predict` computes a confidence, and how well that did on the test set, at the file's mix."""

    calibration: Calibration
    error: float
    """The expected calibration error: the mean distance between confidence and accuracy, from 0 to 1."""
    raw_error: float
    """The same for the probabilities before calibration."""
    coverage: tuple[Coverage, ...]


@dataclass(frozen=True)
class RowCost:
    """What answering one test row took on average, with no cache. What is not known is `None`."""

    tokens: float | None
    """The tokens that were read and written."""
    money: float | None
    seconds: float | None


@dataclass(frozen=True)
class Shortening:
    """What a search for a shorter prompt saved, and whether the test shows that it did no harm."""

    margin: float
    """The loss that is allowed, in the metric's own units."""
    worst_gain: float | None
    """The lower end of the gain's 95% interval, allowing for losses that the test set missed."""
    non_inferior: bool
    """Whether that end is above minus the margin."""
    start_tokens: int
    tokens: int
    """The length of the original and of the new prompt, with no input. A program's prompts are added up."""
    money_saved: float | None
    """The money saved on each row, if the model has prices."""
