"""The queries that wait for an answer, with what is needed to learn it."""

from base64 import b64decode
from collections.abc import Container, Iterable
from heapq import heapify, heappop, heappush
from typing import Any, NamedTuple

from pipeline.stages import packing
from pipeline.stages.layouts import Layouts
from pipeline.stages.serials import untagged
from pipeline.stages.store import Store

OPENING = "opening"  # the strategy of a query that the opening allowance paid for


class Query(NamedTuple):
    """An event that was asked about, or that Memory holds and may ask about."""

    serial: int
    id: str
    stream: str | None
    timestamp: int
    features: str
    """Packed, in base64."""
    guess: str | None
    probabilities: dict[str, float]
    fields: dict[str, str] | None
    since: int
    """The event time from which the join holds the event."""
    position: int = 0
    score: float = 0.0
    strategy: str = ""
    asked_at: int = 0
    expires_at: int = 0
    """Once it is answered, when that can no longer be corrected."""
    answer: str | None = None
    answered_at: int = 0

    @property
    def packed_features(self) -> bytes:
        return b64decode(self.features)

    def record(self, layouts: Layouts | None = None) -> dict[str, Any]:
        """Exact copies of large features alone are no cause to write it in the second schema."""
        packed = self.packed_features
        event = packing.unpack(layouts.shown(packed) if layouts else packed)
        if event.keys() == {"features", "numbers"} and not packing.folded(event)["numbers"]:
            del event["numbers"]
        return self._asdict() | event


class OpenQueries:
    """Queries stay on disk; memory holds only who they are and when they expire."""

    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self._serials: dict[tuple[str | None, str], int] = {}
        self._open: set[int] = set()
        self._expiries: list[tuple[int, int, int]] = []  # a heap, which closed ones leave lazily
        for name in store.names(f"{folder}/"):
            self._note(Query(*store.get_json(name)))

    def __len__(self) -> int:
        return len(self._open)

    def __contains__(self, serial: int) -> bool:
        return serial in self._open

    def __getitem__(self, serial: int) -> Query:
        return Query(*self._store.get_json(f"{self._folder}/{serial}"))

    def open(self, query: Query) -> None:
        self._store.put_json(f"{self._folder}/{query.serial}", query)
        self._note(query)

    def close(self, serial: int) -> Query:
        query = self[serial]
        self._store.delete(f"{self._folder}/{serial}")
        self._open.remove(serial)
        del self._serials[query.stream, query.id]
        if len(self._expiries) > 2 * len(self._open) + 100:
            self._expiries = [entry for entry in self._expiries if entry[2] in self._open]
            heapify(self._expiries)
        return query

    def serial(self, stream: str | None, id_: str) -> int | None:
        return self._serials.get((stream, id_))

    def among(self, serials: Iterable[int]) -> list[int]:
        return sorted(self._open.intersection(serials), key=untagged)

    def of_stream(self, stream: str | None, ids: Container[str] | None = None) -> list[int]:
        return self.among(
            serial
            for (name, id_), serial in self._serials.items()
            if name == stream and (ids is None or id_ in ids)
        )

    def oldest(self) -> tuple[int, int]:
        """When the first open query expires, and its serial."""
        while self._expiries[0][2] not in self._open:
            heappop(self._expiries)
        return self._expiries[0][::2]

    def _note(self, query: Query) -> None:
        self._open.add(query.serial)
        self._serials[query.stream, query.id] = query.serial
        heappush(self._expiries, (query.expires_at, untagged(query.serial), query.serial))
