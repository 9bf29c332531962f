"""An event's features and named values as one string of bytes, which the logs and the join carry.

    float32 features | named values, as `learners.pack` gives them | their size (4) | MARK (4)

An event with no named value is its features alone. MARK is a NaN, and no feature has its bits.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import learners
from learners import FIELDS, Array, Packed, position_name

if TYPE_CHECKING:
    from learners import TextModel

MARK = 0x7FA5_3C69
TRAILER_BYTES = 8


class Parts(NamedTuple):
    """Where each row's parts are in `data`: features from `starts`, named values from `middles`."""

    data: Array
    starts: Array
    middles: Array
    stops: Array

    @classmethod
    def of(cls, column: pa.BinaryArray) -> Self:
        edges, data = offsets_and_bytes(column)
        starts, ends = edges[:-1], edges[1:]
        if len(data) >= TRAILER_BYTES:
            words = np.ndarray(len(data) - TRAILER_BYTES + 1, "<i8", data, strides=1)
            trailers = words[np.maximum(ends - TRAILER_BYTES, 0)]
            if (marked := trailers >> 32 == MARK).any():
                marked &= ends - starts > TRAILER_BYTES
                stops = ends - marked * TRAILER_BYTES
                return cls(data, starts, stops - marked * (trailers & 0xFFFF_FFFF), stops)
        return cls(data, starts, ends, ends)

    @property
    def widths(self) -> Array:
        """How many features each row has."""
        widths: Array = (self.middles - self.starts) // 4
        return widths

    @property
    def any_named(self) -> bool:
        return bool((self.middles != self.stops).any())

    def packed(self, start: int, stop: int) -> Packed:
        """Consecutive rows of one width, for a model. Its arrays are aligned and writeable."""
        first, count = self.starts[start], stop - start
        data, size = self.data[first : self.stops[stop - 1]].copy(), self.middles[start] - first
        if len(data) == count * size:
            return Packed(data.view(np.float32).reshape(count, size // 4))
        starts, middles, stops = (
            np.subtract(e[start:stop], first, dtype=np.int64) for e in self[1:]
        )
        features = np.ndarray((len(data) - size + 1, size), np.uint8, data, strides=(1, 1))
        return Packed(features[starts].view(np.float32), middles, stops, data)


def pack(events: pa.RecordBatch, embed: TextModel | None = None) -> pa.BinaryArray:
    """From feature records. A null feature becomes NaN."""
    lists, count = events["features"], len(events)
    values = lists.values.to_numpy(zero_copy_only=False)
    if (marks := values.view(np.uint32) == MARK).any():
        values = np.where(marks, np.float32("nan"), values)
    features = _binary(lists.offsets.to_numpy() * 4, values)
    if not (maps := {name: events[name] for name in FIELDS if events[name].null_count < count}):
        return features
    return _joined(features, learners.pack(np.empty((count, 0), np.float32), maps, embed))


def binary(rows: Packed) -> pa.BinaryArray:
    """The opposite of `Parts.packed`, for rows whose named values lie one after another."""
    with np.errstate(over="ignore"):
        X = rows.X.astype(np.float32)
    return _joined(_binary(np.arange(len(X) + 1) * 4 * X.shape[1], X.ravel()), rows)


def _joined(features: pa.BinaryArray, named: Packed) -> pa.BinaryArray:
    if not len(named.data):
        return features
    sizes = named.stops - named.starts
    trailers = _binary(
        np.r_[0, np.cumsum(sizes > 0)] * TRAILER_BYTES, MARK << 32 | sizes[sizes > 0]
    )
    parts = features, _binary(np.r_[0, named.stops], named.data), trailers
    return pc.binary_join_element_wise(*parts, pa.scalar(b""))


def split(row: bytes) -> tuple[bytes, bytes]:
    """One row's features, and its named values."""
    if not row.endswith(MARK.to_bytes(4, "little")):
        return row, b""
    size = int.from_bytes(row[-TRAILER_BYTES:-4], "little")
    return row[: -TRAILER_BYTES - size], row[-TRAILER_BYTES - size : -TRAILER_BYTES]


def unpack(row: bytes) -> dict[str, Any]:
    """One row as the `features` of a feature record, and those of its maps that have a value."""
    features, named = split(row)
    return {"features": np.frombuffer(features, np.float32).tolist(), **learners.unpack(named)}


def folded(event: dict[str, Any]) -> dict[str, Any]:
    """For people: each number that is a feature in full precision takes that feature's place.

    >>> folded({"features": [1.0, 2e9], "numbers": {"features[1]": 2e9 + 1, "age": 3.0}})
    {'features': [1.0, 2000000001.0], 'numbers': {'age': 3.0}}
    """
    if not (numbers := dict(event.get("numbers") or ())):
        return event
    features = [numbers.pop(position_name(n), value) for n, value in enumerate(event["features"])]
    return event | {"features": features, "numbers": numbers}


def offsets_and_bytes(column: pa.Array) -> tuple[Array, Array]:
    """A binary column as NumPy: value i is `data[offsets[i]:offsets[i + 1]]`."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return edges, np.frombuffer(data or b"", np.uint8, edges[-1])


def _binary(edges: Array, data: Array) -> pa.BinaryArray:
    buffers = [None, pa.py_buffer(edges.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)
