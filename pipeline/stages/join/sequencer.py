"""Puts events and labels in event-time order, so that a backlog plays as it would have live."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, FOREVER, LABEL, MAX_BYTES, Batch
from pipeline.stages.store import Store

MAX_RELEASE_BYTES = 16_000_000


@dataclass
class Run:
    """Rows of one kind that arrived together, in time order."""

    serial: int
    kind: int
    size: int
    first: int
    """The rank of the first row not yet released."""
    released: int = 0
    stored: bool = False


def ranks(rows: pa.RecordBatch) -> Array:
    """By time, with an event before a label of the same millisecond."""
    order: Array = rows["timestamp"].to_numpy() * 2 + rows["kind"].to_numpy()
    return order


class Sequencer:
    """Rows wait here for their turn: in memory, or on disk if a checkpoint finds them waiting."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs = [Run(**run) for run in store.get_json("queue", [])]
        self._loaded: dict[int, pa.RecordBatch] = {}
        self.more = False
        """Whether the last release left rows whose turn had come."""

    @property
    def earliest(self) -> int:
        """The time of the oldest row that waits."""
        return min((run.first // 2 for run in self._runs), default=FOREVER)

    def push(self, rows: pa.RecordBatch, kind: int, growth: int = 0) -> None:
        """`growth` is the bytes that each row may gain once it is released."""
        if not len(rows):
            return
        rows = batches.sort_by(rows, ranks(rows))
        step = max(MAX_BYTES // growth, 1) if growth else len(rows)
        for run in (rows.slice(start, step) for start in range(0, len(rows), step)):
            serial, size = self._runs[-1].serial + 1 if self._runs else 0, run.nbytes
            self._runs.append(Run(serial, kind, size + growth * len(run), int(ranks(run)[0])))
            self._loaded[serial] = run

    def release(self, events_until: int, labels_until: int) -> pa.RecordBatch:
        """The rows up to these times, in order, or as many of them as one step should hold."""
        limits = {EVENT: events_until * 2 + EVENT, LABEL: labels_until * 2 + LABEL}
        ready = sorted((r for r in self._runs if r.first <= limits[r.kind]), key=lambda r: r.first)
        fitting = int(np.searchsorted(np.cumsum([r.size for r in ready]), MAX_RELEASE_BYTES)) + 1
        self.more = fitting < len(ready)
        if self.more:
            limits = {kind: min(limit, ready[fitting].first) for kind, limit in limits.items()}
        by_arrival = sorted(ready[:fitting], key=lambda run: run.serial)
        rows = batches.concat([self._take(run, limits[run.kind]) for run in by_arrival])
        return batches.sort_by(rows, ranks(rows))

    def checkpoint(self) -> None:
        for run in self._runs:
            if not run.stored:
                self._store.put(_name(run), Batch(rows=self._loaded[run.serial]).to_bytes())
                run.stored = True
        self._loaded.clear()
        self._store.put_json("queue", [asdict(run) for run in self._runs])

    def forget(self, chosen: Callable[[pa.RecordBatch], Array]) -> None:
        """Also from the rows of a run that have been released, since a run is stored whole."""
        for run in list(self._runs):
            if (gone := chosen(rows := self._rows(run))).any():
                rows = rows.slice(run.released).filter(~gone[run.released :])
                self._loaded.pop(run.serial, None)
                if len(rows):
                    self._store.put(_name(run), Batch(rows=rows).to_bytes())
                    run.first, run.released, run.stored = int(ranks(rows)[0]), 0, True
                else:
                    self._store.delete(_name(run))
                    self._runs.remove(run)

    def _rows(self, run: Run) -> pa.RecordBatch:
        rows = self._loaded.get(run.serial)
        return Batch.from_bytes(self._store[_name(run)]).rows if rows is None else rows

    def _take(self, run: Run, limit: int) -> pa.RecordBatch:
        self._loaded[run.serial] = self._rows(run)
        rows = self._loaded[run.serial].slice(run.released)
        order = ranks(rows)
        count = int(order.searchsorted(limit, "right"))
        if count < len(rows):
            run.first, run.released = int(order[count]), run.released + count
        else:
            self._runs.remove(run)
            del self._loaded[run.serial]
            if run.stored:
                self._store.delete(_name(run))
        return rows.slice(0, count)


def _name(run: Run) -> str:
    return f"queue/{run.serial}"
