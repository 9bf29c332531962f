"""SLASH: self-labelling, and the hedge that limits what wrong pseudo-labels can undo.

Its third part, augmentation, is `learners.kernels.random.corrupt` on labelled rows.
"""

import math

import numpy as np

from learners.kernels.arrays import Floats
from learners.kernels.compiler import kernel
from learners.kernels.vectors import dot, largest, scale, softmax, top_two
from learners.parsnet.mixture import posterior
from learners.parsnet.model import Model
from learners.parsnet.network import (
    ANCHOR,
    IMPORTANCE,
    PATH,
    WEIGHTS,
    Network,
    classify,
    encode,
)
from learners.rows import UNLABELLED

MIXTURE_CONFIDENCE = 0.55
MOST_IMPORTANCE = 500.0  # past this the paper's code normalises Γ


@kernel
def self_label(model: Model, plane: int, x: Floats) -> int:
    """The class of x[0] on which the network and the mixture confidently agree, or UNLABELLED."""
    net, batch, classes = model.net, model.scratch, model.net.tally[0].classes
    if classes < 2:
        return UNLABELLED
    proba, odds = batch.output[0], batch.output[1]
    encode(net, plane, x, batch.hidden)
    classify(net, plane, batch.hidden[0], proba)
    softmax(proba, classes)
    if _confidence(proba, classes) <= model.hyperparameters[0].self_confidence:
        return UNLABELLED
    posterior(model.mixture, x[0], odds, classes)
    label = largest(proba, classes)
    agreed = label == largest(odds, classes) and _confidence(odds, classes) > MIXTURE_CONFIDENCE
    return label if agreed else UNLABELLED


@kernel
def _confidence(odds: Floats, classes: int) -> float:
    first, second = top_two(odds, classes)
    return first / (first + second + 1e-300)


@kernel
def consolidate(net: Network) -> None:
    """Before a run of pseudo-labels, anchor the weights and note how much each matters."""
    peak, norm = add_importance(net)
    if peak > MOST_IMPORTANCE:
        scale_importance(net, 1 / norm)


@kernel
def add_importance(net: Network) -> tuple[float, float]:
    """Γ += |S| / ((θ - θ*)² + 0.001), then S = 0 and θ* = θ. Returns max Γ and ‖Γ‖."""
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
    return float(peak), math.sqrt(norm)


@kernel
def scale_importance(net: Network, factor: float) -> None:
    size = net.tally[0]
    for row in range(size.features + 1 + size.classes):
        scale(net.planes[IMPORTANCE, row], factor, size.units)


@kernel
def hedge(net: Network, strength: float) -> None:
    """θ -= strength * Γ * (θ - θ*), never past θ*."""
    size, planes = net.tally[0], net.planes
    for row in range(size.features + 1 + size.classes):
        weights, anchor = planes[WEIGHTS, row], planes[ANCHOR, row]
        for unit in range(size.units):
            pull = min(np.float32(strength) * planes[IMPORTANCE, row, unit], np.float32(1))
            weights[unit] -= pull * (weights[unit] - anchor[unit])
