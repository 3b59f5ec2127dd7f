"""A labelled task, cleaned the same way whatever it was read from."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from optikit.core.errors import InputError

MAX_LABELS = 1000
# Curly quotes and dashes, and the invisible characters that come with pasted text.
TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--", "\u00ad\u200b\u2060\ufeff")


class Example(NamedTuple):
    input: str
    label: str


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str | None
    examples: tuple[Example, ...]
    """One for each distinct input."""
    label_counts: dict[str, int]
    """Rows as read, before duplicates go, in the labels' order."""
    warnings: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.label_counts)

    @property
    def rows(self) -> int:
        return sum(self.label_counts.values())

    @classmethod
    def from_rows(cls, name: str, rows: Iterable[tuple[str, str]], instruction: str | None = None) -> "Task":
        """Build a task from (input, label) pairs."""
        read = [Example(_composed(text).strip(), " ".join(_composed(label).split())) for text, label in rows]
        complete, respelled = _one_spelling([row for row in read if row.input and row.label])
        counts = dict(sorted(Counter(row.label for row in complete).items()))
        examples, conflicts = _distinct(complete)
        _check_labels(name, counts, examples)
        notes = {
            "Rows left out for lack of an input or a label": len(read) - len(complete),
            "Rows whose label was respelled to match its commonest form": respelled,
            "Rows left out as repeats of an input": len(complete) - len(examples),
            "Inputs with conflicting labels (the commonest label is kept, and none on a tie)": conflicts,
        }
        warnings = [f"{note}: {count:,}." for note, count in notes.items() if count]
        if lone := [repr(label[:40]) for label, count in counts.items() if count == 1]:
            warnings.append(f"Labels on one row only, perhaps a typo, a header or a total: {listed(lone)}.")
        return cls(name, instruction, examples, counts, tuple(warnings))


def listed(labels: list[str]) -> str:
    return ", ".join(labels[:5]) + (f" and {len(labels) - 5} more labels" if labels[5:] else "")


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _likeness(text: str) -> str:
    """The same for texts that differ only in case, spacing or typography."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY).casefold().split())


def _one_spelling(rows: list[Example]) -> tuple[list[Example], int]:
    counts = Counter(row.label for row in rows)
    # `Yes.` is `yes`, and `1.0` is `1`.
    keys = {label: re.sub(r"(?<=\w)[.。]$|^(-?\d+)\.0+$", r"\1", _likeness(label)) for label in counts}
    spelling = {keys[label]: label for label in sorted(counts, key=lambda label: (counts[label], label))}
    respelled = sum(count for label, count in counts.items() if label != spelling[keys[label]])
    return [Example(row.input, spelling[keys[row.label]]) for row in rows], respelled


def _distinct(rows: list[Example]) -> tuple[tuple[Example, ...], int]:
    """Inputs that are alike count as one, or a test input could hide in a score set."""
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    for row in rows:
        groups[_likeness(row.input)].append(row)
    examples, conflicts = [], 0
    for group in groups.values():
        if any(row.label != group[0].label for row in group):
            conflicts += 1
            (label, most), (_, next_most) = Counter(row.label for row in group).most_common(2)
            group = [row for row in group if row.label == label and most > next_most]
        if group:
            examples.append(min(group))
    return tuple(examples), conflicts


def _check_labels(name: str, counts: dict[str, int], examples: tuple[Example, ...]) -> None:
    usable = {example.label for example in examples}
    if not usable:
        raise InputError(
            f"{name} has no usable row. Each needs an input and a label, and one label an input."
        )
    if len(usable) == 1:
        raise InputError(
            f"{name} has only one label, {usable.pop()[:60]!r}. "
            "Add rows of another, or name the right column with --label-column."
        )
    rows = sum(counts.values())
    if len(counts) > MAX_LABELS or (len(counts) > 10 and len(counts) > rows * 0.4):
        raise InputError(
            f"{name} has {len(counts):,} different labels in {rows:,} rows, which looks like free text. "
            f"Give a task with up to {MAX_LABELS:,} recurring labels, or check --label-column."
        )
