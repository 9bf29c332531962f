"""Bounds what aiokafka unpacks, since a fetch's limits count only compressed bytes.

Importing this replaces the few private parts of aiokafka that turn a fetch into records.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

import pyarrow as pa
from aiokafka import codec
from aiokafka.consumer import fetcher
from aiokafka.record._crecords import default_records
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from pipeline.limits import MAX_BATCH_BYTES
from pipeline.records.raw import Unread

STEP_BYTES = 2**18

room: ContextVar[float] = ContextVar("room", default=float("inf"))
"""The bytes that this task may yet unpack. Batches past that are dropped, and fetched again."""


class TooLarge(Exception):
    pass


class Batches:
    """A partition's share of a fetch."""

    def __init__(self, data: bytes) -> None:
        self._all = MemoryRecords(data)
        self.size_in_bytes = self._all.size_in_bytes

    def has_next(self) -> bool:
        return room.get() > 0 and bool(self._all.has_next())

    def next_batch(self) -> Any:
        batch = self._all.next_batch()
        return Compressed(batch) if getattr(batch, "compression_type", 0) else batch


class Compressed:
    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        first, last = self._batch.base_offset, self._batch.next_offset - 1
        try:
            records: Iterator[Any] = iter(self._batch)
        except TooLarge:
            cause = f"the batch of offsets {first} to {last} unpacks to over the limit of "
            records = iter([Unread(first, f"{cause}{MAX_BATCH_BYTES:,} bytes")])
        return records


def _streamed(name: str, payload: Any) -> bytes:
    stream, steps = pa.input_stream(pa.py_buffer(payload), name), list[bytes]()
    while len(steps) * STEP_BYTES <= MAX_BATCH_BYTES and (step := stream.read(STEP_BYTES)):
        steps.append(step)
    return _counted(b"".join(steps))


def _counted(data: bytes) -> bytes:
    room.set(room.get() - len(data))
    if len(data) > MAX_BATCH_BYTES:
        raise TooLarge
    return data


def _is_abort(self: Any, control: Iterator[Any]) -> bool:
    """Compaction empties the markers of old transactions, at which aiokafka would raise."""
    marker = next(control, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


for name in ("gzip", "lz4", "zstd"):
    setattr(default_records, f"{name}_decode", partial(_streamed, name))
# Snappy shrinks nothing by more than 22 times, so it can be measured afterwards.
default_records.snappy_decode = lambda payload: _counted(bytes(codec.snappy_decode(payload)))
fetcher.MemoryRecords = Batches
fetcher.PartitionRecords._contains_abort_marker = _is_abort
# The records that aiokafka parses have all that we read. Copying each into a `ConsumerRecord`
# would take a tenth of a worker's time.
fetcher.PartitionRecords._consumer_record = lambda self, partition, record: record
