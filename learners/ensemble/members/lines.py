"""Softmax regression by an extended Kalman filter, which makes the most of a few labels.

The classes share one covariance P. With u = Px and h = 1 - ‖p‖², a label y gives

    w_c += u (y_c - p_c) / (1 + h xᵀu)        P -= h u uᵀ / (1 + h xᵀu)

and P grows between labels, by as much as the weights are thought to drift.
"""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from learners.ensemble.context import RECODED, Context, Spec, paused_for, scale
from learners.ensemble.member import LONGEST_GAP, Lesson, Member, bounded
from learners.kernels.arrays import Floats, floats
from learners.kernels.compiler import kernel
from learners.kernels.vectors import add_scaled, clear, dot, loosen, softmax
from learners.parsnet.memory import labelled_slot
from learners.rows import UNLABELLED
from learners.tokens import Tokens

if TYPE_CHECKING:
    from torch import nn

REFITTED = 128  # until this many labels, a new scaling refits the line


class _Line(NamedTuple):
    weights: Floats
    """[class, D + 1]"""
    covariance: Floats
    prior: float
    """The variance of a weight at the start."""
    drift: float
    """The share of that which it gains in a row."""


class Line(_Line, Member):
    @classmethod
    def drifting(cls, spec: Spec, drift: float) -> Self:
        inputs, prior = spec.features + 1, (0.6 if spec.embedded else 3) / spec.features**0.5
        covariance = prior * np.eye(inputs, dtype=np.float32)
        return cls(floats(spec.classes, inputs), covariance, prior, drift)

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        _score(self, x, logits)

    def learn(self, context: Context, lesson: Lesson) -> None:
        if lesson.label != UNLABELLED:
            gap = min(lesson.gap, LONGEST_GAP)
            loosen(self.covariance, gap * self.prior * self.drift, self.prior)
            _correct(self, context, lesson.x, lesson.label, lesson.weight)

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        _correct(self, context, lesson.x, lesson.label, lesson.weight)

    def maintain(self, context: Context) -> None:
        memory, x = context.memory, context.scratch.x[0]
        if paused_for(context, RECODED) and 0 < memory.tally[0].labels <= REFITTED:
            _reset(self)
            for age in range(memory.tally[0].span - 1, -1, -1):
                slot = labelled_slot(memory, age)
                scale(context, memory.rows[slot])
                _correct(self, context, x, memory.entries[slot].label, context.weights[slot])

    def to_torch(self, context: Context) -> nn.Module:
        from learners.parsnet.export import linear

        return linear(self.weights)


class SlowLine(Line):
    @classmethod
    def weight(cls, spec: Spec) -> float:
        return 1.0 if spec.embedded else 0.4 if spec.narrow else 0.0 if spec.wide else 0.35

    @classmethod
    def new(cls, spec: Spec) -> Self:
        return cls.drifting(spec, 1e-6)


class FastLine(Line):
    @classmethod
    def weight(cls, spec: Spec) -> float:
        return 0.1 if spec.narrow else 0.0 if spec.wide else 0.25

    @classmethod
    def new(cls, spec: Spec) -> Self:
        return cls.drifting(spec, 1e-4 if spec.narrow else 5e-4)


@kernel
def _score(line: Line, x: Floats, logits: Floats) -> None:
    for c in range(len(logits)):
        logits[c] = dot(line.weights[c], x, len(x))


@kernel
def _correct(line: Line, context: Context, x: Floats, label: int, weight: float) -> None:
    classes, inputs, covariance = context.clock[0].classes, len(x), line.covariance
    u, p = context.scratch.work[0], context.scratch.work[1, :classes]
    _score(line, x, p)
    softmax(p, classes)
    weight = bounded(weight, p[label])
    curvature = max(1 - dot(p, p, classes), 0.05)
    for j in range(inputs):
        u[j] = dot(covariance[j], x, inputs)
    damping = weight / (1 + abs(weight) * curvature * max(dot(u, x, inputs), 0.0))
    for c in range(classes):
        add_scaled(line.weights[c], damping * ((c == label) - p[c]), u, inputs)
    for j in range(inputs if weight > 0 else 0):
        add_scaled(covariance[j], -curvature * damping * u[j], u, inputs)


@kernel
def _reset(line: Line) -> None:
    inputs = len(line.covariance)
    for c in range(len(line.weights)):
        clear(line.weights[c], inputs)
    for j in range(inputs):
        clear(line.covariance[j], inputs)
        line.covariance[j, j] = line.prior
