"""Finds the deferred events whose wait is over, each once."""

from heapq import heappop, heappush

import numpy as np

from learners import Array
from pipeline.stages.batch import FOREVER, NEVER
from pipeline.stages.join.ledger import Ledger
from pipeline.stages.store import Store


class Closer:
    """Events close in the order of (since, serial), so one such pair says which of them have."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        state = store.get_json("closer")
        self.in_use = state is not None
        """Whether any event has ever been deferred."""
        since, serial, before = state or (NEVER, 0, NEVER)
        self.before: int = before
        """The time up to which events are due to close."""
        self._next: tuple[int, int] = since, serial
        self.survey()

    def survey(self) -> None:
        self._pages: list[tuple[int, int]] = []
        """A heap of the pages with open events: each one's least `since`, and its first number."""
        for first, entries in self._ledger if self.in_use else ():
            self._note(first, entries)

    @property
    def earliest(self) -> int:
        """The least `since` of the events that are still open."""
        return self._pages[0][0] if self._pages else FOREVER

    def watch(self, start: int) -> None:
        """Takes note of the ledger's entries from this one on."""
        self.in_use = True
        for first, entries in self._ledger.pages(start):
            self._note(first, entries, start)

    def close(self, most_pages: int) -> Array:
        """The first entries of the events that are held from `before` its time, in order."""
        pages, before = dict[int, Array](), self.before
        while self.earliest < before and (len(pages) < most_pages or self._pages[0][1] in pages):
            first, entries = next(self._ledger.pages(heappop(self._pages)[1]))
            pages[first] = entries
        found = [entries[self._open(first, entries)] for first, entries in pages.items()]
        self._next = max(self._next, min([(before, 0), *self._pages[:1]]))
        for first, entries in pages.items():
            self._note(first, entries)
        events = np.concatenate(found)
        events = events[~self.is_ahead(events)]
        return events[np.lexsort((events["serial"], events["since"]))]

    def is_ahead(self, entries: Array) -> Array:
        """Whether each has yet to close, if it is deferred."""
        (since, serial), theirs = self._next, entries["since"]
        ahead: Array = (theirs > since) | ((theirs == since) & (entries["serial"] >= serial))
        return ahead

    def checkpoint(self) -> None:
        if self.in_use:
            self._store.put_json("closer", (*self._next, self.before))

    def _note(self, first: int, entries: Array, start: int = 0) -> None:
        wanted = self._open(first, entries) & (entries["serial"] >= start)
        if wanted.any():
            heappush(self._pages, (int(entries["since"][wanted].min()), first))

    def _open(self, first: int, entries: Array) -> Array:
        is_first = entries["serial"] == first + np.arange(len(entries))
        found: Array = entries["deferred"] & is_first & self.is_ahead(entries)
        return found
