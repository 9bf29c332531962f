"""The raw rows that ParsNet keeps: the latest labelled ones, and unlabelled ones around them."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats, Record
from learners.parsnet.arithmetic import copy, floats, kernel, record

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


def new_memory(features: int, capacity: int) -> Memory:
    return Memory(
        rows=floats(capacity, features),
        entries=np.zeros(capacity, ENTRY),
        taught=np.zeros(capacity, np.int32),
        tally=record(size=int, cursor=int, stored=int, labels=int, span=int),
    )


@kernel
def remember(memory: Memory, recipe: Record, row: Floats, label: int) -> int:
    """Store a row, and return its slot."""
    tally = memory.tally[0]
    oldest = tally.labels - min(tally.span, recipe.labelled_rows - 1)
    while True:
        slot = tally.cursor
        tally.cursor = (slot + 1) % recipe.stored_rows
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
        memory.taught[tally.labels % recipe.stored_rows] = slot
        tally.labels += 1
        tally.span = min(tally.span + 1, recipe.labelled_rows)
    return int(slot)


@kernel
def labelled_slot(memory: Memory, recipe: Record, age: int) -> int:
    """The slot of the latest labelled row, at age 0, or of an earlier one within the span."""
    return int(memory.taught[(memory.tally[0].labels - 1 - age) % recipe.stored_rows])
