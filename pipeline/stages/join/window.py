"""The delay window: events that wait for a label, and labels that wait for their event."""

import json
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Array, class_key
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, FOREVER, LABEL, MAX_AHEAD, NEVER, REPEAT
from pipeline.stages.join import ledger, matching
from pipeline.stages.join.closer import Closer
from pipeline.stages.join.expired import Expired
from pipeline.stages.join.index import Index
from pipeline.stages.join.ledger import Ledger
from pipeline.stages.join.matching import CORRECTED, ENTRY, JOINED, PAIRED, REPEATED, WAITING_LABEL
from pipeline.stages.serials import id_hashes, tags
from pipeline.stages.store import Store

LABEL_PAYLOAD = ["id", "stream", "timestamp", "label", "partition", "offset"]


class Matched(NamedTuple):
    outcomes: Array
    """What became of each row given."""
    samples: pa.RecordBatch
    """The events, and each label that met its event, in order."""
    events: Array
    """The entry of each sample's event, with the label that it had before."""


class Window:
    """Entries live on disk in a ledger. Memory holds only an index to them."""

    def __init__(self, store: Store, length: int, grace: int) -> None:
        self._store, self._length, self._grace = store, length, grace
        self.defers_new = False
        """Whether events from now on are kept until `close` has given them."""
        self._ledger = Ledger(store, ENTRY)
        self._closer = Closer(store, self._ledger)
        state = store.get_json("window", [NEVER, NEVER, NEVER, False])
        self.time: int = state[0]
        """The event time that every input has passed."""
        self.expired_before: int = state[1]
        self._latest_waiting_label: int = state[2]
        self._has_aliases: bool = state[3]
        self._expired = Expired(store)
        self._index = Index(self._ledger, self._keys_each, self._expired)
        self.corrects = True
        self._tagged_from: int = store.get_json("tagged", FOREVER if store.get("window") else 0)
        """An earlier release gave no tags, and its events' labels must match them."""

    def __len__(self) -> int:
        return len(self._ledger)

    @property
    def defers(self) -> bool:
        """Whether it does, or once did."""
        return self.defers_new or self._closer.in_use

    @property
    def has_closed(self) -> bool:
        """Whether `close` has any event to give."""
        return self._closer.earliest < self._closer.before

    @property
    def settled_before(self) -> int:
        """Nothing more will be taught of the events that are held from before this time."""
        return min(self.expired_before, self._closer.earliest)

    def match(self, rows: pa.RecordBatch, streams: Array, wall: int) -> Matched:
        """Takes events and labels in time order, with the number of each event's stream."""
        items = self._items(rows)
        items["stream"] = streams
        items["since"] = items["since"].clip(max=wall + MAX_AHEAD)
        if self.defers_new:
            items["deferred"] = items["state"] == matching.WAITING_EVENT
            items["since"] = items["since"].clip(min=self._closer.before)
        work, (outcomes, partners, made) = self._judge(items)
        self._hold(work, made, rows)

        arrived, paired, is_new = outcomes <= REPEATED, outcomes == PAIRED, made >= 0
        joined = (outcomes == JOINED) | ((outcomes == CORRECTED) & (partners >= 0))
        items["serial"] = np.where(is_new, work.entries["serial"][made], -1)
        kinds = np.where(arrived, np.where(is_new, EVENT, REPEAT), LABEL).astype(np.uint8)
        features, places = rows["features"], np.flatnonzero(arrived | joined)
        if joined.any():
            items[joined] = met = work.entries[partners[joined]]
            has_payload = met["state"] == matching.WAITING_EVENT
            numbers = np.where(has_payload, work.numbers[partners[joined]], met["serial"])
            features = pc.replace_with_mask(features, joined, self._features(numbers))
        rows = batches.replace(rows, kind=kinds, features=features)
        samples = batches.select(rows, arrived | joined)
        if paired.any():
            labels = self._waiting_labels(work.numbers[partners[paired]])
            labels = batches.replace(labels, features=features.filter(paired))
            places = np.concatenate((places, np.flatnonzero(paired)))
            samples = batches.sort_by(batches.concat([samples, labels]), places)
        events = items.take(np.sort(places))
        return Matched(outcomes, batches.replace(samples, serial=self.serials(events)), events)

    def serials(self, events: Array) -> Array:
        """As the learn stage knows these entries' events."""
        found: Array = events["serial"] + tags(events["alias"]) * self._is_tagged(events)
        return found

    def forget(self, chosen: Callable[[Array], Array]) -> list[int]:
        """Erases these entries. Returns the serials of those that have no tag."""
        erased = self._ledger.erase(chosen)
        self._closer.survey()
        return sorted(set(erased["serial"][~self._is_tagged(erased)].tolist()))

    def undo(self, samples: pa.RecordBatch, events: Array, refused: Collection[int]) -> None:
        """Gives events the labels that they would have had without the refused samples.

        It amends `events` to match.
        """
        affected = np.isin(events["serial"], events["serial"][list(refused)])
        given, standing, rows = self._items(samples), dict[int, tuple[int, int]](), {}
        for row in np.flatnonzero(affected & (samples["kind"].to_numpy() == LABEL)).tolist():
            event = events[row]
            serial, before = int(event["serial"]), (event["label"], event["labelled"])
            event["label"], event["labelled"] = standing.setdefault(serial, before)
            if row not in refused:
                standing[serial] = given["label"][row], matching.stamp(given["time"][row])
            rows[serial] = row
        last = samples.take(list(rows.values()))
        items = events.take(list(rows.values()))
        items["state"], items["took"] = matching.REOPENED, matching.NO_LABEL
        items["label"], items["labelled"] = zip(*standing.values(), strict=True)
        work, decisions = self._judge(items)
        self._hold(work, decisions.made, last)

    def waiting(self, events: Array) -> Array:
        """Which of these entries are deferred, and yet to be given by `close`."""
        found: Array = events["deferred"] & self._closer.is_ahead(events)
        return found

    def close_before(self, time: int) -> None:
        """The wait is over for the deferred events that are held from before this time."""
        self._closer.before = max(self._closer.before, time, self.expired_before)

    def close(self, most: int) -> tuple[Array, pa.Array]:
        """About so many deferred events whose wait is over, and their features.

        Each has its last label.
        """
        events = self._closer.close(most // ledger.PAGE + 1)
        serials = np.ascontiguousarray(events["serial"])
        found = matching.find(self._index.slots, matching.serial_key(serials).view(np.uint64))
        numbers, latest = self._ledger.entries(np.unique(found[found >= 0]))
        for name in ("label", "labelled"):
            events[name][found >= 0] = latest[name][numbers.searchsorted(found[found >= 0])]
        return events, self._features(serials)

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
        happened = np.tile(items["time"], 2)[first[wanted.searchsorted(numbers)]]
        delay = entries["rival"] - happened
        waiting = (entries["state"] == WAITING_LABEL) & (entries["since"] >= self.expired_before)
        due = waiting & (delay > 0) & (delay <= self._length)
        labels = self._waiting_labels(numbers[due])
        latest = np.minimum(entries["time"], happened + self._length)[due]  # of each one's copies
        return batches.replace(labels, timestamp=latest) if self.corrects else labels

    def advance(self, time: int) -> None:
        self.time = max(self.time, time)
        self.expired_before = max(self.expired_before, self.time - self._length - self._grace)
        self._ledger.expire(self.settled_before, self._expired.add)

    def checkpoint(self) -> None:
        self._ledger.checkpoint()
        self._closer.checkpoint()
        self._expired.checkpoint()
        self._tagged_from = min(self._tagged_from, self._ledger.end)
        self._store.put_json("tagged", self._tagged_from)
        state = [self.time, self.expired_before, self._latest_waiting_label, self._has_aliases]
        self._store.put_json("window", state)

    @property
    def _keys_each(self) -> int:
        return 1 + self._has_aliases + self.defers

    def _is_tagged(self, events: Array) -> Array:
        found: Array = events["serial"] >= self._tagged_from
        return found

    def _features(self, numbers: Array) -> pa.Array:
        """Empty where an earlier release has not kept them."""
        held = self._ledger.holds(numbers)
        found = pa.array(self._ledger.payloads(numbers[held]), pa.binary())
        return found if held.all() else pc.replace_with_mask(pa.repeat(b"", len(held)), held, found)

    def _items(self, rows: pa.RecordBatch) -> Array:
        items = np.zeros(len(rows), ENTRY)
        ids = rows["id"].view(pa.binary()).to_numpy(zero_copy_only=False)
        items["alias"] = id_hashes(ids)
        items["key"] = items["alias"] ^ batches.hashes(rows["stream"])
        items["time"] = rows["timestamp"].to_numpy()
        items["since"] = np.maximum(items["time"], self.time)
        items["label"] = batches.hashes(rows["label"], class_key if self.corrects else str)
        items["state"] = rows["kind"].to_numpy() == LABEL
        return items

    def _judge(self, items: Array) -> tuple[matching.Work, matching.Decisions]:
        count = len(items)
        self._has_aliases |= bool((items["alias"] != items["key"]).any())
        self._index.make_room(count * self._keys_each)
        found = matching.find(self._index.slots, matching.keys_to_read(items))
        numbers, older = self._ledger.entries(np.unique(found[found >= 0]))
        entries = np.frombuffer(bytearray(older.tobytes()) + bytes(items.nbytes), ENTRY)
        numbers = np.concatenate((numbers, np.arange(count) + self._ledger.end))
        rules = self._length, self.expired_before, self.corrects
        work = matching.Work(self._index.slots, numbers, entries, len(older), *rules)
        decisions = matching.Decisions(*np.empty((3, count), np.int64))
        self._index.used += matching.match(work, items, decisions)
        return work, decisions

    def _hold(self, work: matching.Work, made: Array, rows: pa.RecordBatch) -> None:
        """Appends the new entries. An event's first, and any that waits, keep their payload."""
        sources = np.flatnonzero(made >= 0)
        entries = work.entries[work.older : work.older + len(sources)]
        start = self._ledger.end
        is_copy = entries["serial"] != start + np.arange(len(entries))
        needless = (entries["state"] != matching.WAITING_EVENT) & is_copy
        payloads = rows["features"].take(pa.array(sources, mask=needless))
        if (waits := entries["state"] == WAITING_LABEL).any():
            labels = rows.select(LABEL_PAYLOAD).take(sources[waits]).to_pydict().values()
            texts = pa.array([json.dumps(row).encode() for row in zip(*labels, strict=True)])
            payloads = pc.replace_with_mask(payloads, waits, texts)
            latest = int(entries["rival"][waits].max())
            self._latest_waiting_label = max(self._latest_waiting_label, latest)
        self._ledger.append(entries, payloads)
        if self.defers_new:
            self._closer.watch(start)

    def _waiting_labels(self, numbers: Array) -> pa.RecordBatch:
        labels = json.loads(b"[" + b",".join(self._ledger.payloads(numbers)) + b"]")
        columns = dict(zip(LABEL_PAYLOAD, zip(*labels, strict=True), strict=False))
        return batches.make_rows(len(labels), kind=LABEL, **columns)
