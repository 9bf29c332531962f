"""The hash index to the ledger's entries: all that the join keeps of them in memory."""

import numpy as np

from pipeline.stages.join import matching
from pipeline.stages.join.expired import Expired
from pipeline.stages.join.ledger import Ledger

MIN_SLOTS = 2**20  # spare slots remember expired events, which tells a late label from a stray
FRESH_LOAD, FULL_LOAD = 0.6, 0.85  # when it is resized, and when it must be again
CHUNK = 2**18  # slots


class Index:
    def __init__(self, ledger: Ledger, keys_each: int, expired: Expired) -> None:
        """`keys_each` is the most keys that an entry can have."""
        self._ledger = ledger
        self._allocate(len(ledger) * keys_each + len(expired))
        for slots in expired.slots():
            matching.move_all(self.slots, slots)
        self.used = len(expired) + sum(
            matching.enter_all(self.slots, entries.copy(), first) for first, entries in ledger
        )

    def make_room(self, keys: int) -> None:
        """If it is nearly full, forgets the entries that have expired, and resizes."""
        old = self.slots
        if self.used + keys <= FULL_LOAD * len(old):
            return
        for start in range(0, len(old), CHUNK):
            numbers = old["next"][start : start + CHUNK]
            numbers *= self._ledger.holds(numbers - 1)
        self.used = int(np.count_nonzero(old["next"]))
        self._allocate(self.used + keys)
        # Slots are in the order of their keys, so the new array fills as the old one is freed.
        for start in reversed(range(0, len(old), CHUNK)):
            matching.move_all(self.slots, old[start:])
            old.resize(start, refcheck=False)

    def _allocate(self, keys: int) -> None:
        self.slots = np.zeros(max(int(keys / FRESH_LOAD), MIN_SLOTS), matching.SLOT)
