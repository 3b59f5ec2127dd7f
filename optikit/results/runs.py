"""The list of a study's runs, with what its tables need to know."""

from collections.abc import Iterable, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optikit.results.options import SignificanceTest
from optikit.results.result import Result, notebook_display

if TYPE_CHECKING:
    import pandas


NESTED_FIELDS = {
    *("constraints", "front_points", "front_values"),
    *("caps", "settings", "provenance", "figures", "start", "prompt", "steps", "point", "curve", "test_at"),
    *(
        "test_labels",
        "test_predictions",
        "start_test_predictions",
        "test_value_parts",
        "start_test_value_parts",
    ),
    *(
        "curve_costs",
        "changed",
        "copied",
        "options",
        "reading",
        "gain_interval",
        "sources",
        "refusals",
        "doubtful_replies",
        "remarks",
        "request",
    ),
    *("program", "start_program", "prompts", "part_values", "start_part_values"),
    *("real_mix", "start_real_mix", "confidence", "shortening", "row_cost", "start_row_cost"),
    *("over_original", "macro_f1_change", "form", "without_twins"),
    *("test_groups", "seen_rows", "score_set_hashes", "mix"),
}


class Results(list[Result]):
    """A list of `Result`, as `compare` and `load_results` return it.

    Attributes:
        baseline: The method that the study named as its baseline, if it named one.
        significance_test: The study's test of differences, "t" or "bootstrap".
        notes: Remarks to show under its tables, such as that the study is unfinished.
        margin: The study's option `margin`, if it gave one.
        folder: The folder that the runs have just been saved in, if any.

    Example:
        results = optikit.load_results("runs/study")
        print(results[0].test_value, results.to_frame())
    """

    folder: Path | None = None
    margin: float | None = None

    def __init__(
        self,
        runs: Iterable[Result] = (),
        baseline: str | None = None,
        significance_test: SignificanceTest | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(runs)
        self.baseline, self.significance_test, self.notes = baseline, significance_test or "t", list(notes)

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        if not isinstance(at, slice):
            return found
        part = Results(found, self.baseline, self.significance_test)
        part.margin = self.margin
        return part

    def __repr__(self) -> str:
        counts: dict[str, Sized] = {
            "run": self,
            "task": {x.task for x in self},
            "method": {x.title for x in self},
            "seed": {x.seed for x in self},
        }
        counts |= {"model": {x.model for x in self if x.model}}
        parts = [f"1 {word}" if len(x) == 1 else f"{len(x)} {word}s" for word, x in counts.items() if x]
        return f"<Results: {', '.join(parts) or 'no runs'}>"

    def _repr_html_(self) -> str | None:
        return notebook_display(self)

    def to_frame(self) -> "pandas.DataFrame":
        """Return a pandas table with a row for each run, and a column for each setting and simple field."""
        import pandas

        def row(run: Result) -> dict[str, object]:
            fields = {key: x for key, x in run.to_json().items() if key not in NESTED_FIELDS}
            return run.settings | fields | {"name": run.title} | run.figures

        return pandas.DataFrame(map(row, self))
