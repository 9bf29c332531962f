"""Tells a labeller that is stuck on one class from a change of concept.

A label is doubted, and not learned, if it extends a run of one class that is far longer than that
class's runs have been, and the model holds it to be wrong. A new concept still has several classes,
so its labels make no such run.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, record
from learners.kernels.compiler import kernel
from learners.storage.parts import Part, require, within

UNLIKELY = 6.0  # nats
SHORTEST, LONGEST = 5, 256  # of a suspect run; past that, the class has really taken over
IMPLAUSIBLE = 0.25  # the model's probability of the label
MARGIN, SURPLUS = 0.1, 2.5  # a share of a run, and labels: plausible ones beyond twice chance
MEMORY = 200  # runs of each class

HISTORY = record(runs=np.float32, labels=np.float32, seen=int).dtype


class _Runs(NamedTuple):
    history: Array
    """Of each class: its runs that have ended, their labels that were believed, and all `seen`."""
    tally: Array


class Runs(_Runs, Part):
    @classmethod
    def new(cls, classes: int) -> Self:
        counts = dict.fromkeys(("length", "believed", "suspects", "plausible"), int)  # in this run
        tally = record(label=int, **counts, correcting=bool, seen=int, doubted=int)
        return cls(np.zeros(classes, HISTORY), tally)

    def check(self) -> None:
        label, length = self.tally[["label", "length"]].item()
        require(not length or within(label, 0, len(self.history) - 1), "the last label")


@kernel
def note_retraction(runs: Runs) -> None:
    """The next label is a correction, which somebody has thought about."""
    runs.tally[0].correcting = True


@kernel
def is_suspect(runs: Runs, label: int) -> bool:
    """Count a label. Has its run become too long for chance?"""
    run = runs.tally[0]
    if run.correcting:
        run.correcting = False
        return False
    if run.length and label != run.label:
        ended = runs.history[run.label]
        kept = 1 - 1 / MEMORY
        ended.runs, ended.labels = kept * ended.runs + 1, kept * ended.labels + run.believed
        run.length = run.believed = run.suspects = run.plausible = 0
    run.label, run.length, run.believed = label, run.length + 1, run.believed + 1
    past = runs.history[label]
    past.seen, run.seen = past.seen + 1, run.seen + 1
    if not (past.runs and SHORTEST <= run.length <= LONGEST):
        return False
    repeats = (past.labels - past.runs + 1) / (past.labels + 2)
    return bool((1 - run.length) * math.log(repeats) > UNLIKELY)


@kernel
def doubts(runs: Runs, probability: float) -> bool:
    """Whether to pass over a suspect label, given the model's probability of it.

    A batch of real cases of a rare class has many that the model does not expect. But it also has
    far more plausible ones than events at random would.
    """
    run, plausible = runs.tally[0], probability >= IMPLAUSIBLE
    run.suspects, run.plausible = run.suspects + 1, run.plausible + plausible
    by_chance = runs.history[run.label].seen / run.seen
    is_real = run.plausible >= (MARGIN + 2 * by_chance) * run.suspects + SURPLUS
    doubted = not (plausible or is_real)
    run.believed -= doubted
    run.doubted += doubted
    return doubted
