"""Mixing the heads' log-odds, p = softmax(Σ_h w_h s_h), with weights learned from each new label.

A label is scored before any head has learned it, so the weights follow whichever heads are right
at present, and their sum keeps the probabilities calibrated.
"""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats, Record
from learners.parsnet.arithmetic import (
    add_scaled,
    clear,
    dot,
    floats,
    kernel,
    largest,
    record,
    softmax,
)
from learners.parsnet.linear import loosen

NETWORK, NEIGHBOURS, SLOW_LINE, FAST_LINE = HEADS = range(4)
DOUBT = 6.0  # no head puts a class further than this under its favourite


class Blend(NamedTuple):
    weights: Floats
    covariance: Floats
    tally: Array


def new_blend(weights: list[float], variance: float) -> Blend:
    prior = np.array(weights, np.float32)
    tally = record(labels=int, usual_error=float, recent_error=float, drifts=int)
    return Blend(prior, np.diag(np.float32(variance) * (prior > 0)), tally)


@kernel
def mix(blend: Blend, opinions: Floats, proba: Floats, classes: int) -> None:
    clear(proba, classes)
    for head in range(len(opinions)):
        logits = opinions[head]
        peak = logits[largest(logits, classes)]
        for c in range(classes):
            logits[c] = max(logits[c] - peak, np.float32(-DOUBT))
        add_scaled(proba, blend.weights[head], logits, classes)
    softmax(proba, classes)


@kernel
def reweigh(
    blend: Blend, recipe: Record, opinions: Floats, proba: Floats, label: int, work: Floats
) -> None:
    """An online Newton step on the log loss of `proba`, keeping every weight positive."""
    heads, classes = len(opinions), len(proba)
    slope, direction = work[0], work[1]
    for head in range(heads):
        slope[head] = opinions[head, label] - dot(opinions[head], proba, classes)
    loosen(blend.covariance, recipe.blend_drift, recipe.blend_variance)
    for head in range(heads):
        direction[head] = dot(blend.covariance[head], slope, heads)
    damping = 1 / (1 + max(dot(direction, slope, heads), 0.0))
    for head in range(heads):
        blend.weights[head] = max(blend.weights[head] + damping * direction[head], 0.01)
        add_scaled(blend.covariance[head], -damping * direction[head], direction, heads)


@kernel
def has_drifted(blend: Blend, recipe: Record, wrong: bool) -> bool:
    """Is the recent error rate several standard errors over the usual one?"""
    tally = blend.tally[0]
    tally.labels += 1
    tally.usual_error += (wrong - tally.usual_error) / min(tally.labels, 10 * recipe.drift_span)
    tally.recent_error += (wrong - tally.recent_error) / min(tally.labels, recipe.drift_span)
    variance = (tally.usual_error + 0.01) * (1 - tally.usual_error) / (2 * recipe.drift_span)
    if tally.recent_error <= tally.usual_error + recipe.drift_alarm * np.sqrt(variance):
        return False
    tally.labels = 0
    tally.drifts += 1
    return True
