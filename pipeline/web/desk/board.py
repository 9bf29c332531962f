"""The open queries, as the queries, closures and answers topics tell of them, in any order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa

from learners import class_key
from pipeline.kafka.feed import Feed, Item
from pipeline.records import formats
from pipeline.settings import MINUTE, Settings
from pipeline.stages.packing import folded
from pipeline.web.desk.context import Context
from schemas import as_dicts

ROLES = ("closures", "answers", "queries")
ANSWER_MEMORY = 10 * MINUTE  # how far the queries topic may be read behind the answers

type Event = tuple[str | None, str]


class Key(NamedTuple):
    """An id may be used again for a later event, so the time is part of a query's identity."""

    stream: str | None
    id: str
    asked_at: int

    @property
    def event(self) -> Event:
        return self.stream, self.id


class Entry(NamedTuple):
    key: Key
    expires_at: int
    value: bytes
    """The record as it came, which is far smaller than its Python form."""


class Answered(NamedTuple):
    first: int
    """When, as is `last`."""
    last: int
    label: str


class Board:
    def __init__(self, settings: Settings, classes: Sequence[str] = ()) -> None:
        self._codecs = {role: formats.codec(settings, role) for role in ROLES}
        self._open: dict[Event, Entry] = {}
        self._balance = Counter[Key]()  # queries read, less closures read
        self._answered: dict[Event, Answered] = {}
        self._correction_window = settings.queries.correction_window
        self.context = Context([*settings.labels.declared, *classes])

    def __len__(self) -> int:
        return len(self._open)

    def read(self, items: Sequence[Item]) -> None:
        """Skips what it cannot decode: if the pipeline takes such an answer, a closure follows."""
        for role in ROLES:
            if not (values := [item.value for item in items if item.role == role]):
                continue
            batch, errors = self._codecs[role].decode(values)
            if role == "queries":
                self.context.see(batch)
                good = (value for index, value in enumerate(values) if index not in errors)
                rows = batch.select([*Key._fields, "expires_at"]).to_pydict().values()
                for *key, expires_at, value in zip(*rows, good, strict=True):
                    self._ask(Entry(Key(*key), expires_at, value))
            elif role == "closures":
                for row in batch.select(Key._fields).to_pylist():
                    self._close(Key(**row))
            else:
                for answer in batch.to_pylist():
                    self.answered(answer)

    def answered(self, answer: dict[str, Any]) -> None:
        """An answer ends a query at once, even while no worker runs to close it."""
        event, time = (answer["stream"], answer["id"]), answer["timestamp"]
        ends = event in self._open and self._open[event].key.asked_at <= time
        given = Answered(time, time, answer["label"])
        before = given if ends else self._answered.get(event, given)
        latest = given if time >= before.last else before
        self._answered[event] = latest._replace(first=min(before.first, time))
        self.context.add_class(answer["stream"], answer["label"], time)
        if ends:
            del self._open[event]

    def tidy(self, now: int) -> None:
        """Drops what has expired, and puts the rest in order. Call it only when caught up."""
        live = (entry for entry in self._open.values() if entry.expires_at > now)
        self._open = {e.key.event: e for e in sorted(live, key=lambda entry: entry.key.asked_at)}
        since = now - max(ANSWER_MEMORY, self._correction_window)
        self._answered = {e: given for e, given in self._answered.items() if given.last > since}

    def find(self, event: Event, now: int) -> Key | None:
        entry = self._open.get(event)
        return entry.key if entry and entry.expires_at > now else None

    def is_open(self, key: Key, now: int) -> bool:
        return self.find(key.event, now) == key

    def has_answer(self, key: Key, label: str) -> bool:
        """Whether that is the query's standing answer."""
        given = self._answered.get(key.event)
        return bool(
            given and given.last >= key.asked_at and class_key(given.label) == class_key(label)
        )

    def would_correct(self, key: Key, label: str, now: int) -> bool:
        """Whether the query has been answered otherwise, and that can still be changed."""
        given = self._answered.get(key.event)
        if given is None or given.last < key.asked_at or key.event in self._open:
            return False
        in_time = max(given.first, key.asked_at) + self._correction_window >= now
        return in_time and class_key(given.label) != class_key(label)

    def newest_first(self, now: int) -> Iterator[Key]:
        return (entry.key for entry in reversed(self._open.values()) if entry.expires_at > now)

    def queries(self, keys: Sequence[Key]) -> list[dict[str, Any]]:
        return list(map(folded, as_dicts(self.records(keys))))

    def records(self, keys: Sequence[Key]) -> pa.RecordBatch:
        return self._codecs["queries"].decode([self._open[key.event].value for key in keys]).batch

    def _ask(self, entry: Entry) -> None:
        key = entry.key
        self._open.pop(key.event, None)
        given = self._answered.get(key.event)
        if self._count(key, 1) > 0 and (given is None or given.last < key.asked_at):
            self._open[key.event] = entry

    def _close(self, key: Key) -> None:
        entry = self._open.get(key.event)
        if self._count(key, -1) <= 0 and entry and entry.key == key:
            del self._open[key.event]

    def _count(self, key: Key, change: int) -> int:
        if balance := self._balance.pop(key, 0) + change:
            self._balance[key] = balance
        return balance


def open_queries(settings: Settings, now: int) -> Board:
    """The board as Kafka has it now."""
    board = Board(settings)
    with closing(Feed(settings, ROLES)) as feed:
        for items in feed.drain():
            board.read(items)
    board.tidy(now)
    return board


def answer_to(key: Key, label: str, annotator: str | None, now: int) -> dict[str, Any]:
    """Never stamped before its query, even if this machine's clock is behind the worker's."""
    stamp = {"timestamp": max(now, key.asked_at)}
    return {"id": key.id, "stream": key.stream, "label": label, "annotator": annotator} | stamp
