"""Signs of change: the error has risen, labels have stopped, or rows have left their subspace."""

import math

from learners.kernels.arrays import Array, Record, record
from learners.kernels.compiler import kernel

LABEL_SPAN = 500
FIT_SPAN = 16
WORSENING = 2.5
GRACE = 30  # labels that set the usual error before any test


def new_detector() -> Array:
    return record(
        drifts=int,
        labels=int,
        last_label=int,
        repeats=float,
        expected_repeats=float,
        scored=int,
        usual_error=float,
        evidence=float,
        calm_until=int,
        fitted=int,
        usual_fit=float,
        recent_fit=float,
    )


@kernel
def note_label(detector: Record, shares: Array, label: int) -> None:
    """Track how often a label repeats the last, and how often independent ones would."""
    detector.labels += 1
    rate = 1 / min(detector.labels + 20, LABEL_SPAN)
    detector.repeats += rate * ((label == detector.last_label) - detector.repeats)
    detector.expected_repeats += rate * (shares[label] - detector.expected_repeats)
    detector.last_label = label
    for c in range(len(shares)):
        shares[c] += ((c == label) - shares[c]) / min(detector.labels, 4 * LABEL_SPAN)


@kernel
def forget_label(detector: Record, shares: Array, label: int) -> None:
    """Take a label out of the shares, as if it had been the last."""
    rate = 1 / min(max(detector.labels - 1, 1), 4 * LABEL_SPAN)
    for c in range(len(shares)):
        shares[c] = min(max(shares[c] - rate * ((c == label) - shares[c]), 0.0), 1.0)
    detector.labels = max(detector.labels - 1, 0)


@kernel
def persistence(detector: Record) -> float:
    """κ, from 0 for independent labels to nearly 1 for long runs.

    The floor on the chance of a change keeps a lull in a rare class from passing for a run.
    """
    change = max(1.001 - detector.expected_repeats, 0.2)
    return min(max((detector.repeats - detector.expected_repeats) / change, 0.0), 0.95)


@kernel
def labels_since_drift(detector: Record, alarm: float, wrong: bool) -> int:
    """0, or on an alarm the labels since the error began to rise.

    This is a CUSUM test that the odds of an error have grown by WORSENING. Labels that come in
    runs are weaker evidence.
    """
    usual = detector.usual_error + 0.005
    surprise = wrong * math.log(WORSENING) - math.log(1 + usual * (WORSENING - 1))
    independence = (1 - persistence(detector)) / (1 + persistence(detector))
    detector.scored += 1
    detector.usual_error += (wrong - detector.usual_error) / min(detector.scored, 2 * LABEL_SPAN)
    detector.evidence += surprise * independence**2 if detector.scored > GRACE else 0.0
    if detector.evidence <= 0:
        detector.evidence, detector.calm_until = 0.0, detector.labels
    if detector.evidence < alarm:
        return 0
    detector.scored, detector.evidence = 0, 0.0
    detector.drifts += 1
    return int(detector.labels + 1 - detector.calm_until)


@kernel
def labels_have_stopped(clock: Record) -> bool:
    return bool(clock.labels and clock.rows - clock.last_label > 10 * clock.label_gap + 50)


@kernel
def fit_has_fallen(detector: Record, fit: float) -> bool:
    """`fit` is the share of a row's energy in the subspace. Has it lost most of its usual level?"""
    detector.fitted += 1
    detector.usual_fit += (fit - detector.usual_fit) / min(detector.fitted, 64 * FIT_SPAN)
    detector.recent_fit += (fit - detector.recent_fit) / min(detector.fitted, FIT_SPAN)
    if detector.fitted < 16 * FIT_SPAN or detector.recent_fit >= 0.4 * detector.usual_fit:
        return False
    detector.fitted = 0
    detector.drifts += 1
    return True
