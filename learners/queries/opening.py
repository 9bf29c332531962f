"""Spends an opening allowance on events that are unlike those already asked about.

A new model knows too little to say what it needs, and its first answers may take hours. So this
goes by the rows alone: each gets a signature, the side that it is on of each of some random planes.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from learners import tokens
from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import entry, kernel, pinned
from learners.kernels.vectors import clear, count_ones
from learners.queries import sampler as sampling
from learners.queries.budget import OPENING_SLOT
from learners.rows import EVENT, Rows
from learners.storage.parts import Part, require, within

WORDS = 8  # of 32 bits, in a signature
REMEMBERED = 1024  # the latest queries
MOST_FEATURES = 1024
CLIP = 3.0  # standard deviations, so that an outlier is not all that counts
SPAN = 50  # events that the usual novelty is judged on; it falls as queries are asked

MEAN, VARIANCE = range(2)


class _Opening(NamedTuple):
    signatures: Array
    """A ring, and last that of the row in hand."""
    scales: Array
    """[MEAN or VARIANCE, feature]"""
    tally: Array
    scratch: Floats


class Opening(_Opening, Part):
    @classmethod
    def new(cls) -> Self:
        tally = record(asked=int, waited=int, scored=int, score_mean=float, score_variance=float)
        signatures = np.zeros((REMEMBERED + 1, WORDS), np.uint32)
        return cls(signatures, np.zeros((2, MOST_FEATURES)), tally, floats(32 * WORDS))

    def check(self) -> None:
        require(within(self.tally["asked"], 0, 2**62), "the count of opening queries")


@pinned
@entry
def choose(opening: Opening, rows: Rows, sampler: Array) -> None:
    """Mark the events to ask about, as Explorer would, with a new slot after each."""
    state, tally, signatures = sampler[0], opening.tally[0], opening.signatures
    position = state.events
    for i in range(len(rows.ops)):
        if rows.ops[i] != EVENT or state.opened >= state.opening:
            continue
        _sign(opening, rows.X[i], rows.tokens.items[rows.edges[i] : rows.edges[i + 1]])
        novelty = _distance_to_nearest(signatures, min(tally.asked, REMEMBERED))
        sampling.track(tally, novelty, SPAN)
        tally.waited += 1
        left = OPENING_SLOT - tally.waited
        if left <= 0 or not tally.asked or sampling.stands_out(tally, novelty, left):
            for word in range(WORDS):
                signatures[tally.asked % REMEMBERED, word] = signatures[REMEMBERED, word]
            tally.asked, tally.waited = tally.asked + 1, 0
            sampling.mark(state, position)
        position += 1


@kernel
def _sign(opening: Opening, x: Floats, items: Array) -> None:
    """Each column counts about alike. Times are left out, since every one of them is new."""
    sides, scales, rate = opening.scratch, opening.scales, 1 / (opening.tally[0].scored + 1)
    clear(sides, len(sides))
    _project(sides, -1, 1.0)  # so that the planes do not all pass through the mean
    for j in range(min(len(x), MOST_FEATURES)):
        if abs(x[j]) < np.inf:
            gap = x[j] - scales[MEAN, j]
            scales[MEAN, j] += rate * gap
            scales[VARIANCE, j] = (1 - rate) * (scales[VARIANCE, j] + rate * gap * gap)
            if gap and scales[VARIANCE, j] > 0:
                _project(sides, j, min(max(gap / math.sqrt(scales[VARIANCE, j]), -CLIP), CLIP))
    for token in items:
        if token.kind == tokens.VALUE or tokens.PART <= token.kind < tokens.NUMBER:
            _project(sides, token.key, token.value)
    for word in range(WORDS):
        bits = 0
        for bit in range(32):
            bits |= int(sides[32 * word + bit] > 0) << bit
        opening.signatures[REMEMBERED, word] = bits


@kernel
def _project(sides: Floats, key: int, value: float) -> None:
    """The planes come from hashes, so that any token has its place in them."""
    for group in range(len(sides) // 8):
        bits = tokens.mix(key, group + 1)
        for byte in range(8):
            sides[8 * group + byte] += value * ((bits >> 8 * byte & 255) - 127.5)


@kernel
def _distance_to_nearest(signatures: Array, count: int) -> float:
    least = 16 * WORDS  # that of unrelated rows
    for other in range(count):
        differing = 0
        for word in range(WORDS):
            differing += count_ones(np.uint32(signatures[other, word] ^ signatures[-1, word]))
        least = min(least, differing)
    return float(least)
