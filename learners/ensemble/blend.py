"""Mixing the members' log-odds, p = softmax(Σ_h w_h s_h), with weights learned from each label.

A label is scored before any member has learned it, so the weights follow whichever members are
right at present, and their sum keeps the probabilities calibrated.

Where labels come in runs, a member that echoes the last label scores well on the next, yet may be
useless for the rows that were really predicted, much further ahead. So a label is scored against
the opinions given when its row was an event, if they are still on file. Otherwise, the more labels
repeat, the closer the weights in use stay to the starting ones.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.vectors import add_scaled, clear, copy, dot, largest, loosen, softmax
from learners.storage.parts import Part, require, within

LEARNED, STARTING, IN_USE = range(3)
DOUBT = 6.0  # no member puts a class further than this under its favourite
TEMPER = 0.88  # on the starting weights when they stand in: runs of labels are less evidence
VARIANCE = 0.05  # of a weight at the start
WANDER = 1e-6  # the variance that a weight gains with each label
FILED = 509

EVENT = record(key=int, classes=np.int32).dtype


class Scratch(NamedTuple):
    opinions: Floats
    """[head, class]: each member's log-odds for the row in hand."""
    proba: Floats


class _Blend(NamedTuple):
    weights: Floats
    """[LEARNED, STARTING or IN_USE, head]"""
    covariance: Floats
    events: Array
    filed: Floats
    """[key % FILED, head, class]: the opinions of those recent events."""
    tally: Array
    scratch: Scratch


class Blend(_Blend, Part):
    @classmethod
    def new(cls, weights: Sequence[float], classes: int) -> Self:
        heads = len(weights)
        return cls(
            weights=np.array([weights] * 3, np.float32),
            covariance=VARIANCE * np.eye(heads, dtype=np.float32),
            events=np.zeros(FILED, EVENT),
            filed=floats(FILED, heads, classes),
            tally=record(caution=float),
            scratch=Scratch(floats(heads, classes), floats(classes)),
        )

    def of(self, members: Sequence[str], wanted: Sequence[str]) -> Self:
        """This blend of `members`, for the `wanted` ones. A newcomer has to earn its weight."""
        if members == wanted:
            return self
        blend = self.new([0.0] * len(wanted), self.filed.shape[2])
        kept = [name for name in wanted if name in members]
        new, old = ([names.index(name) for name in kept] for names in (wanted, members))
        blend.weights[:, new], blend.filed[:, new] = self.weights[:, old], self.filed[:, old]
        blend.covariance[np.ix_(new, new)] = self.covariance[np.ix_(old, old)]
        return blend._replace(events=self.events, tally=self.tally)

    def check(self) -> None:
        require(within(self.events["classes"], 0, self.filed.shape[2]), "an event's classes")


@kernel
def mix(blend: Blend, weights: int, proba: Floats) -> None:
    opinions, classes = blend.scratch.opinions, len(proba)
    clear(proba, classes)
    for head in range(len(opinions)):
        logits = opinions[head]
        peak = logits[largest(logits, classes)]
        for c in range(classes):
            logits[c] = max(logits[c] - peak, np.float32(-DOUBT))
        add_scaled(proba, blend.weights[weights, head], logits, classes)
    softmax(proba, classes)


@kernel
def file(blend: Blend, key: int, classes: int) -> None:
    event, opinions = blend.events[key % FILED], blend.scratch.opinions
    event.key, event.classes = key, classes
    for head in range(len(opinions)):
        copy(opinions[head], blend.filed[key % FILED, head], classes)


@kernel
def recall(blend: Blend, key: int, classes: int) -> bool:
    """Fetch the opinions of an event, once, if they are on file and cover today's classes."""
    event, opinions = blend.events[key % FILED], blend.scratch.opinions
    if event.key != key or event.classes != classes:
        return False
    event.classes = 0
    for head in range(len(opinions)):
        copy(blend.filed[key % FILED, head], opinions[head], classes)
    return True


@kernel
def reweigh(blend: Blend, proba: Floats, label: int, suspicion: float, work: Floats) -> bool:
    """An online Newton step on the log loss, keeping every weight positive. Was it wrong before?

    `suspicion`, from 0 to 1, is how far this label may flatter the members that echo the last.
    """
    opinions, weights, tally = blend.scratch.opinions, blend.weights, blend.tally[0]
    heads, classes, slope, direction = len(opinions), len(proba), work[0], work[1]
    mix(blend, LEARNED, proba)
    for head in range(heads):
        slope[head] = opinions[head, label] - dot(opinions[head], proba, classes)
    loosen(blend.covariance, WANDER, VARIANCE)
    for head in range(heads):
        direction[head] = dot(blend.covariance[head], slope, heads)
    damping = 1 / (1 + max(dot(direction, slope, heads), 0.0))
    tally.caution += (suspicion - tally.caution) / 32
    for head in range(heads):
        learned = max(weights[LEARNED, head] + damping * direction[head], 0.0)
        weights[LEARNED, head] = learned
        weights[IN_USE, head] = learned + tally.caution * (
            TEMPER * weights[STARTING, head] - learned
        )
        add_scaled(blend.covariance[head], -damping * direction[head], direction, heads)
    return largest(proba, classes) != label


@kernel
def mute(blend: Blend, head: int) -> None:
    """Ignore a member until labels show that it is right again."""
    blend.weights[LEARNED, head] = blend.weights[IN_USE, head] = 0
    loosen(blend.covariance, VARIANCE, VARIANCE)
