"""Reports a prompt's figures at the file's own mix of labels."""

from collections.abc import Iterator

from optikit.report.sheets import NONE, REAL_MIX, Sheet
from optikit.results.findings import Figure, RealMix
from optikit.results.result import Result

MAX_RARE_LABELS = 3


def real_mix_sheet(run: Result) -> Sheet:
    assert run.real_mix and run.start_real_mix
    mix, searched = run.real_mix, not run.is_unchanged
    labels = _labels_to_show(run, mix)
    before = dict(_figures(run.start_real_mix, labels))
    rows = [
        [name, *[f"{before[name].value:.1f}"] * searched, f"{figure.value:.1f}", interval(figure)]
        for name, figure in _figures(mix, labels)
    ]
    notes = [
        f"{label} is {mix.labels[label].share:.3g}% of the file, and "
        f"{100 * run.test_labels.count(label) / len(run.test_labels):.3g}% of the test set."
        for label in labels[:1]
    ]
    if run.start and (absent := len(set(run.start.labels) - set(run.test_labels))):
        notes.append(f"Labels that are left out, since the test set has no row of them: {absent}.")
    if len(mix.labels) > max(len(labels), 2):
        notes.append("--format json has every label, and --positive shows the one that you name.")
    return Sheet(
        REAL_MIX, ["Figure", *(["Before", "After"] if searched else ["Value"]), "95% interval"], rows, notes
    )


def interval(figure: Figure, places: int = 1) -> str:
    return NONE if figure.low is None else f"{figure.low:.{places}f} to {figure.high:.{places}f}"


def _labels_to_show(run: Result, mix: RealMix) -> list[str]:
    """Return the positive label, or else the rarest, since their precision suffers most."""
    if run.positive in mix.labels:
        return [str(run.positive)]
    return sorted(mix.labels, key=lambda label: mix.labels[label].share)[
        : min(MAX_RARE_LABELS, len(mix.labels) // 2)
    ]


def _figures(mix: RealMix, labels: list[str]) -> Iterator[tuple[str, Figure]]:
    yield "Accuracy", mix.accuracy
    yield "Macro-F1", mix.macro_f1
    for label in labels:
        own = mix.labels[label]
        yield from ((f"{x} of {label}", getattr(own, x.lower())) for x in ("Precision", "Recall", "F1"))
