"""Raw rows that wait to be learned together."""

from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.vectors import clear, copy
from learners.rows import UNLABELLED
from learners.storage.parts import require, within

ARRIVAL = record(label=int, late=bool).dtype


class Buffer(NamedTuple):
    rows: Floats
    arrivals: Array
    tally: Array

    @classmethod
    def new(cls, features: int, room: int) -> Self:
        return cls(floats(room, features), np.zeros(room, ARRIVAL), record(waiting=int))

    def erase(self) -> None:
        self.rows[:], self.tally["waiting"] = 0, 0

    def check(self, classes: int) -> None:
        waiting = self.tally["waiting"][0]
        require(within(waiting, 0, len(self.rows)), "the count of waiting rows")
        require(within(self.arrivals["label"][:waiting], UNLABELLED, classes - 1), "their labels")


@kernel
def append(buffer: Buffer, row: Floats, label: int, late: bool) -> None:
    tally = buffer.tally[0]
    copy(row, buffer.rows[tally.waiting], len(row))
    arrival = buffer.arrivals[tally.waiting]
    arrival.label, arrival.late = label, late
    tally.waiting += 1


@kernel
def empty(buffer: Buffer) -> None:
    """The rows are wiped, so that none is stored when it should not be."""
    for i in range(buffer.tally[0].waiting):
        clear(buffer.rows[i], buffer.rows.shape[1])
    buffer.tally[0].waiting = 0
