"""Hashes of the events that last left the window, so that a late label is known after a restart."""

from collections.abc import Iterator

import numpy as np

from learners import Array
from pipeline.stages.join.matching import ANY_STREAM, SLOT, WAITING_EVENT
from pipeline.stages.store import Store

MOST_KEYS = 400_000  # about what the index has spare slots for


class Expired:
    """Each part holds the number of an entry that has gone, and then keys."""

    def __init__(self, store: Store) -> None:
        self._store, self._new, self._number = store, list[Array](), 0
        numbers = sorted(int(name.split("/")[1]) for name in store.names("expired/"))
        self._sizes = {n: len(store[f"expired/{n}"]) // 8 - 1 for n in numbers}

    def __len__(self) -> int:
        return sum(self._sizes.values())

    def add(self, first: int, entries: Array) -> None:
        events = entries[entries["state"] == WAITING_EVENT]
        self._new += [events["key"].copy(), events["alias"][events["aliased"]] ^ ANY_STREAM]
        self._number = first
        if len(self._new) > 2 * MOST_KEYS // len(entries):
            del self._new[:2]

    def slots(self) -> Iterator[Array]:
        """For the index, in which they lead to no entry."""
        for part in self._sizes:
            stored = np.frombuffer(self._store[f"expired/{part}"], np.uint64)
            slots = np.empty(len(stored) - 1, SLOT)
            slots["key"], slots["next"] = stored[1:], stored[0] + 1
            yield slots

    def checkpoint(self) -> None:
        if not self._new:
            return
        keys, part = np.concatenate(self._new)[-MOST_KEYS:], max(self._sizes, default=0) + 1
        self._store.put(f"expired/{part}", np.uint64(self._number).tobytes() + keys.tobytes())
        self._sizes[part], self._new = len(keys), []
        while len(self) > MOST_KEYS:
            del self._sizes[oldest := next(iter(self._sizes))]
            self._store.delete(f"expired/{oldest}")
