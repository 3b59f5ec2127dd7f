"""Pure functions of gold and predicted labels. Accuracies run from 0 to 100."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

PAPER_ALPHA = 10.0


def accuracy(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return 100 * fmean(right == guess for right, guess in zip(gold, predicted, strict=True))


def recalls(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    """For each label that occurs in `gold`."""
    hits = Counter(right for right, guess in zip(gold, predicted, strict=True) if right == guess)
    return {label: 100 * hits[label] / count for label, count in Counter(gold).items()}


def balanced_accuracy(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return fmean(recalls(gold, predicted).values())


def standard_error(gold: Sequence[str], predicted: Sequence[str]) -> float:
    """Of balanced accuracy. Each label gets an extra hit and miss, or a recall of 100 would look sure."""
    counts, variance = Counter(gold), 0.0
    for label, recall in recalls(gold, predicted).items():
        share = (recall / 100 * counts[label] + 1) / (counts[label] + 2)
        variance += share * (1 - share) / counts[label]
    return 100 * math.sqrt(variance) / len(counts)


def entropy(predicted: Sequence[str]) -> float:
    shares = [count / len(predicted) for count in Counter(predicted).values()]
    return -math.fsum(share * math.log(share) for share in shares)


def grips_score(gold: Sequence[str], predicted: Sequence[str], alpha: float = PAPER_ALPHA) -> float:
    """The paper's score. Its entropy term favours a prompt that uses all the labels."""
    # Rounded, so that a tie is never a gain by way of floating-point error.
    return round(balanced_accuracy(gold, predicted) + alpha * entropy(predicted), 9)
