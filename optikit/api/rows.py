"""A result's rows, as a list, a file or a page."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import BinaryIO, Literal, get_args

from optikit.core.errors import InputError, choices
from optikit.report.formats.prediction_files import WRITERS, as_columns, saver_for
from optikit.report.formats.rows_page import rows_page
from optikit.results.loading import ResultSource, load_result
from optikit.results.rows import MISLABELLED_COLUMNS, TEST_COLUMNS, Filter, Record

log = logging.getLogger(__name__)

Format = Literal["csv", "json", "html"]


def rows(
    result: ResultSource,
    only: Filter | Sequence[Filter] | None = None,
    *,
    out: str | PathLike[str] | BinaryIO | None = None,
    format: Format = "csv",
) -> list[Record]:
    """List a result's test rows, and write them to a file or a page. No model is called.

    Args:
        result: A `Result`, the `out` folder of `optimize` or `evaluate`, or one run's folder.
        only: "mended", "broken", "wrong" or "mislabelled", or a list of them, as in `Result.rows`.
        out: An .html, .csv, .tsv, .xlsx, .json, .jsonl or .parquet file to write, or a binary stream.
        format: What to write if `out` is a stream: "csv", "json" or "html".

    Returns:
        A dictionary for each row, with its `input`, the `right` answer, and the answers `before` and `after`.

    Example:
        print(optikit.rows("runs/best", "broken"))
        optikit.rows("runs/best", out="rows.html")
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r} for rows. {choices(format, get_args(Format))}")
    run = load_result(result)
    chosen = run.rows(only)
    has_more = not only and chosen[0]["input"] is not None
    mislabelled = run.rows("mislabelled") if has_more else []
    # A page has filters of its own, so it can hold the score set's rows beside the test's.
    writers = WRITERS | {".html": lambda _: rows_page(run, chosen + mislabelled)}
    if save := saver_for(out, format, writers):
        header = MISLABELLED_COLUMNS if only and "mislabelled" in only else TEST_COLUMNS
        save(as_columns(chosen) or {name: [] for name in header})
    if count := len(mislabelled):
        log.info("Rows of the score set that may be mislabelled: %d. See --only mislabelled.", count)
    if only and "mislabelled" in only and not chosen:
        log.info("A row is listed only if at least three candidates gave it the same wrong answer.")
    return chosen
