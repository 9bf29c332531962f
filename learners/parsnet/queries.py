"""How useful a label would be, given what has been asked and not yet answered."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats
from learners.gate import MAX_PENDING
from learners.parsnet.arithmetic import count_ones, kernel, multiply, top_two

AVERSION = 4.0
BITS = 32
NEAR = 12  # signatures that differ in this many bits are unrelated; chance is BITS / 2
CANDIDATE_SEAT = MAX_PENDING


class Notes(NamedTuple):
    """A query is noted by its signature: the side of each of some random planes that it is on."""

    planes: Floats
    signatures: Array
    """Of each seat's row, and last of the candidate."""
    occupied: Array


def new_notes(code_size: int, offset: float, seed: int) -> Notes:
    random = np.random.default_rng([seed % 2**64, 1])
    planes = random.standard_normal((code_size + 1, BITS), np.float32)
    planes[-1] *= offset
    return Notes(planes, np.zeros(MAX_PENDING + 1, np.uint32), np.zeros(MAX_PENDING, np.int32))


@kernel
def sign(notes: Notes, code: Floats, sides: Floats) -> int:
    """The signature of the one code in `code`. `sides` is scratch space."""
    multiply(code, notes.planes, sides, BITS)
    signature = 0
    for bit in range(BITS):
        signature |= int(sides[0, bit] > 0) << bit
    return signature


@kernel
def crowding(notes: Notes, signature: int, seats: int) -> float:
    """The unanswered queries about rows like this one, each counted by its likeness."""
    total = np.int32(0)
    for seat in range(seats):
        differing = count_ones(np.uint32(notes.signatures[seat] ^ np.uint32(signature)))
        likeness = max(NEAR - int(differing), 0)
        total = np.int32(total + notes.occupied[seat] * likeness)
    return total / NEAR


@kernel
def usefulness(proba: Floats, classes: int, crowd: float) -> float:
    """(1 - the margin between the top two classes) / (1 + AVERSION * crowd)."""
    first, second = top_two(proba, classes)
    return (1 - (first - second) if classes > 1 else 1.0) / (1 + AVERSION * crowd)


@kernel
def occupy(notes: Notes, seat: int) -> None:
    """The candidate has been asked about."""
    notes.signatures[seat], notes.occupied[seat] = notes.signatures[CANDIDATE_SEAT], True
