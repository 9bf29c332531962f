"""The delay window: events that wait for a label, and labels that wait for their event."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from learners import Array
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, LABEL, MAX_AHEAD, NEVER, REPEAT
from pipeline.stages.join import matching
from pipeline.stages.join.index import Index
from pipeline.stages.join.ledger import Ledger
from pipeline.stages.join.matching import ENTRY, JOINED, PAIRED, REPEATED, WAITING_LABEL
from pipeline.stages.store import Store

LABEL_PAYLOAD = ["id", "stream", "timestamp", "label", "partition", "offset"]


class Matched(NamedTuple):
    outcomes: Array
    """What became of each row given."""
    samples: pa.RecordBatch
    """The events, and each label that met its event, in order."""
    events: Array
    """The entry of each sample's event."""


class Window:
    """Entries live on disk in a ledger. Memory holds only an index to them."""

    def __init__(self, store: Store, length: int, grace: int) -> None:
        self._store, self._length, self._grace = store, length, grace
        self._ledger = Ledger(store, ENTRY)
        state = store.get_json("window", [NEVER, NEVER, NEVER, False])
        self.time: int = state[0]
        """The event time that every input has passed."""
        self.expired_before: int = state[1]
        self._latest_waiting_label: int = state[2]
        self._has_aliases: bool = state[3]
        self._index = Index(self._ledger, 1 + self._has_aliases)

    def __len__(self) -> int:
        return len(self._ledger)

    def match(self, rows: pa.RecordBatch, streams: Array, wall: int) -> Matched:
        """Takes events and labels in time order, with the number of each event's stream."""
        items = self._items(rows)
        items["stream"] = streams
        items["since"] = items["since"].clip(max=wall + MAX_AHEAD)
        work, (outcomes, partners, made) = self._judge(items)
        self._hold(work, made, rows)

        arrived, joined, paired = outcomes <= REPEATED, outcomes == JOINED, outcomes == PAIRED
        is_new = made >= 0
        items["serial"] = np.where(is_new, work.entries["serial"][made], -1)
        kinds = np.where(arrived, np.where(is_new, EVENT, REPEAT), LABEL).astype(np.uint8)
        features, places = rows["features"], np.flatnonzero(arrived | joined)
        if joined.any():
            theirs = pa.array(self._ledger.payloads(work.numbers[partners[joined]]), pa.binary())
            features = pc.replace_with_mask(features, joined, theirs)
            items["stream"][joined] = work.entries["stream"][partners[joined]]
            items["time"][joined] = work.entries["time"][partners[joined]]
        rows = batches.replace(rows, kind=kinds, features=features)
        samples = batches.select(rows, arrived | joined)
        if paired.any():
            labels = self._waiting_labels(work.numbers[partners[paired]])
            labels = batches.replace(labels, features=features.filter(paired))
            places = np.concatenate((places, np.flatnonzero(paired)))
            samples = batches.sort_by(batches.concat([samples, labels]), places)
        events = items.take(np.sort(places))
        serials = np.ascontiguousarray(events["serial"])
        return Matched(outcomes, batches.replace(samples, serial=serials), events)

    def reopen(self, samples: pa.RecordBatch, events: Array) -> None:
        """Lets events wait again, because the labels that joined them were refused."""
        rows = batches.replace(samples, timestamp=np.ascontiguousarray(events["time"]))
        items = self._items(rows)
        items["state"] = matching.REOPENED
        items["stream"], items["serial"] = events["stream"], events["serial"]
        work, decisions = self._judge(items)
        self._hold(work, decisions.made, rows)

    def wake(self, events: pa.RecordBatch) -> pa.RecordBatch:
        """Waiting labels that are stamped after these events, and so must take their turn again.

        They are here because the features were idle when they came.
        """
        if not len(events) or events["timestamp"].to_numpy().min() >= self._latest_waiting_label:
            return batches.NO_ROWS
        items = self._items(events)
        keys = np.concatenate((items["key"], items["alias"])) ^ matching.WAITS
        found = matching.find(self._index.slots, keys)
        wanted, first = np.unique(found, return_index=True)
        numbers, entries = self._ledger.entries(wanted[wanted >= 0])
        delay = entries["rival"] - np.tile(items["time"], 2)[first[wanted.searchsorted(numbers)]]
        waiting = (entries["state"] == WAITING_LABEL) & (entries["since"] >= self.expired_before)
        return self._waiting_labels(numbers[waiting & (delay > 0) & (delay <= self._length)])

    def advance(self, time: int) -> None:
        self.time = max(self.time, time)
        self.expired_before = max(self.expired_before, self.time - self._length - self._grace)
        self._ledger.expire(self.expired_before)

    def checkpoint(self) -> None:
        self._ledger.checkpoint()
        state = [self.time, self.expired_before, self._latest_waiting_label, self._has_aliases]
        self._store.put_json("window", state)

    def _items(self, rows: pa.RecordBatch) -> Array:
        items = np.zeros(len(rows), ENTRY)
        ids = rows["id"].view(pa.binary()).to_numpy(zero_copy_only=False)
        items["alias"] = np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(rows))
        items["key"] = items["alias"] ^ batches.hashes(rows["stream"])
        items["time"] = rows["timestamp"].to_numpy()
        items["since"] = np.maximum(items["time"], self.time)
        items["label"] = batches.hashes(rows["label"])
        items["state"] = rows["kind"].to_numpy() == LABEL
        return items

    def _judge(self, items: Array) -> tuple[matching.Work, matching.Decisions]:
        count = len(items)
        self._has_aliases |= bool((items["alias"] != items["key"]).any())
        self._index.make_room(count * (1 + self._has_aliases))
        found = matching.find(self._index.slots, matching.keys_to_read(items))
        numbers, older = self._ledger.entries(np.unique(found[found >= 0]))
        entries = np.frombuffer(bytearray(older.tobytes()) + bytes(items.nbytes), ENTRY)
        numbers = np.concatenate((numbers, np.arange(count) + self._ledger.end))
        work = matching.Work(
            self._index.slots, numbers, entries, len(older), self._length, self.expired_before
        )
        decisions = matching.Decisions(*np.empty((3, count), np.int64))
        self._index.used += matching.match(work, items, decisions)
        return work, decisions

    def _hold(self, work: matching.Work, made: Array, rows: pa.RecordBatch) -> None:
        """Appends the new entries. Those that wait keep what their sample will need."""
        sources = np.flatnonzero(made >= 0)
        entries = work.entries[work.older : work.older + len(sources)]
        needless = entries["state"] != matching.WAITING_EVENT
        payloads = rows["features"].take(pa.array(sources, mask=needless))
        if (waits := entries["state"] == WAITING_LABEL).any():
            labels = rows.select(LABEL_PAYLOAD).take(sources[waits]).to_pydict().values()
            texts = pa.array([json.dumps(row).encode() for row in zip(*labels, strict=True)])
            payloads = pc.replace_with_mask(payloads, waits, texts)
            latest = int(entries["rival"][waits].max())
            self._latest_waiting_label = max(self._latest_waiting_label, latest)
        self._ledger.append(entries, payloads)

    def _waiting_labels(self, numbers: Array) -> pa.RecordBatch:
        labels = json.loads(b"[" + b",".join(self._ledger.payloads(numbers)) + b"]")
        columns = dict(zip(LABEL_PAYLOAD, zip(*labels, strict=True), strict=False))
        return batches.make_rows(len(labels), kind=LABEL, **columns)
