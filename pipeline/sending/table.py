"""A table's rows as events and labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.clock import now_ms
from pipeline.records.mapped import event_columns
from pipeline.sending.parcels import Pace
from pipeline.settings import SECOND
from pipeline.simulation.labelling import Labeller, Labelling, Pending
from pipeline.stages import batch as batches
from pipeline.tables import Chunk
from schemas import Record


@dataclass(frozen=True)
class TableFeed:
    """A table's rows as events, each label after its delay."""

    rows: int
    labelling: Labelling
    timed_delays: bool = False
    """Whether delays are in milliseconds, not rows."""
    rate: float | None = None
    seed: int = 0

    def records(self, chunks: Iterable[Chunk]) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Rows with no time get one: their moment, or flat out, a millisecond each up to now."""
        began, pace = now_ms(), Pace(self.rate)
        tick, origin = (SECOND / self.rate, began) if self.rate else (1, began - self.rows)
        labeller, pending = Labeller(self.labelling, self.seed), Pending()
        first, latest = 0, batches.NEVER
        for chunk in chunks:
            rows = np.arange(first, first + len(chunk))
            times = origin + (rows * tick).astype(np.int64) if chunk.times is None else chunk.times
            events = _events(chunk, times, rows, prefix=np.base_repr(began, 36).lower())
            clock = times if self.timed_delays else rows
            if chunk.labels is not None:
                at, delays = labeller.draw(chunk)
                about = {name: events[name].take(at) for name in ("id", "stream")}
                due, labels = clock[at] + delays, chunk.labels.take(at)
                pending.add(Record.LABEL.columns(**about, timestamp=due, label=labels))
            reached = np.maximum.accumulate(np.maximum(times, latest))
            for step in pace.steps(rows):
                yield "features", events[step]
                labels = pending.take(int(clock[step].max()))
                yield "labels", self._stamped(labels, reached, first, tick)
            first, latest = first + len(chunk), reached[-1]
        # The rest are stamped with their full delay, but nobody has to wait for them.
        yield "labels", self._stamped(pending.take(batches.FOREVER), [latest], first - 1, tick)

    def _stamped(self, labels: pa.RecordBatch, times: Any, first: int, tick: float) -> Any:
        """A label that is due at a row takes that row's time."""
        if self.timed_delays:
            return labels
        due = labels["timestamp"].to_numpy() - first
        beyond = np.maximum(due - len(times) + 1, 0)
        stamps = np.take(times, due - beyond) + (beyond * tick).astype(np.int64)
        return labels.set_column(1, labels.field("timestamp"), stamps)


def _events(chunk: Chunk, times: Array, rows: Array, prefix: str) -> pa.RecordBatch:
    """Made-up ids differ from one sending to the next, or new rows would pass for repeats."""
    ids = [f"{prefix}-{row + 1}" for row in rows.tolist()] if chunk.ids is None else chunk.ids
    streams = {} if chunk.streams is None else {"stream": chunk.streams}
    return Record.FEATURE.columns(id=ids, timestamp=times, **event_columns(chunk.events), **streams)
