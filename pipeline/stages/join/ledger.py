"""The join's waiting rows: numbered entries, each with a payload, in pages on disk."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Array
from pipeline.stages.batch import NEVER, groups, widened
from pipeline.stages.packing import offsets_and_bytes
from pipeline.stages.store import Store

PAGE = 256  # entries
PAGES = np.dtype([("number", "<i8"), ("since", "<i8")])


class Ledger:
    """Entries are only appended, or erased. A page goes once all its entries' `since` passes."""

    def __init__(self, store: Store, entry: np.dtype[np.void]) -> None:
        self._store, self._entry = store, entry
        self.end: int = store.get_json("ledger", 0)
        """The number of the next entry."""
        self._tail = widened(store.get("ledger/tail") or b"", self.end % PAGE, entry)
        self._tail_payloads = _unpack(store.get("ledger/tail-payloads") or _pack(_NO_PAYLOADS))
        numbers = sorted(int(name.split("/")[1]) for name in store.names("entries/"))
        pages = [(number, self._entries(number)["since"].max()) for number in numbers]
        self._pages = np.array(pages, PAGES)

    def __len__(self) -> int:
        return len(self._pages) * PAGE + len(self._tail)

    def append(self, entries: Array, payloads: pa.BinaryArray) -> None:
        first = self.end // PAGE
        self.end += len(entries)
        entries = np.frombuffer(self._tail.tobytes() + entries.tobytes(), self._entry)
        payloads = pa.concat_arrays([self._tail_payloads, payloads])
        full = len(entries) // PAGE
        for page in range(full):
            start = page * PAGE
            self._put(first + page, entries[start : start + PAGE], payloads.slice(start, PAGE))
        if full:
            added = np.empty(full, PAGES)
            added["number"] = np.arange(first, first + full)
            added["since"] = entries["since"][: full * PAGE].reshape(full, PAGE).max(axis=1)
            self._pages = np.concatenate((self._pages, added))
        self._tail, self._tail_payloads = entries[full * PAGE :], payloads.slice(full * PAGE)

    def expire(self, before: int, note: Callable[[int, Array], None]) -> None:
        """`note` is given each page that goes, with its first number."""
        old = self._pages["since"] < before
        if old.any():
            for number in self._pages["number"][old].tolist():
                note(number * PAGE, self._entries(number))
                self._store.delete(f"entries/{number}")
                self._store.delete(f"payloads/{number}")
            self._pages = self._pages[~old]

    def erase(self, chosen: Callable[[Array], Array]) -> Array:
        """Empties the payloads of some entries, and ends their wait. Returns them as they were."""
        erased = [self._tail[:0]]
        for place, (first, entries) in enumerate(self):
            if not (gone := chosen(entries) & (entries["since"] >= NEVER)).any():
                continue
            erased.append(entries[gone])
            entries, page = entries.copy(), first // PAGE
            entries["since"][gone], entries["label"][gone] = NEVER - 1, 0
            entries["deferred"][gone] = False
            if page == self.end // PAGE:
                self._tail, self._tail_payloads = entries, _emptied(self._tail_payloads, gone)
                self._store.delete("ledger")  # so that the next checkpoint writes the tail
            else:
                payloads = _unpack(self._store[f"payloads/{page}"])
                self._put(page, entries, _emptied(payloads, gone))
                self._pages["since"][place] = entries["since"].max()
        return np.concatenate(erased)

    def holds(self, numbers: Array) -> Array:
        """Whether each of these entries is still held."""
        pages, wanted = np.append(self._pages["number"], self.end // PAGE), numbers // PAGE
        found: Array = pages.take(pages.searchsorted(wanted), mode="clip") == wanted
        return found

    def entries(self, numbers: Array) -> tuple[Array, Array]:
        """Of these ascending numbers, those that are still held, and their entries."""
        held, found = [numbers[:0]], []
        for page, start, stop in groups(numbers // PAGE):
            if len(entries := self._entries(page)):
                held.append(numbers[start:stop])
                found.append(entries.take(held[-1] % PAGE).tobytes())
        return np.concatenate(held), np.frombuffer(b"".join(found), self._entry)

    def payloads(self, numbers: Array) -> list[bytes]:
        """The payloads of entries that are held."""
        order = numbers.argsort()
        places, slots = order.tolist(), (numbers[order] % PAGE).tolist()
        found = [b""] * len(numbers)
        for page, start, stop in groups(numbers[order] // PAGE):
            is_tail = page == self.end // PAGE
            packed = _pack(self._tail_payloads) if is_tail else self._store[f"payloads/{page}"]
            edges = memoryview(packed)[:_EDGES_BYTES].cast("i")
            for place, slot in zip(places[start:stop], slots[start:stop], strict=True):
                found[place] = packed[edges[slot] : edges[slot + 1]]
        return found

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        """Each page's first number and entries, oldest first."""
        for page in [*self._pages["number"].tolist(), self.end // PAGE]:
            yield page * PAGE, self._entries(page)

    def pages(self, start: int) -> Iterator[tuple[int, Array]]:
        """The same, from the page that holds this number."""
        for page in range(start // PAGE, self.end // PAGE + 1):
            yield page * PAGE, self._entries(page)

    def checkpoint(self) -> None:
        if self._store.get_json("ledger") != self.end:
            self._store.put_json("ledger", self.end)
            self._store.put("ledger/tail", self._tail.tobytes())
            self._store.put("ledger/tail-payloads", _pack(self._tail_payloads))

    def _put(self, page: int, entries: Array, payloads: pa.BinaryArray) -> None:
        self._store.put(f"entries/{page}", entries.tobytes())
        self._store.put(f"payloads/{page}", _pack(payloads))

    def _entries(self, page: int) -> Array:
        if page == self.end // PAGE:
            return self._tail
        data = self._store.get(f"entries/{page}") or b""
        return widened(data, PAGE * bool(data), self._entry)


# A page of payloads is PAGE + 1 offsets from the page's start, -1 where unused, then the bytes.
_EDGES_BYTES = 4 * (PAGE + 1)
_NO_PAYLOADS = pa.array([], pa.binary())


def _pack(payloads: pa.BinaryArray) -> bytes:
    offsets, data = offsets_and_bytes(payloads)
    edges = np.full(PAGE + 1, -1, "<i4")
    edges[: len(offsets)] = offsets + (_EDGES_BYTES - offsets[0])
    return b"".join((edges.data, data[offsets[0] :].data))


def _emptied(payloads: pa.BinaryArray, gone: Array) -> pa.BinaryArray:
    return pc.if_else(gone, b"", payloads.fill_null(b"")).take(np.arange(len(gone)))


def _unpack(packed: bytes) -> pa.BinaryArray:
    count = int((np.frombuffer(packed, "<i4", PAGE + 1) >= 0).sum()) - 1
    return pa.Array.from_buffers(pa.binary(), count, [None, *[pa.py_buffer(packed)] * 2])
