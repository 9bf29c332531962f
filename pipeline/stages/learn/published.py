"""What was published, kept for the window so that a late label can score it."""

import numpy as np

from learners import Array
from pipeline.stages.batch import NEVER, groups, widened
from pipeline.stages.learn.opinions import OPINION
from pipeline.stages.serials import untagged
from pipeline.stages.store import Values

PAGE = 4096  # predictions
FIRST_BYTES = 12  # of an opinion before state format 4: its serial and its guess


class Published:
    """Pages of opinions on disk. The join has matched identities, so serials are the keys."""

    def __init__(self, store: Values) -> None:
        self._store = store
        names = (name.split("/")[1:] for name in store.names("published/"))
        self._pages = np.array(sorted(tuple(map(int, name)) for name in names), int).reshape(-1, 2)
        """Each page's first serial, and the time from which the join holds its newest event."""
        tail = store.get("published-tail") or b""
        count = store.get_json("published-count", len(tail) // FIRST_BYTES)
        self._tail = widened(tail, count, OPINION)
        self._tail_since: int = store.get_json("published-since", NEVER)
        self._unsaved = False

    def add(self, opinions: Array, since: int) -> None:
        """Takes untagged serials that are all later than those before."""
        waiting = self._tail_with(opinions)
        self._tail_since, self._unsaved = max(self._tail_since, since), True
        while len(waiting) >= PAGE:
            page = int(waiting["serial"][0]), self._tail_since
            self._store.put(_name(*page), waiting[:PAGE].tobytes())
            self._pages = np.vstack((self._pages, page))
            waiting, self._tail_since = waiting[PAGE:], since
        self._tail = waiting

    def find(self, serials: Array, coming: Array | None = None) -> Array:
        """Each serial's opinion, here or among those `coming`; all zeros if there is none."""
        tail = self._tail if coming is None else self._tail_with(coming)
        serials = untagged(serials)
        order, found = serials.argsort(), np.zeros(len(serials), OPINION)
        firsts = np.concatenate((self._pages[:, 0], tail["serial"][:1]))
        for number, start, stop in groups(firsts.searchsorted(serials[order], "right") - 1):
            if number >= 0:
                page, asked = self._page(number, tail), order[start:stop]
                near = page.take(page["serial"].searchsorted(serials[asked], "right") - 1)
                _raw(found)[asked] = _raw(near) * (near["serial"] == serials[asked])[:, None]
        return found

    def expire(self, before: int) -> None:
        if (old := self._pages[:, 1] < before).any():
            for page in self._pages[old].tolist():
                self._store.delete(_name(*page))
            self._pages = self._pages[~old]

    def checkpoint(self) -> None:
        if self._unsaved:
            self._store.put("published-tail", self._tail.tobytes())
            self._store.put_json("published-count", len(self._tail))
            self._store.put_json("published-since", self._tail_since)
            self._unsaved = False

    def _tail_with(self, opinions: Array) -> Array:
        added = opinions.take(opinions["serial"].argsort(kind="stable"))
        return np.concatenate((_raw(self._tail), _raw(added))).view(OPINION).ravel()

    def _page(self, number: int, tail: Array) -> Array:
        if number == len(self._pages):
            return tail
        return widened(self._store[_name(*self._pages[number])], PAGE, OPINION)


def _raw(opinions: Array) -> Array:
    """NumPy copies records field by field, which is far slower."""
    return opinions.view(np.uint8).reshape(-1, OPINION.itemsize)


def _name(first_serial: int, since: int) -> str:
    return f"published/{first_serial}/{since}"
