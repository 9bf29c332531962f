"""Uncertainty sampling that keeps away from what has been asked and not yet answered."""

from typing import NamedTuple, Self

import numpy as np

from learners.features.subspace import CODE_SIZE
from learners.kernels.arrays import Array, Floats, Record, floats
from learners.kernels.compiler import kernel
from learners.kernels.product import multiply
from learners.kernels.vectors import count_ones, top_two
from learners.queries import sampler as sampling
from learners.queries.sampler import MAX_PENDING
from learners.rows import Rows
from learners.storage.parts import Part, require, within

AVERSION = 4.0
BITS = 32
NEAR = 12  # signatures that differ in this many bits are unrelated; random ones differ in half
CANDIDATE = MAX_PENDING


class _Pending(NamedTuple):
    planes: Floats
    signatures: Array
    """Of each open query's row, and last of the candidate."""
    occupied: Array
    scratch: Floats


class Pending(_Pending, Part):
    """A query is noted by its signature: the side of each of some random planes that it is on."""

    @classmethod
    def new(cls, features: int, seed: int) -> Self:
        random = np.random.default_rng([seed % 2**64, 1])
        planes = random.standard_normal((min(features, CODE_SIZE) + 1, BITS), np.float32)
        planes[-1] *= float(features <= CODE_SIZE)  # a wide row's code is only a direction
        signatures = np.zeros(MAX_PENDING + 1, np.uint32)
        return cls(planes, signatures, np.zeros(MAX_PENDING, np.int32), floats(1, BITS))

    def check(self) -> None:
        require(within(self.occupied, 0, 1), "the open queries")


@kernel
def offer(
    pending: Pending, sampler: Record, rows: Rows, i: int, code: Floats, proba: Floats
) -> None:
    """Offer event i at (1 - the margin between the top two classes) / (1 + AVERSION * crowd)."""
    signature = _signature(pending, code)
    crowd = _crowd(pending, signature, sampler.max_pending if sampler.pending else 0)
    first, second = top_two(proba, len(proba))
    score = (1 - (first - second) if len(proba) > 1 else 1.0) / (1 + AVERSION * crowd)
    hold, index = sampling.offer(sampler, rows.keys[i], score, rows.queries)
    if hold:
        pending.signatures[CANDIDATE] = signature
    if index >= 0:
        pending.signatures[index], pending.occupied[index] = pending.signatures[CANDIDATE], True


@kernel
def release(pending: Pending, index: int) -> None:
    if index >= 0:
        pending.occupied[index] = False


@kernel
def _signature(pending: Pending, code: Floats) -> int:
    sides, signature = pending.scratch, 0
    multiply(code, pending.planes, sides, BITS)
    for bit in range(BITS):
        signature |= int(sides[0, bit] > 0) << bit
    return signature


@kernel
def _crowd(pending: Pending, signature: int, count: int) -> float:
    """The unanswered queries about rows like this one, each counted by its likeness."""
    total = np.int32(0)
    for index in range(count):
        differing = count_ones(np.uint32(pending.signatures[index] ^ np.uint32(signature)))
        likeness = max(NEAR - int(differing), 0)
        total = np.int32(total + pending.occupied[index] * likeness)
    return total / NEAR
