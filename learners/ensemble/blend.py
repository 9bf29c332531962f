"""Mixing the members' log-odds, p = softmax(Σ_h w_h s_h), with weights learned from each label.

A label is scored before any member has learned it, so the weights follow whichever members are
right at present, and their sum keeps the probabilities calibrated.

Where labels come in runs, a member that echoes the last label scores well on the next, yet may be
useless for the rows that were really predicted, much further ahead. So a label is scored against
the opinions given when its row was an event, if they are still on file. Otherwise, the more labels
repeat, the closer the weights in use stay to the starting ones.

Log-odds are mixed as differences from those of the classes' shares. With a rare class, the sum of
the weights would otherwise go to matching its share, and say nothing of the members. Each rare
class has an offset instead.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.vectors import add_scaled, clear, copy, dot, largest, loosen, scale, softmax
from learners.rows import COUNTING_BITS
from learners.storage.files import Arrays
from learners.storage.parts import Part, require, within

LEARNED, STARTING, IN_USE = range(3)
OFFSET, CURVATURE = range(2)
RARE = 3  # a class with less than an even share over this
LEAST_CURVATURE, MOST_CURVATURE = 10.0, 20.0  # of an offset, in labels of its class
DOUBT = 6.0  # the furthest that a member puts a class under its favourite, unless it is rarer
TEMPER = 0.88  # on the starting weights when they stand in: runs of labels are less evidence
VARIANCE = 0.05  # of a weight at the start
TOTAL = 1.35  # of a wary blend's first weights
WANDER = 1e-6  # the variance that a weight gains with each label
FILED = 509
EARNED = 2.0  # standard errors by which a weight must stand above 0
LONGEST_REST = 16  # trials
TELLING = 50  # labels that a trial needs which are not of a class that nearly all rows have

EVENT = record(key=int, classes=np.int32).dtype
DUTY = record(resting=bool, since=int, telling=int).dtype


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
    duties: Array
    """Of each head: whether it rests, since which label, and the telling labels since then."""
    tally: Array
    offsets: Floats
    """[OFFSET or CURVATURE, class]"""
    scratch: Scratch


def _with_duties(arrays: Arrays) -> Arrays:
    return arrays | {"duties": np.zeros(len(arrays["covariance"]), DUTY)}


def _with_offsets(arrays: Arrays) -> Arrays:
    return arrays | {"offsets": floats(2, arrays["filed"].shape[2])}


class Blend(_Blend, Part):
    migrations = (_with_duties, _with_offsets)

    @classmethod
    def new(cls, weights: Sequence[float], classes: int) -> Self:
        heads = len(weights)
        return cls(
            weights=np.array([weights] * 3, np.float32),
            covariance=VARIANCE * np.eye(heads, dtype=np.float32),
            events=np.zeros(FILED, EVENT),
            filed=floats(FILED, heads, classes),
            duties=np.zeros(heads, DUTY),
            tally=record(caution=float),
            offsets=floats(2, classes),
            scratch=Scratch(floats(heads, classes), floats(classes)),
        )

    @classmethod
    def wary(cls, weights: Sequence[float], classes: int) -> Self:
        """For members that see different columns, where a few labels could flatter a blind one."""
        shares = TOTAL * np.array(weights) / sum(weights)
        blend = cls.new(shares.tolist(), classes)
        np.fill_diagonal(blend.covariance, VARIANCE * (0.06 + 1.2 * shares))
        return blend

    def of(self, members: Sequence[str], wanted: Sequence[str], labels: int) -> Self:
        """This blend of `members`, for the `wanted` ones. A newcomer has to earn its weight."""
        if members == wanted:
            return self
        blend = self.new([0.0] * len(wanted), self.filed.shape[2])
        kept = [name for name in wanted if name in members]
        new, old = ([names.index(name) for name in kept] for names in (wanted, members))
        blend.weights[:, new], blend.filed[:, new] = self.weights[:, old], self.filed[:, old]
        blend.covariance[np.ix_(new, new)] = self.covariance[np.ix_(old, old)]
        blend.duties["since"] = labels
        blend.duties[new] = self.duties[old]
        return blend._replace(events=self.events, tally=self.tally, offsets=self.offsets)

    def check(self) -> None:
        require(within(self.events["classes"], 0, self.filed.shape[2]), "an event's classes")


@kernel
def centre(blend: Blend, priors: Floats, classes: int) -> None:
    """Turn the members' log-odds into opinions. One that rests has none."""
    for head in range(len(blend.duties)):
        logits = blend.scratch.opinions[head]
        if blend.duties[head].resting:
            clear(logits, classes)
            continue
        favourite = largest(logits, classes)
        peak = logits[favourite]
        for c in range(classes):
            rarer = priors[favourite] - priors[c]
            logits[c] = max(logits[c] - peak + rarer, min(rarer, 0) - np.float32(DOUBT))


@kernel
def mix(blend: Blend, weights: int, priors: Floats, proba: Floats) -> None:
    opinions, classes = blend.scratch.opinions, len(proba)
    copy(priors, proba, classes)
    add_scaled(proba, 1, blend.offsets[OFFSET], classes)
    for head in range(len(opinions)):
        add_scaled(proba, blend.weights[weights, head], opinions[head], classes)
    softmax(proba, classes)


@kernel
def _place(key: int) -> int:
    return key % (1 << COUNTING_BITS) % FILED


@kernel
def file(blend: Blend, key: int, classes: int) -> None:
    event, opinions = blend.events[_place(key)], blend.scratch.opinions
    event.key, event.classes = key, classes
    for head in range(len(opinions)):
        copy(opinions[head], blend.filed[_place(key), head], classes)


@kernel
def recall(blend: Blend, key: int, classes: int) -> bool:
    """Fetch the opinions of an event, once, if they are on file and cover today's classes."""
    event, opinions = blend.events[_place(key)], blend.scratch.opinions
    if event.key != key or event.classes != classes:
        return False
    event.classes = 0
    for head in range(len(opinions)):
        copy(blend.filed[_place(key), head], opinions[head], classes)
    return True


@kernel
def reweigh(
    blend: Blend, proba: Floats, label: int, weight: float, suspicion: float, work: Floats
) -> None:
    """An online Newton step on the log loss of the LEARNED mix, `proba`. No weight goes below 0.

    `suspicion`, from 0 to 1, is how far this label may flatter the members that echo the last.
    A negative `weight` takes a step back.
    """
    opinions, weights, tally = blend.scratch.opinions, blend.weights, blend.tally[0]
    heads, classes, slope, direction = len(opinions), len(proba), work[0], work[1]
    for head in range(heads):
        slope[head] = opinions[head, label] - dot(opinions[head], proba, classes)
    loosen(blend.covariance, WANDER, VARIANCE)
    for head in range(heads):
        direction[head] = dot(blend.covariance[head], slope, heads)
    damping = weight / (1 + abs(weight) * max(dot(direction, slope, heads), 0.0))
    tally.caution += (suspicion - tally.caution) / 32
    for head in range(heads):
        learned = max(weights[LEARNED, head] + damping * direction[head], 0.0)
        weights[LEARNED, head] = learned
        weights[IN_USE, head] = learned + tally.caution * (
            TEMPER * weights[STARTING, head] - learned
        )
        add_scaled(blend.covariance[head], -max(damping, 0) * direction[head], direction, heads)


@kernel
def calibrate(blend: Blend, proba: Floats, shares: Floats, label: int, weight: float) -> None:
    """A Newton step on each rare class's offset, until its probabilities add up to its labels."""
    offsets, curvatures = blend.offsets[OFFSET], blend.offsets[CURVATURE]
    for c in range(len(proba)):
        if RARE * len(proba) * shares[c] < 1:
            curvature = curvatures[c] + weight * proba[c] * (1 - proba[c])
            curvatures[c] = min(curvature, MOST_CURVATURE)
            offsets[c] += weight * ((c == label) - proba[c]) / (curvatures[c] + LEAST_CURVATURE)
        else:
            offsets[c] *= 0.99  # it is no longer rare


@kernel
def distrust_offsets(blend: Blend) -> None:
    """They follow the last few labels, so a burst of corrections would carry them away."""
    scale(blend.offsets[OFFSET], 0.8, blend.offsets.shape[1])


@kernel
def mute(blend: Blend, head: int) -> None:
    """Ignore a member until labels show that it is right again."""
    blend.weights[LEARNED, head] = blend.weights[IN_USE, head] = 0
    loosen(blend.covariance, VARIANCE, VARIANCE)


@kernel
def review(blend: Blend, head: int, trial: int, labels: int, telling: bool) -> None:
    """After each trial, a member that has earned no weight rests, for longer as the model ages."""
    duty, covariance, weights = blend.duties[head], blend.covariance, blend.weights[LEARNED]
    duty.telling += telling
    if duty.resting:
        if not trial or labels >= duty.since + min(3 * duty.since, LONGEST_REST * trial):
            duty.resting, duty.since, covariance[head, head] = False, labels, VARIANCE
            duty.telling = 0
    elif trial and labels >= duty.since + trial and duty.telling >= TELLING:
        duty.since, duty.telling = labels, 0
        earned = min(weights[head], blend.weights[IN_USE, head])  # runs of labels flatter it
        duty.resting = earned**2 < EARNED**2 * covariance[head, head]
        share = weights[head] / max(covariance[head, head], 1e-9)
        for other in range(len(weights) * duty.resting):  # those that said the same take over
            weights[other] = max(weights[other] - share * covariance[other, head], 0)
            covariance[other, head] = covariance[head, other] = 0
