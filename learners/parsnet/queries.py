"""How useful a label would be, given what has been asked and not yet answered."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats
from learners.gate import MAX_PENDING
from learners.parsnet.arithmetic import kernel, largest, top_two

REGIONS = 128
NOWHERE = 0
CANDIDATE_SEAT = MAX_PENDING


class Notes(NamedTuple):
    regions: Array
    """The region of each seat's row, and last that of the candidate."""
    pending: Array
    """The unanswered queries in each region."""


def new_notes() -> Notes:
    return Notes(np.zeros(MAX_PENDING + 1, np.uint8), np.zeros(REGIONS, np.int16))


@kernel
def region_of(code: Floats, proba: Floats, classes: int) -> int:
    """A cell for rows of one predicted class that fall on the same sides of four planes."""
    cell = largest(proba, classes)
    for plane in range(4):
        side = np.float32(0)
        for e in range(plane, len(code) - 1, 4):
            side += code[e]
        cell = 2 * cell + (side > 0)
    return 1 + cell % (REGIONS - 1)


@kernel
def usefulness(notes: Notes, region: int, proba: Floats, classes: int) -> float:
    """(1 - the margin between the top two classes) / (1 + the region's unanswered queries)."""
    first, second = top_two(proba, classes)
    doubt = 1 - (first - second) if classes > 1 else 1.0
    return doubt / (1 + notes.pending[region])  # type: ignore[no-any-return]


@kernel
def occupy(notes: Notes, seat: int) -> None:
    """The candidate has been asked about."""
    vacate(notes, seat)
    notes.regions[seat] = notes.regions[CANDIDATE_SEAT]
    notes.pending[notes.regions[seat]] += 1


@kernel
def vacate(notes: Notes, seat: int) -> None:
    if seat >= 0 and notes.regions[seat] != NOWHERE:
        notes.pending[notes.regions[seat]] -= 1
        notes.regions[seat] = NOWHERE
