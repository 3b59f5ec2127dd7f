"""The options that say how a study's tables compare its methods. They are stored with the study."""

from typing import Annotated, Literal

from pydantic import Field

from optikit.core.options import Option, Options

SignificanceTest = Literal["t", "bootstrap"]


class TableOptions(Options):
    heading = "The tables"

    baseline: Annotated[str | None, Option("NAME")] = None
    """The method that gains are measured against. The default is no-search, or else random, or else the first
    method."""
    significance_test: SignificanceTest | None = None
    """The test of a difference between methods. The default is t, for paired t-tests. The GrIPS paper uses
    bootstrap."""
    margin: Annotated[float | None, Field(gt=0, le=100), Option("POINTS")] = None
    """How many points of the metric a shorter prompt, or a cheaper pair of a prompt and a model, may lose.
    The default is 2."""
