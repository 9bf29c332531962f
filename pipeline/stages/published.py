"""The classes that were published, kept for the window so that a late label can score them."""

from typing import NamedTuple

import numpy as np

from learners.compiled import Array
from pipeline.stages.batch import NEVER, groups
from pipeline.stages.store import Store


class Chunk(NamedTuple):
    tickets: Array
    """Ascending, and after those of the chunk before."""
    guesses: Array
    """A 32-bit hash of each predicted class."""
    since: int


class Published:
    """The join has already matched identities, so a ticket is all the key that this one needs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        chunks = [_unpack(store[name]) for name in store.names("published/")]
        self._stored = sorted(chunks, key=lambda chunk: chunk.tickets[0])
        self._recent: list[Chunk] = []
        self._expired_before = NEVER

    def add(self, tickets: Array, guesses: Array, since: int) -> None:
        if len(tickets):
            order = tickets.argsort(kind="stable")
            self._recent.append(Chunk(tickets[order], guesses[order].astype(np.uint32), since))
        # Merging neighbours of like size keeps the chunks few, at little cost for each row.
        while len(self._recent) > 1 and _should_merge(*self._recent[-2:]):
            self._recent[-2:] = [_merge(self._recent[-2:])]

    def were_right(self, tickets: Array, labels: Array) -> Array:
        """Whether each ticket's event was given its label, as a hash."""
        chunks, right = self._stored + self._recent, np.zeros(len(tickets), bool)
        order = tickets.argsort()
        homes = np.searchsorted([chunk.tickets[0] for chunk in chunks], tickets[order], "right") - 1
        for home, start, stop in groups(homes):
            if home >= 0:
                chunk, asked = chunks[home], order[start:stop]
                at = chunk.tickets.searchsorted(tickets[asked], "right") - 1
                same = chunk.guesses[at] == labels[asked].astype(np.uint32)
                right[asked] = same & (chunk.tickets[at] == tickets[asked])
        return right

    def expire(self, before: int) -> None:
        if before > self._expired_before:
            self._expired_before = before
            for chunk in self._stored:
                if chunk.since < before:
                    self._store.delete(_name(chunk))
            self._stored = [chunk for chunk in self._stored if chunk.since >= before]
            self._recent = [chunk for chunk in self._recent if chunk.since >= before]

    def checkpoint(self) -> None:
        if self._recent:
            chunk = _merge(self._recent)
            self._store.put(_name(chunk), _pack(chunk))
            self._stored.append(chunk)
            self._recent = []


def _should_merge(older: Chunk, newer: Chunk) -> bool:
    return len(older.tickets) < min(2 * len(newer.tickets), 2**16)


def _merge(chunks: list[Chunk]) -> Chunk:
    tickets, guesses, since = zip(*chunks, strict=True)
    return Chunk(np.concatenate(tickets), np.concatenate(guesses), max(since))


def _name(chunk: Chunk) -> str:
    return f"published/{chunk.tickets[0]}"


def _pack(chunk: Chunk) -> bytes:
    return b"".join((np.int64(chunk.since).tobytes(), chunk.tickets.data, chunk.guesses.data))


def _unpack(data: bytes) -> Chunk:
    count = (len(data) - 8) // 12
    numbers = np.frombuffer(data, "<i8", 1 + count)
    return Chunk(numbers[1:], np.frombuffer(data, "<u4", offset=numbers.nbytes), int(numbers[0]))
