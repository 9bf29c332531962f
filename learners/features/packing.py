"""A row's named values as bytes, which kernels read and the pipeline's logs carry.

Each value is: its kind (1 byte) | the size of its name (2) | its own size (4) | name | value
"""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features.events import FIELDS
from learners.kernels.arrays import Array
from learners.kernels.compiler import entry, kernel

NUMBER, CATEGORY, TEXT, TIME, TAG, EMBEDDING = range(6)  # the first five in the order of FIELDS
HEAD = struct.Struct("<BHI")
HEAD_BYTES = HEAD.size
MAX_NAME_BYTES = 2**16 - 1
LONG_NAME = f"a column's name is over the limit of {MAX_NAME_BYTES:,} bytes"
DOUBLE, LONG = struct.Struct("<d"), struct.Struct("<q")

NO_EDGES, NO_BYTES = np.zeros(0, np.int64), np.zeros(0, np.uint8)


class Embedder(Protocol):
    def __call__(self, text: str) -> bytes:
        """The direction of the text's embedding, as one signed byte for each dimension."""


class Packed(NamedTuple):
    """Rows that are ready for a model. Every array is C-contiguous and writeable."""

    X: Array
    """float32 or float64 [row, feature]."""
    starts: Array = NO_EDGES
    """int64: row i's named values are `data[starts[i]:stops[i]]`. Empty if no row has any."""
    stops: Array = NO_EDGES
    data: Array = NO_BYTES

    @classmethod
    def of(cls, X: Array, named: Sequence[bytes]) -> Packed:
        """From each row's named values."""
        if not any(named):
            return cls(X)
        edges = np.array([0, *accumulate(map(len, named))])
        return cls(X, edges[:-1], edges[1:], np.frombuffer(bytearray().join(named), np.uint8))

    def named(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.stops[row]].tobytes() if len(self.starts) else b""

    def take(self, rows: Array | slice) -> Packed:
        if not len(self.starts):
            return Packed(self.X[rows])
        return Packed(self.X[rows], self.starts[rows], self.stops[rows], self.data)


def pack(X: Array, maps: Mapping[str, pa.MapArray], embed: Embedder | None = None) -> Packed:
    """`maps` has some of the `FIELDS`. With `embed`, each row's texts get one embedding.

    >>> kind = pa.map_(pa.string(), pa.string())
    >>> rows = pack(np.zeros((2, 0)), {"categories": pa.array([None, {"shop": "7"}], kind)})
    >>> unpack(rows.named(1))
    {'categories': {'shop': '7'}}
    """
    found = [
        _entries(kind, maps[field])
        for kind, field in enumerate(FIELDS)
        if field in maps and maps[field].null_count < len(X)
    ]
    if embed:
        found += [_embedded(texts, embed) for texts in found if texts.kind == TEXT]
    if not found:
        return Packed(X)
    sizes = sum(np.bincount(some.rows, some.sizes(), len(X)) for some in found)
    stops = np.cumsum(sizes, dtype=np.int64)
    cursors, data = np.r_[0, stops][:-1], np.empty(stops[-1], np.uint8)
    starts = cursors.copy()
    for kind, rows, names, values in found:
        _write(kind, rows, *_buffers(names), *_buffers(values), cursors, data)
    return Packed(X, starts, stops, data)


def pack_value(kind: int, name: str, value: Any) -> bytes:
    """One Python value. Half a surrogate pair, which has no UTF-8, becomes a question mark."""
    spelled = name.encode(errors="replace")
    if len(spelled) > MAX_NAME_BYTES:
        raise ValueError(LONG_NAME)
    if kind in (NUMBER, TIME):
        value = (DOUBLE if kind == NUMBER else LONG).pack(value)
    elif kind != EMBEDDING:
        value = value.encode(errors="replace")
    return b"".join((HEAD.pack(kind, len(spelled), len(value)), spelled, value))


def pack_values(fields: Mapping[str, Mapping[str, Any]], embed: Embedder | None = None) -> bytes:
    """One row's named values, as `pack` would give them. The opposite of `unpack`."""
    packed = [
        pack_value(kind, name, each)
        for kind, field in enumerate(FIELDS)
        if field in fields
        for name, value in fields[field].items()
        for each in (value if kind == TAG else (value,))
    ]
    if embed and (texts := fields.get("texts")):
        packed.append(pack_value(EMBEDDING, "", embed(one_text(texts))))
    return b"".join(packed)


def unpack(data: bytes) -> dict[str, dict[str, Any]]:
    """One row's named values, by field."""
    fields: dict[str, dict[str, Any]] = {}
    for kind, name, value in values(data):
        if kind == TAG:
            fields.setdefault("tags", {}).setdefault(name, []).append(value.decode())
        elif kind != EMBEDDING:
            fields.setdefault(list(FIELDS)[kind], {})[name] = _READERS[kind](value)
    return fields


_READERS: dict[int, Callable[[bytes], Any]] = {
    NUMBER: lambda value: DOUBLE.unpack(value)[0],
    CATEGORY: bytes.decode,
    TEXT: bytes.decode,
    TIME: lambda value: LONG.unpack(value)[0],
}


def values(data: bytes) -> Iterator[tuple[int, str, bytes]]:
    end = 0
    while end < len(data):
        kind, name_size, size = HEAD.unpack_from(data, end)
        middle = end + HEAD_BYTES + name_size
        end = middle + size
        yield kind, data[middle - name_size : middle].decode(), data[middle:end]


@kernel
def bounds(data: Array, start: int) -> tuple[int, int, int]:
    """Of the value that starts here: its kind, where its name ends, and where it ends itself."""
    middle = start + HEAD_BYTES + integer(data[start + 1 : start + 3])
    return data[start], middle, middle + integer(data[start + 3 : start + HEAD_BYTES])


@kernel
def integer(data: Array) -> int:
    number = np.int64(0)
    for j in range(min(len(data), 8)):
        number |= np.int64(data[j]) << 8 * j
    return int(number)


@kernel
def double(data: Array) -> float:
    return float(np.int64(integer(data)).view(np.float64))


class _Entries(NamedTuple):
    """Values of one kind, in the order of their rows."""

    kind: int
    rows: Array
    names: pa.Array
    values: pa.Array

    def sizes(self) -> Array:
        names, values = (pc.binary_length(part).to_numpy() for part in (self.names, self.values))
        if names.max(initial=0) > MAX_NAME_BYTES:
            raise ValueError(LONG_NAME)
        sizes: Array = HEAD_BYTES + names + values
        return sizes


def _entries(kind: int, column: pa.MapArray) -> _Entries:
    edges = column.offsets.to_numpy()
    rows = np.repeat(np.arange(len(column)), np.diff(edges))
    names, values = column.keys[edges[0] : edges[-1]], column.items[edges[0] : edges[-1]]
    if kind == TAG:
        owners = pc.list_parent_indices(values)
        rows, names, values = rows[owners.to_numpy()], names.take(owners), values.flatten()
    if values.null_count:
        present = values.is_valid()
        rows = rows[present.to_numpy(zero_copy_only=False)]
        names, values = names.filter(present), values.filter(present)
    if kind in (NUMBER, TIME):
        values = values.view(pa.binary(8)).cast(pa.binary())
    return _Entries(kind, rows, names, values)


def _embedded(texts: _Entries, embed: Embedder) -> _Entries:
    by_row: dict[int, dict[str, str]] = {}
    each = zip(texts.rows.tolist(), texts.names.to_pylist(), texts.values.to_pylist(), strict=True)
    for row, name, text in each:
        by_row.setdefault(row, {})[name] = text
    vectors = pa.array([embed(one_text(own)) for own in by_row.values()], pa.binary())
    return _Entries(EMBEDDING, np.array(list(by_row), int), pa.repeat("", len(by_row)), vectors)


def one_text(texts: Mapping[str, str]) -> str:
    """What is embedded of a row. The order of its columns must not matter."""
    return "\n".join(texts[name] for name in sorted(texts))


def _buffers(column: pa.Array) -> tuple[Array, Array]:
    """Read-only whoever made them, so that the kernel is compiled once."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    content = np.frombuffer(data or b"", np.uint8)
    edges.flags.writeable = content.flags.writeable = False
    return edges, content


@entry
def _write(
    kind: int,
    rows: Array,
    name_edges: Array,
    names: Array,
    edges: Array,
    values: Array,
    cursors: Array,
    data: Array,
) -> None:
    for i in range(len(rows)):
        name, value = names[name_edges[i] : name_edges[i + 1]], values[edges[i] : edges[i + 1]]
        head, out = kind | len(name) << 8 | len(value) << 24, data[cursors[rows[i]] :]
        for j in range(HEAD_BYTES):
            out[j] = head >> 8 * j & 255
        for j in range(len(name)):
            out[HEAD_BYTES + j] = name[j]
        for j in range(len(value)):
            out[HEAD_BYTES + len(name) + j] = value[j]
        cursors[rows[i]] += HEAD_BYTES + len(name) + len(value)
