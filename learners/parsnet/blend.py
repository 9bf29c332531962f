"""Mixing the heads' log-odds, p = softmax(Σ_h w_h s_h), with weights learned from each new label.

A label is scored before any head has learned it, so the weights follow whichever heads are right
at present, and their sum keeps the probabilities calibrated.

Where labels come in runs, a head that echoes the last label scores well on the next, yet may be
useless for the rows that were really predicted, much further ahead. So a label is scored against
the opinions given when its row was an event, if they are still on file. Otherwise, the more labels
repeat, the closer the weights in use stay to the starting ones.
"""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats, Record
from learners.parsnet.arithmetic import (
    add_scaled,
    clear,
    copy,
    dot,
    floats,
    kernel,
    largest,
    record,
    softmax,
)
from learners.parsnet.linear import loosen

NETWORK, NEIGHBOURS, SLOW_LINE, FAST_LINE, CLUSTERS = range(5)
LEARNED, STARTING, IN_USE = range(3)
DOUBT = 6.0  # no head puts a class further than this under its favourite
TEMPER = (
    0.88  # on the starting weights when they are fallen back on: runs of labels are less evidence
)
WANDER = 1e-6  # the variance that a weight gains with each label
FILED = 509

TICKET = record(key=int, classes=np.int32).dtype


class Blend(NamedTuple):
    weights: Floats
    """[LEARNED, STARTING or IN_USE, head]"""
    covariance: Floats
    tickets: Array
    filed: Floats
    """[key % FILED, head, class]: opinions of recent events."""
    tally: Array


def new_blend(weights: list[float], variance: float) -> Blend:
    heads = len(weights)
    return Blend(
        weights=np.array([weights] * 3, np.float32),
        covariance=variance * np.eye(heads, dtype=np.float32),
        tickets=np.zeros(FILED, TICKET),
        filed=floats(FILED, heads, 0),
        tally=record(caution=float),
    )


@kernel
def mix(blend: Blend, weights: int, opinions: Floats, proba: Floats, classes: int) -> None:
    clear(proba, classes)
    for head in range(len(opinions)):
        logits = opinions[head]
        peak = logits[largest(logits, classes)]
        for c in range(classes):
            logits[c] = max(logits[c] - peak, np.float32(-DOUBT))
        add_scaled(proba, blend.weights[weights, head], logits, classes)
    softmax(proba, classes)


@kernel
def file(blend: Blend, key: int, opinions: Floats, classes: int) -> None:
    ticket = blend.tickets[key % FILED]
    ticket.key, ticket.classes = key, classes
    for head in range(len(opinions)):
        copy(opinions[head], blend.filed[key % FILED, head], classes)


@kernel
def recall(blend: Blend, key: int, opinions: Floats, classes: int) -> bool:
    """Fetch the opinions of an event, once, if they are on file and cover today's classes."""
    ticket = blend.tickets[key % FILED]
    if ticket.key != key or ticket.classes != classes:
        return False
    ticket.classes = 0
    for head in range(len(opinions)):
        copy(blend.filed[key % FILED, head], opinions[head], classes)
    return True


@kernel
def reweigh(
    blend: Blend,
    recipe: Record,
    opinions: Floats,
    proba: Floats,
    label: int,
    suspicion: float,
    work: Floats,
) -> None:
    """An online Newton step on the log loss, keeping every weight positive.

    `suspicion`, from 0 to 1, is how far this label may flatter the heads that echo the last.
    """
    heads, classes, tally = len(opinions), len(proba), blend.tally[0]
    slope, direction, weights = work[0], work[1], blend.weights
    mix(blend, LEARNED, opinions, proba, classes)
    for head in range(heads):
        slope[head] = opinions[head, label] - dot(opinions[head], proba, classes)
    loosen(blend.covariance, WANDER, recipe.blend_variance)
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


@kernel
def mute(blend: Blend, recipe: Record, head: int) -> None:
    """Ignore a head until labels show that it is right again."""
    blend.weights[LEARNED, head] = blend.weights[IN_USE, head] = 0
    loosen(blend.covariance, recipe.blend_variance, recipe.blend_variance)
