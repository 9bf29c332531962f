"""What a decoded input record must satisfy."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import FIELDS, Array
from pipeline.limits import (
    MAX_EVENT_BYTES,
    MAX_FEATURES,
    MAX_FIELDS_BYTES,
    MAX_ID_BYTES,
    MAX_NAME_BYTES,
    MAX_NAMED_VALUES,
)
from pipeline.settings import DAY
from pipeline.stages.batch import NEVER

YEAR = 365 * DAY
EARLIEST = -2000 * YEAR
REAL_DATES = 3 * YEAR  # smaller stamps are counters, or seconds


def faults(batch: pa.RecordBatch, watermark: int, wall: int) -> dict[int, str]:
    """The first fault of each feature or label record that has one, by its index."""
    times = batch["timestamp"].to_numpy()
    found = _first(_times(times, watermark, wall))
    return {n: cause.format(timestamp=times[n]) for n, cause in found.items()} | size_faults(batch)


def size_faults(batch: pa.RecordBatch) -> dict[int, str]:
    return _first(_sizes(batch))


def _first(checks: Iterator[tuple[Array, str]]) -> dict[int, str]:
    found: dict[int, str] = {}
    for broken, cause in checks:
        for index in np.flatnonzero(broken).tolist():
            found.setdefault(index, cause)
    return found


def _sizes(batch: pa.RecordBatch) -> Iterator[tuple[Array, str]]:
    texts = {"id": MAX_ID_BYTES, "stream": MAX_NAME_BYTES, "label": MAX_NAME_BYTES}
    for name, limit in texts.items():
        if name in batch.schema.names and batch[name].null_count < len(batch):
            sizes = pc.binary_length(batch[name]).to_numpy(zero_copy_only=False)
            yield sizes == 0, f"field {name!r} is empty"
            yield sizes > limit, f"field {name!r} is over the limit of {limit:,} bytes"
    if "features" in batch.schema.names:
        yield from _event_sizes(batch)


def _event_sizes(batch: pa.RecordBatch) -> Iterator[tuple[Array, str]]:
    counts, (values, sizes) = np.diff(batch["features"].offsets.to_numpy()), _named_sizes(batch)
    yield counts + values == 0, "there are no features and no named values"
    yield counts > MAX_FEATURES, f"there are more features than the limit of {MAX_FEATURES:,}"
    yield (
        values > MAX_NAMED_VALUES,
        f"there are more named values than the limit of {MAX_NAMED_VALUES:,}",
    )
    if (fields := batch["fields"]).null_count < len(batch):
        sizes += (of_fields := _map_bytes(fields))
        over = of_fields > MAX_FIELDS_BYTES
        yield over, f"field 'fields' is over the limit of {MAX_FIELDS_BYTES:,} bytes"
    over = sizes + 4 * counts > MAX_EVENT_BYTES
    yield (
        over,
        f"its features, fields and named values are over the limit of {MAX_EVENT_BYTES:,} bytes",
    )


def _map_bytes(column: pa.MapArray) -> Array:
    return _sums(column, _bytes(column.keys) + _bytes(column.items) + 8)  # 8 for Arrow's offsets


def _named_sizes(batch: pa.RecordBatch) -> tuple[Array, Array]:
    """Each event's count of named values, and their bytes. Each tag counts its name again."""
    values, sizes = np.zeros((2, len(batch)), np.int64)
    for name in FIELDS:
        if (column := batch[name]).null_count < len(batch):
            items = column.items
            counts = np.diff(items.offsets) if name == "tags" else np.ones(len(items), np.int64)
            values += _sums(column, counts)
            sizes += _sums(column, counts * _bytes(column.keys) + _bytes(items))
    return values, sizes


def _bytes(column: pa.Array) -> Array:
    if pa.types.is_list(column.type):
        return _sums(column, _bytes(column.values))
    if column.type != pa.string():
        return np.full(len(column), 8)
    sizes: Array = pc.binary_length(column).fill_null(0).to_numpy().astype(np.int64)
    return sizes


def _sums(lists: pa.ListArray, of_items: Array) -> Array:
    sums: Array = np.diff(
        np.cumulative_sum(of_items, include_initial=True)[lists.offsets.to_numpy()]
    )
    return sums


def _times(times: Array, watermark: int, wall: int) -> Iterator[tuple[Array, str]]:
    unit = "it must be in epoch milliseconds"
    yield times > wall + YEAR, f"timestamp {{timestamp}} is over a year ahead of the clock; {unit}"
    yield times < EARLIEST, f"timestamp {{timestamp}} is too far in the past; {unit}"
    if len(times) and times.min() < REAL_DATES:
        # A small stamp is in seconds if, read so, it falls among its neighbours. A source that
        # has sent nothing sound yet is compared with the clock.
        near = max(watermark, float(np.median(times)))
        if watermark == NEVER and abs(float(times[0]) * 1000 - wall) < 30 * DAY:
            near = wall
        if near > REAL_DATES:
            seconds = np.abs(times * 1000.0 - near) < YEAR
            yield seconds, f"timestamp {{timestamp}} looks like seconds; {unit}"
