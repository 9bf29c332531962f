"""The weights of tokens, by their hashes, in bounded room.

When the room is full, a new token takes the place of one that has not come for long and never
came often.
"""

from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import entry, kernel
from learners.kernels.vectors import clear
from learners.storage.parts import require, within

PULL, CURVATURE = range(2)
NONE = -1
MOST_TOKENS = 2**18
MOST_WEIGHTS = 2**21
LEASE = 2000  # labels for which a token is safe after it has come,
LONGEST_LEASE = 100 * LEASE  # and the most that they add up to
CANDIDATES = 8

ENTRY = record(key=int, safe_until=int).dtype


class Index(NamedTuple):
    """Chains of places, each counted from 1. Their order decides nothing."""

    first: Array
    next: Array


class Table(NamedTuple):
    entries: Array
    sums: Floats
    """[place, PULL or CURVATURE, class]"""
    tally: Array
    scratch: Index

    @classmethod
    def new(cls, room: int, classes: int) -> Self:
        require(within(room, CANDIDATES, MOST_TOKENS), "the room for tokens")
        index = Index(np.zeros(2 ** room.bit_length(), np.int32), np.zeros(room, np.int32))
        tally = record(size=int, hand=int, labels=int, wanted=int)
        return cls(np.zeros(room, ENTRY), floats(room, 2, classes), tally, index)

    def resized(self, room: int, classes: int) -> Table:
        """If the room shrinks, the tokens that are safe for longest stay."""
        table, size = self.new(room, classes), self.tally["size"][0]
        kept: Array | slice = slice(size)
        if size > room:
            kept, size = np.argsort(self.entries["safe_until"][:size], kind="stable")[-room:], room
        table.entries[:size] = self.entries[kept]
        table.sums[:size, :, : self.sums.shape[2]] = self.sums[kept]
        table.tally[0] = size, 0, *self.tally[["labels", "wanted"]].item()
        link_all(table)
        return table

    def check(self) -> None:
        size, hand, *_ = self.tally.item()
        require(within(size, 0, len(self.entries)) and hand >= 0, "the count of tokens")


def most_room(classes: int) -> int:
    return min(MOST_TOKENS, MOST_WEIGHTS // max(classes, 1))


@entry
def link_all(table: Table) -> None:
    for place in range(table.tally[0].size):
        _link(table, place)


@kernel
def find(table: Table, key: int) -> int:
    index = table.scratch
    place = index.first[key & len(index.first) - 1] - 1
    while place != NONE and table.entries[place].key != key:
        place = index.next[place] - 1
    return int(place)


@kernel
def claim(table: Table, key: int) -> int:
    """A place for a new token, whose sums are 0."""
    tally, entries = table.tally[0], table.entries
    if tally.size < len(entries):
        place = tally.size
        tally.size += 1
    else:
        place = tally.hand % len(entries)
        for _ in range(CANDIDATES):
            tally.hand = (tally.hand + 1) % len(entries)
            if entries[tally.hand].safe_until < entries[place].safe_until:
                place = tally.hand
        _unlink(table, place)
        for half in range(2):
            clear(table.sums[place, half], table.sums.shape[2])
    entries[place].key, entries[place].safe_until = key, 0
    _link(table, place)
    return int(place)


@kernel
def renew(table: Table, place: int) -> None:
    token, now = table.entries[place], table.tally[0].labels
    token.safe_until = min(max(token.safe_until, now) + LEASE, now + LONGEST_LEASE)


@kernel
def _link(table: Table, place: int) -> None:
    first, chain = table.scratch.first, table.entries[place].key & len(table.scratch.first) - 1
    table.scratch.next[place], first[chain] = first[chain], place + 1


@kernel
def _unlink(table: Table, place: int) -> None:
    links, at = table.scratch.first, table.entries[place].key & len(table.scratch.first) - 1
    while links[at] != place + 1:
        links, at = table.scratch.next, links[at] - 1
    links[at] = table.scratch.next[place]
