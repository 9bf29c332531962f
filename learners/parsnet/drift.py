"""Signs of change: the error has risen, labels have stopped, or rows have left their subspace."""

import math

from learners.compiled import Array, Record
from learners.parsnet.arithmetic import kernel, record

LABEL_SPAN = 500
FIT_SPAN = 16
WORSENING = 2.5
GRACE = 30  # labels that set the usual error before any test


def new_watch() -> Array:
    return record(
        drifts=int,
        labels=int,
        last_label=int,
        repeats=float,
        chance_repeats=float,
        scored=int,
        usual_error=float,
        evidence=float,
        calm_until=int,
        fitted=int,
        usual_fit=float,
        recent_fit=float,
    )


@kernel
def note_label(watch: Record, shares: Array, label: int) -> None:
    """Track how often a label repeats the last, and how often it would by chance."""
    watch.labels += 1
    rate = 1 / min(watch.labels + 20, LABEL_SPAN)
    watch.repeats += rate * ((label == watch.last_label) - watch.repeats)
    watch.chance_repeats += rate * (shares[label] - watch.chance_repeats)
    watch.last_label = label
    for c in range(len(shares)):
        shares[c] += ((c == label) - shares[c]) / min(watch.labels, 4 * LABEL_SPAN)


@kernel
def persistence(watch: Record) -> float:
    """κ, from 0 for independent labels to nearly 1 for long runs."""
    kappa = (watch.repeats - watch.chance_repeats) / (1.001 - watch.chance_repeats)
    return min(max(kappa, 0.0), 0.95)


@kernel
def labels_since_drift(watch: Record, recipe: Record, wrong: bool) -> int:
    """0, or on an alarm the labels since the error began to rise.

    This is a CUSUM test that the odds of an error have grown by WORSENING. Labels that come in
    runs are weaker evidence.
    """
    usual = watch.usual_error + 0.005
    surprise = wrong * math.log(WORSENING) - math.log(1 + usual * (WORSENING - 1))
    independence = (1 - persistence(watch)) / (1 + persistence(watch))
    watch.scored += 1
    watch.usual_error += (wrong - watch.usual_error) / min(watch.scored, 2 * LABEL_SPAN)
    watch.evidence += surprise * independence**2 if watch.scored > GRACE else 0.0
    if watch.evidence <= 0:
        watch.evidence, watch.calm_until = 0.0, watch.labels
    if watch.evidence < recipe.drift_alarm:
        return 0
    watch.scored, watch.evidence = 0, 0.0
    watch.drifts += 1
    return int(watch.labels + 1 - watch.calm_until)


@kernel
def labels_have_stopped(clock: Record) -> bool:
    return bool(clock.labels and clock.rows - clock.last_label > 10 * clock.label_gap + 50)


@kernel
def fit_has_fallen(watch: Record, fit: float) -> bool:
    """`fit` is the share of a row's energy in the subspace. Has it lost most of its usual level?"""
    watch.fitted += 1
    watch.usual_fit += (fit - watch.usual_fit) / min(watch.fitted, 64 * FIT_SPAN)
    watch.recent_fit += (fit - watch.recent_fit) / min(watch.fitted, FIT_SPAN)
    if watch.fitted < 16 * FIT_SPAN or watch.recent_fit >= 0.4 * watch.usual_fit:
        return False
    watch.fitted = 0
    watch.drifts += 1
    return True
