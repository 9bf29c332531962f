"""The raw rows that a model keeps: the latest labelled ones, and unlabelled ones around them."""

from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.vectors import copy
from learners.rows import UNLABELLED
from learners.storage.parts import require, within

FIRST_ROOM = 16
ENTRY = record(label=int, born=int, rank=int).dtype


class Memory(NamedTuple):
    """A ring whose cursor skips the labelled rows that are still replayed."""

    rows: Floats
    entries: Array
    """A slot's label, and how many rows (`born`) and labelled rows (`rank`) came before it."""
    taught: Array
    """The slot of each labelled row, by rank, as a ring."""
    tally: Array
    """`span` is how many of the latest labelled rows are replayed."""
    capacity: int
    """The arrays grow to this many slots."""
    most_labelled: int

    @classmethod
    def new(cls, features: int, room: int, capacity: int, most_labelled: int) -> Self:
        require(within(room, 1, capacity), "the room for rows")
        entries, taught = np.zeros(room, ENTRY), np.zeros(room, np.int32)
        tally = record(size=int, cursor=int, stored=int, labels=int, span=int)
        return cls(floats(room, features), entries, taught, tally, capacity, most_labelled)

    @property
    def held(self) -> Floats:
        return self.rows[: self.tally["size"][0]]

    def check(self, classes: int) -> None:
        size, cursor, stored, labels, span = self.tally.item()
        require(
            0 <= span <= min(labels, self.most_labelled) and labels <= stored < 2**62, "a count"
        )
        require(size == min(stored, self.capacity), "the count of stored rows")
        if size < self.capacity:
            require(cursor == size < len(self.rows), "the next free slot")
        require(0 <= cursor < self.capacity and size <= len(self.rows), "the next slot")
        entries = self.entries[:size]
        require(within(entries["label"], UNLABELLED, classes - 1), "a stored row's label")
        require(within(entries["born"], 0, stored - 1), "a stored row's age")
        ranks = np.sort(entries["rank"][entries["label"] >= 0])
        require(within(ranks, 0, labels - 1) and np.diff(ranks).all(), "a stored row's rank")
        slots = self.taught[np.arange(labels - span, labels) % self.capacity]
        require(within(slots, 0, size - 1), "a label's slot")
        require(within(entries["label"][slots], 0, classes - 1), "a replayed row's label")


@kernel
def remember(memory: Memory, row: Floats, label: int) -> int:
    """Store a row, and return its slot."""
    tally = memory.tally[0]
    oldest = tally.labels - min(tally.span, memory.most_labelled - 1)
    while True:
        slot = tally.cursor
        tally.cursor = (slot + 1) % memory.capacity
        entry = memory.entries[slot]
        if slot == tally.size or entry.label < 0 or entry.rank < oldest:
            break
    if slot < tally.size and entry.label >= 0:
        tally.span = min(tally.span, tally.labels - entry.rank - 1)
    tally.size = max(tally.size, slot + 1)
    copy(row, memory.rows[slot], len(row))
    entry.label, entry.born, entry.rank = label, tally.stored, tally.labels
    tally.stored += 1
    if label >= 0:
        memory.taught[tally.labels % memory.capacity] = slot
        tally.labels += 1
        tally.span = min(tally.span + 1, memory.most_labelled)
    return int(slot)


@kernel
def labelled_slot(memory: Memory, age: int) -> int:
    """The slot of the latest labelled row, at age 0, or of an earlier one within the span."""
    return int(memory.taught[(memory.tally[0].labels - 1 - age) % memory.capacity])
