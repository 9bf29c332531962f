"""SLASH: self-labelling, and the hedge that limits what wrong pseudo-labels can undo.

Its third part, augmentation, is `chance.corrupt` on labelled rows.
"""

import math

import numpy as np

from learners.compiled import Floats, Record
from learners.parsnet.arithmetic import dot, kernel, largest, scale, softmax, top_two
from learners.parsnet.mixture import Mixture, posterior
from learners.parsnet.network import (
    ANCHOR,
    AVERAGE,
    IMPORTANCE,
    PATH,
    WEIGHTS,
    Batch,
    Network,
    classify,
    encode,
)
from learners.rows import UNLABELLED

MIXTURE_CONFIDENCE = 0.55
MOST_IMPORTANCE = 500.0  # past this the paper's code normalises Γ


@kernel
def self_label(net: Network, mixture: Mixture, recipe: Record, batch: Batch, x: Floats) -> int:
    """The class of x[0] on which the network and the mixture confidently agree, or UNLABELLED."""
    classes, plane = net.tally[0].classes, WEIGHTS if recipe.published else AVERAGE
    if classes < 2:
        return UNLABELLED
    proba, odds = batch.output[0], batch.output[1]
    encode(net, plane, recipe, x, batch.hidden)
    classify(net, plane, batch.hidden[0], proba)
    softmax(proba, classes)
    if _confidence(proba, classes) <= recipe.self_confidence:
        return UNLABELLED
    posterior(mixture, x[0], odds, classes)
    label = largest(proba, classes)
    agreed = label == largest(odds, classes) and _confidence(odds, classes) > MIXTURE_CONFIDENCE
    return label if agreed else UNLABELLED


@kernel
def _confidence(odds: Floats, classes: int) -> float:
    first, second = top_two(odds, classes)
    return first / (first + second + 1e-300)


@kernel
def consolidate(net: Network, recipe: Record) -> None:
    """Before a run of pseudo-labels: Γ += |S| / ((θ - θ*)² + 0.001), then S = 0 and θ* = θ."""
    size, planes = net.tally[0], net.planes
    rows = size.features + 1 + size.classes
    peak, norm = np.float32(0), 0.0
    for row in range(rows):
        importance, path = planes[IMPORTANCE, row], planes[PATH, row]
        weights, anchor = planes[WEIGHTS, row], planes[ANCHOR, row]
        for unit in range(size.units):
            moved = weights[unit] - anchor[unit]
            importance[unit] += abs(path[unit]) / (moved * moved + np.float32(0.001))
        for unit in range(size.units):
            path[unit], anchor[unit] = 0, weights[unit]
        square = dot(importance, importance, size.units)
        norm += square
        if square > peak * peak:
            peak = max(peak, importance[largest(importance, size.units)])
    if peak > (MOST_IMPORTANCE if recipe.published else 1):
        factor = 1 / math.sqrt(norm) if recipe.published else 1 / float(peak)
        for row in range(rows):
            scale(planes[IMPORTANCE, row], factor, size.units)


@kernel
def hedge(net: Network, strength: float) -> None:
    """θ -= strength * Γ * (θ - θ*), never past θ*."""
    size, planes = net.tally[0], net.planes
    for row in range(size.features + 1 + size.classes):
        weights, anchor = planes[WEIGHTS, row], planes[ANCHOR, row]
        for unit in range(size.units):
            pull = min(np.float32(strength) * planes[IMPORTANCE, row, unit], np.float32(1))
            weights[unit] -= pull * (weights[unit] - anchor[unit])
