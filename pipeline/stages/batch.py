"""The columnar batches that pass between stages, and their stored format."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from learners import Array
from pipeline.errors import Refusal
from pipeline.settings import index_of, role_of
from pipeline.stages.packing import Parts

PLAIN, NAMED, CORRECTING, CONTROL = VERSIONS = 1, 2, 3, 4  # a batch has the lowest that holds it
PREFIX = struct.Struct("<4sII")  # magic, version, length of the header
MAGIC = b"WSBA"
MAX_BYTES = 800_000  # of rows in one record; the broker's default limit is 1 MB
NEVER = -(2**61)  # before every timestamp, with room for arithmetic
FOREVER = 2**61
MAX_AHEAD = 86_400_000  # a row stamped further ahead of the wall clock is held as if it were not

# What a row is. The first three and the last equal the learners' ops.
EVENT, LABEL, REPEAT, ANSWER, ASKED, CLOSED, RETRACT = range(7)
KIND_NAMES = ("event", "label", "repeat", "answer", "asked", "closed", "retract")

COLUMNS = pa.schema(
    {
        "kind": pa.uint8(),
        "id": pa.string(),
        "stream": pa.string(),
        "timestamp": pa.int64(),
        "features": pa.binary(),  # see `packing`; a label has its event's once it is joined
        "label": pa.string(),
        "fields": pa.map_(pa.string(), pa.string()),
        "serial": pa.int64(),  # the join's number for an event, which its label carries too
        "partition": pa.int32(),  # with offset, where the input record is; see `home`
        "offset": pa.int64(),
    }
)
NO_ROWS = pa.RecordBatch.from_pylist([], schema=COLUMNS)
TOPIC_STRIDE = 2**20


def home(role: str, partition: int) -> int:
    """A row's `partition`, which also says which of several topics it came from."""
    return index_of(role) * TOPIC_STRIDE + partition


def from_home(kind: str, number: int) -> tuple[str, int]:
    """
    >>> from_home("labels", home("labels#2", 5))
    ('labels#2', 5)
    """
    index, partition = divmod(number, TOPIC_STRIDE)
    return role_of(kind, index), partition


@dataclass(frozen=True)
class Batch:
    """One record of an internal log: rows, and what the writer knew of time."""

    header: dict[str, Any] = field(default_factory=dict)
    rows: pa.RecordBatch = field(default_factory=lambda: NO_ROWS)

    def to_bytes(self) -> bytes:
        header = json.dumps(self.header).encode()
        header += b" " * (-(PREFIX.size + len(header)) % 8)  # Arrow reads aligned data in place
        rows = _compact(self.rows).serialize() if len(self.rows) else b""
        version = NAMED if rows and Parts.of(self.rows["features"]).any_named else PLAIN
        version = CORRECTING if rows and RETRACT in self.rows["kind"].to_numpy() else version
        version = CONTROL if "control" in self.header else version
        return b"".join((PREFIX.pack(MAGIC, version, len(header)), header, rows))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        magic, version, size = PREFIX.unpack_from(data.ljust(PREFIX.size))
        if magic != MAGIC:
            raise Refusal("an internal topic holds a record that Weakstream did not write")
        if version not in VERSIONS:
            raise Refusal(f"an internal record has format {version}; upgrade Weakstream to read it")
        end = PREFIX.size + size
        body = pa.py_buffer(data)[end:]
        rows = pa.ipc.read_record_batch(body, COLUMNS) if body.size else NO_ROWS
        return cls(json.loads(data[PREFIX.size : end]), rows)


@dataclass
class Output:
    """What one step of a stage wants written."""

    arrivals: list[Batch] = field(default_factory=list)
    samples: list[tuple[int, Batch]] = field(default_factory=list)
    """Each with its partition."""
    records: list[tuple[str, pa.RecordBatch]] = field(default_factory=list)
    """Public records, each batch with its topic's role."""
    began: int | None = None
    """If there are predictions, the wall time at which intake read their events."""
    journal: Sequence[Any] = ()
    """Decisions, as JSON values, that a replay of this step must follow."""
    snapshots: dict[str | None, str | None] = field(default_factory=dict)
    """For each stream with a prediction, the snapshot that its model comes from."""
    receipts: list[bytes] = field(default_factory=list)
    """For the control topic."""


class Stage(Protocol):
    """A stage with state, which it keeps in a `Store`."""

    def process(self, batch: Batch, journal: Sequence[Any] | None = None) -> Output:
        """Handles the log's next record. A replay is given the journal that was committed."""

    def checkpoint(self) -> None:
        """Puts in the store all that a new instance needs to go on from here."""

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        """Metric records, less their timestamp, leaving out any that cannot have changed.

        Those past the `most` that are wanted are kept for the next call.
        """


def _compact(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow writes some of a slice's buffers whole, which could double the size of a record."""
    slack = pa.ipc.get_record_batch_size(rows) - rows.nbytes
    return rows.take(np.arange(len(rows))) if slack > 10_000 else rows


def make_rows(count: int, **columns: Any) -> pa.RecordBatch:
    """Rows from whole columns; an integer fills its column, and the others are null."""
    arrays = []
    for column in COLUMNS:
        values = columns.get(column.name)
        if isinstance(values, int):
            values = np.full(count, values, str(column.type))
        arrays.append(pa.nulls(count, column.type) if values is None else values)
    return pa.RecordBatch.from_arrays(arrays, schema=COLUMNS)


def rows_of(dictionaries: Sequence[dict[str, Any]]) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist(dictionaries, schema=COLUMNS) if dictionaries else NO_ROWS


def replace(rows: pa.RecordBatch, **columns: Any) -> pa.RecordBatch:
    arrays = [columns.get(name, rows[name]) for name in COLUMNS.names]
    return pa.RecordBatch.from_arrays(arrays, schema=COLUMNS)


def concat(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    parts = [part for part in parts if len(part)] or [NO_ROWS]
    return parts[0] if len(parts) == 1 else pa.concat_batches(parts)


def select(rows: pa.RecordBatch, wanted: Array) -> pa.RecordBatch:
    """`rows.filter`, at no cost when it would keep all or none."""
    if wanted.all():
        return rows
    return rows.filter(wanted) if wanted.any() else rows.slice(0, 0)


def sort_by(rows: pa.RecordBatch, keys: Array) -> pa.RecordBatch:
    """A stable sort, at no cost when the rows are in order."""
    return rows if (keys[:-1] <= keys[1:]).all() else rows.take(keys.argsort(kind="stable"))


def with_retractions(
    rows: pa.RecordBatch, kept: Array, corrections: Array, earlier: pa.Array
) -> pa.RecordBatch:
    """The rows at `kept`, each of `corrections` after a retraction of its `earlier` label."""
    kinds = np.full(len(corrections), RETRACT, np.uint8)
    retractions = replace(rows.take(corrections), kind=kinds, label=earlier)
    return sort_by(concat([retractions, rows.take(kept)]), np.append(corrections, kept))


def reached(times: Array) -> Array:
    """The time that each three in a row have reached, which one or two stray stamps cannot move."""
    return np.minimum(np.minimum(times[:-2], times[1:-1]), times[2:])


def pieces(rows: pa.RecordBatch, most: int = FOREVER) -> Iterator[pa.RecordBatch]:
    """Cuts rows into pieces of `most` rows or fewer that each fit in one record: at least one."""
    if len(rows) <= 1 or ((size := rows.nbytes) <= MAX_BYTES and len(rows) <= most):
        yield rows
        return
    step = max(min(len(rows) // (size // MAX_BYTES + 1) + (len(rows) > 100), most), 1)
    for start in range(0, len(rows), step):
        yield from pieces(rows.slice(start, step))


def widths(rows: pa.RecordBatch) -> Array:
    """How many features each row has."""
    return Parts.of(rows["features"]).widths


def distinct(column: pa.Array) -> tuple[list[Any], Array]:
    """A column's different values, null included, and each row's index among them."""
    if column.null_count == len(column):
        return [None] * bool(len(column)), np.zeros(len(column), np.int32)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def hash_of(text: str | None) -> int:
    return 0 if text is None else xxh3_64_intdigest(text.encode(), seed=1)


def hashes(column: pa.Array, key: Callable[[str], str] = str) -> Array:
    """A 64-bit hash of each text in a column that has few different ones; 0 for null."""
    texts, codes = distinct(column)
    return np.array([hash_of(text and key(text)) for text in texts], np.uint64)[codes]


def widened(data: bytes, count: int, dtype: np.dtype[np.void]) -> Array:
    """Stored records. Those of an earlier release lack the last fields, which become zero."""
    if len(data) == count * dtype.itemsize:
        return np.frombuffer(data, dtype)
    stored = np.frombuffer(data, np.uint8).reshape(count, -1)
    return np.pad(stored, ((0, 0), (0, dtype.itemsize - stored.shape[1]))).view(dtype).ravel()


def groups(keys: Array) -> Iterator[tuple[int, int, int]]:
    """Each run of equal keys, as (key, start, stop)."""
    starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    stops = [*starts[1:].tolist(), len(keys)]
    return zip(keys[starts].tolist(), starts.tolist(), stops, strict=False)
