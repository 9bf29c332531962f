"""The classes that were published, kept for the window so that a late label can score them."""

import numpy as np

from learners import Array
from pipeline.stages.batch import NEVER, groups
from pipeline.stages.store import Store

PAGE = 4096  # predictions
PREDICTION = np.dtype([("serial", "<i8"), ("guess", "<u4")])  # the guess is a hash of the class


class Published:
    """Pages of predictions on disk. The join has matched identities, so serials are the keys."""

    def __init__(self, store: Store) -> None:
        self._store = store
        names = (name.split("/")[1:] for name in store.names("published/"))
        self._pages = np.array(sorted(tuple(map(int, name)) for name in names), int).reshape(-1, 2)
        """Each page's first serial, and the time from which the join holds its newest event."""
        self._tail = np.frombuffer(store.get("published-tail") or b"", PREDICTION)
        self._tail_since: int = store.get_json("published-since", NEVER)
        self._unsaved = False

    def add(self, serials: Array, guesses: Array, since: int) -> None:
        """Takes serials that are all later than those before."""
        order, added = serials.argsort(), np.empty(len(serials), PREDICTION)
        added["serial"], added["guess"] = serials[order], guesses[order]
        waiting = np.frombuffer(self._tail.tobytes() + added.tobytes(), PREDICTION)
        self._tail_since, self._unsaved = max(self._tail_since, since), True
        while len(waiting) >= PAGE:
            page = int(waiting["serial"][0]), self._tail_since
            self._store.put(_name(*page), waiting[:PAGE].tobytes())
            self._pages = np.vstack((self._pages, page))
            waiting, self._tail_since = waiting[PAGE:], since
        self._tail = waiting

    def were_right(self, serials: Array, labels: Array) -> Array:
        """Whether each serial's event was given its label, which is a hash too."""
        order, right = serials.argsort(), np.zeros(len(serials), bool)
        firsts = np.concatenate((self._pages[:, 0], self._tail["serial"][:1]))
        for number, start, stop in groups(firsts.searchsorted(serials[order], "right") - 1):
            if number >= 0:
                page, asked = self._page(number), order[start:stop]
                found = page.take(page["serial"].searchsorted(serials[asked], "right") - 1)
                same = found["guess"] == labels[asked].astype(np.uint32)
                right[asked] = same & (found["serial"] == serials[asked])
        return right

    def expire(self, before: int) -> None:
        if (old := self._pages[:, 1] < before).any():
            for page in self._pages[old].tolist():
                self._store.delete(_name(*page))
            self._pages = self._pages[~old]

    def checkpoint(self) -> None:
        if self._unsaved:
            self._store.put("published-tail", self._tail.tobytes())
            self._store.put_json("published-since", self._tail_since)
            self._unsaved = False

    def _page(self, number: int) -> Array:
        if number == len(self._pages):
            return self._tail
        return np.frombuffer(self._store[_name(*self._pages[number])], PREDICTION)


def _name(first_serial: int, since: int) -> str:
    return f"published/{first_serial}/{since}"
