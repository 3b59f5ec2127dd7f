"""Metrics of labels, from 0 to 100. Each is a pure function of the right (gold) and the predicted labels."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

PAPER_ALPHA = 10.0

OfSet = Callable[[Sequence[str], Sequence[str]], float]


def accuracy(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return 100 * fmean(right == guess for right, guess in zip(gold, predicted, strict=True))


def recalls(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    """Return the recall of each label that occurs in `gold`."""
    hits = Counter(right for right, guess in zip(gold, predicted, strict=True) if right == guess)
    return {label: 100 * hits[label] / count for label, count in Counter(gold).items()}


def balanced_accuracy(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return fmean(recalls(gold, predicted).values())


def macro_f1(gold: Sequence[str], predicted: Sequence[str]) -> float:
    """Return the mean F1 over the labels that occur in `gold` or are predicted."""
    hits = Counter(right for right, guess in zip(gold, predicted, strict=True) if right == guess)
    mentions = Counter([*gold, *filter(None, predicted)])
    return fmean(200 * hits[label] / count for label, count in mentions.items())


def standard_error(gold: Sequence[str], predicted: Sequence[str]) -> float:
    """Return the standard error of balanced accuracy.

    Each label gets one extra hit and one extra miss, or a recall of 100 would look certain.
    """
    counts, variance = Counter(gold), 0.0
    for label, recall in recalls(gold, predicted).items():
        share = (recall / 100 * counts[label] + 1) / (counts[label] + 2)
        variance += share * (1 - share) / counts[label]
    return 100 * math.sqrt(variance) / len(counts)


def entropy(predicted: Sequence[str]) -> float:
    """Return the entropy of the predicted labels, ignoring replies that named no label."""
    named = list(filter(None, predicted))
    shares = [count / len(named) for count in Counter(named).values()]
    return -math.fsum(share * math.log(share) for share in shares)


def grips_score(
    gold: Sequence[str],
    predicted: Sequence[str],
    alpha: float = PAPER_ALPHA,
    metric: OfSet = balanced_accuracy,
) -> float:
    """Return the GrIPS paper's score. Its entropy term favours a prompt that uses all the labels."""
    # Rounded, so that a tie is never a gain by way of floating-point error.
    return round(metric(gold, predicted) + alpha * entropy(predicted), 9)
