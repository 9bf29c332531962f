"""Softmax regression by an extended Kalman filter, which makes the most of a few labels.

The classes share one covariance P. With u = Px and h = 1 - ‖p‖², a label y gives

    w_c += u (y_c - p_c) / (1 + h xᵀu)        P -= h u uᵀ / (1 + h xᵀu)

and P grows between labels, by as much as the weights are thought to drift.
"""

from typing import NamedTuple

import numpy as np

from learners.compiled import Floats
from learners.parsnet.arithmetic import add_scaled, clear, dot, floats, kernel, softmax


class Linear(NamedTuple):
    weights: Floats
    """[head, class, D + 1]"""
    covariance: Floats


def new_linear(heads: int, features: int, prior: float) -> Linear:
    covariance = np.tile(prior * np.eye(features + 1, dtype=np.float32), (heads, 1, 1))
    return Linear(floats(heads, 0, features + 1), covariance)


@kernel
def score(weights: Floats, x: Floats, logits: Floats, classes: int) -> None:
    for c in range(classes):
        logits[c] = dot(weights[c], x, len(x))


@kernel
def loosen(covariance: Floats, drift: float, prior: float) -> None:
    for j in range(len(covariance)):
        covariance[j, j] = max(covariance[j, j], min(covariance[j, j] + drift, prior))


@kernel
def correct(
    weights: Floats, covariance: Floats, x: Floats, label: int, p: Floats, u: Floats
) -> None:
    """Learn one label. `p` and `u` are scratch space, `p` as long as the classes known."""
    classes, inputs = len(p), len(x)
    score(weights, x, p, classes)
    softmax(p, classes)
    curvature = max(1 - dot(p, p, classes), 0.05)
    for j in range(inputs):
        u[j] = dot(covariance[j], x, inputs)
    damping = 1 / (1 + curvature * max(dot(u, x, inputs), 0.0))
    for c in range(classes):
        add_scaled(weights[c], damping * ((c == label) - p[c]), u, inputs)
    for j in range(inputs):
        add_scaled(covariance[j], -curvature * damping * u[j], u, inputs)


@kernel
def reset(weights: Floats, covariance: Floats, prior: float) -> None:
    for c in range(len(weights)):
        clear(weights[c], len(covariance))
    for j in range(len(covariance)):
        clear(covariance[j], len(covariance))
        covariance[j, j] = prior
