"""What the test of a task of labels shows beyond its metric: the real mix, and the confidence."""

from collections.abc import Mapping, Sequence

import numpy as np

from optikit.analysis.coverage import calibration_error, coverage
from optikit.analysis.real_mix import at_real_mix, mixes_differ, row_weights
from optikit.prompts.confidence import Calibration, confidences, softmax
from optikit.results.findings import Confidence
from optikit.study.prepared.base import Fields


def real_mix_fields(
    gold: Sequence[str],
    before: Sequence[str],
    after: Sequence[str],
    mix: Mapping[str, float],
    groups: Sequence[int],
    positive: str | None,
) -> Fields:
    if not (positive or mixes_differ(gold, mix)):
        return {}
    gold, before, after = ([*map(str, answers)] for answers in (gold, before, after))
    new = at_real_mix(gold, after, mix, groups)
    old = new if before == after else at_real_mix(gold, before, mix, groups)
    return {"real_mix": new, "start_real_mix": old, "positive": positive}


def tested_confidence(
    calibration: Calibration,
    scores: np.ndarray,
    gold: Sequence[str],
    said: Sequence[str],
    mix: Mapping[str, float],
) -> Confidence:
    right, weights = np.array([a == b for a, b in zip(gold, said, strict=True)]), row_weights(gold, mix)
    calibrated, raw = (confidences(scores, x) for x in (calibration.probabilities(scores), softmax(scores)))
    errors = (calibration_error(x, right, weights) for x in (calibrated, raw))
    return Confidence(calibration, next(errors), next(errors), coverage(calibrated, right, weights))
