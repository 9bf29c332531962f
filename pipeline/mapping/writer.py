"""One writer's Avro schema: decodes its records, and finds a field in them."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from avro import schema as avro
from avro.errors import AvroException
from avro.name import Names

from pipeline.mapping.wire import Wire
from schemas.codecs import AvroBodies, Decoded, decode_apart

TIME_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
DECIMAL_BYTES, DECIMAL_DIGITS = 16, 38


class Writer:
    """`references` are the schemas that define the types which `avsc` only names."""

    def __init__(self, avsc: str, references: Sequence[str] = ()) -> None:
        try:
            self.schema = _parse([*references, avsc])
            wire = Wire(self.schema, "batch")
            self._bodies = AvroBodies(json.dumps(wire.schema), check_text=False)
            self._bodies.decode([], 0)
        except (AvroException, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"cannot use the Avro schema: {error}") from error
        self._rewrite: Callable[[bytes], bytes] | None = None
        if wire.needs_rewriting:
            from pipeline.mapping.rewriter import Rewriter  # few schemas need its library

            self._rewrite = Rewriter(self.schema)

    def decode(self, values: Sequence[bytes], skip: int) -> Decoded:
        """Decodes each value from byte `skip` on, into a batch that only `find` can read."""
        if rewrite := self._rewrite:
            return decode_apart(
                lambda some: self._bodies.decode([rewrite(v[skip:]) for v in some], 0), values
            )
        return decode_apart(partial(self._bodies.decode, skip=skip), values)

    def find(self, batch: pa.RecordBatch, names: Sequence[str]) -> list[pa.Array]:
        """A column for each type that the field can have; none if the schema lacks it."""
        return list(_find(self.schema, batch.column(0), names))

    def fields(self, batch: pa.RecordBatch) -> Iterator[tuple[str, ...]]:
        """The names that lead to each value or array."""
        return _fields(self.schema, batch.column(0), ())


def _parse(texts: Sequence[str]) -> avro.Schema:
    lax: dict[str, Any] = {"validate_names": False}
    names = Names(**lax)
    with warnings.catch_warnings(action="ignore"):  # of logical types that the package lacks
        return [avro.make_avsc_object(json.loads(text), names, **lax) for text in texts][-1]


def _find(schema: avro.Schema, column: pa.Array, names: Sequence[str]) -> Iterator[pa.Array]:
    # The decoder puts null in each value that lies under a null, or a branch not taken.
    match schema:
        case avro.UnionSchema():
            for branch, part in _branches(schema, column):
                yield from _find(branch, part, names)
        case _ if not names:
            yield _meant(schema, column)
        case avro.RecordSchema() if pa.types.is_struct(column.type):
            for n, field in enumerate(schema.fields):
                if field.name == names[0]:
                    yield from _find(field.type, column.field(n), names[1:])
        case avro.MapSchema():
            numbered = pa.MapArray.from_arrays(
                column.offsets, column.keys, np.arange(len(column.keys))
            )
            entries = pc.map_lookup(numbered, names[0], "last")
            for found in _find(schema.values, column.items, names[1:]):
                yield found.take(entries)


def _fields(
    schema: avro.Schema, column: pa.Array, above: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    match schema:
        case avro.UnionSchema():
            for branch, part in _branches(schema, column):
                yield from _fields(branch, part, above)
        case avro.RecordSchema():
            for n, field in enumerate(schema.fields if pa.types.is_struct(column.type) else ()):
                yield from _fields(field.type, column.field(n), (*above, field.name))
        case avro.MapSchema():
            for key in column.keys.unique().view(pa.binary()).to_pylist():
                yield from _fields(
                    schema.values, column.items, (*above, key.decode(errors="replace"))
                )
        case _:
            yield above


def _branches(union: avro.UnionSchema, column: pa.Array) -> Iterator[tuple[avro.Schema, pa.Array]]:
    for n, branch in enumerate(union.schemas):
        if branch.type != "null":  # beside one other type, it only makes the column nullable
            yield branch, column.field(n) if pa.types.is_union(column.type) else column


def _meant(schema: avro.Schema, column: pa.Array) -> pa.Array:
    """A decoded column as the type that the writer meant."""
    logical = str(schema.get_prop("logicalType"))
    if schema.type in ("bytes", "fixed"):
        return _from_bytes(_bytes(column), logical, schema.get_prop("scale") or 0)
    if schema.type == "int" and logical == "date":
        return pc.multiply(column.cast(pa.int64()), 86_400).view(pa.timestamp("s"))
    kind, _, unit = logical.rpartition("-")
    if schema.type == "long" and kind.endswith("timestamp") and unit in TIME_UNITS:
        return column.view(pa.timestamp(TIME_UNITS[unit], "UTC" if kind == "timestamp" else None))
    return column


def _bytes(column: pa.StructArray) -> pa.Array:
    parts = column.flatten()
    if parts[0].type == pa.string():
        return parts[0].view(pa.binary())
    words = [part.view(pa.uint32()).fill_null(0).to_numpy() for part in parts]
    buffers = [None, pa.py_buffer(np.column_stack(words))]
    whole = pa.Array.from_buffers(pa.binary(4 * len(parts)), len(column), buffers)
    return pc.if_else(parts[0].is_valid(), whole.cast(pa.binary()), None)


def _from_bytes(column: pa.Array, logical: str, scale: Any) -> pa.Array:
    if logical == "decimal" and isinstance(scale, int):
        return _decimals(column, scale)
    if logical == "uuid":
        texts = [str(UUID(bytes=v)) if v and len(v) == 16 else None for v in column.to_pylist()]
        return pa.array(texts, pa.string())
    return column


def _decimals(column: pa.Array, scale: int) -> pa.Array:
    """Big-endian integers of any length, less `scale` digits."""
    lengths = pc.binary_length(column).fill_null(0).to_numpy()
    if lengths.max(initial=0) > DECIMAL_BYTES or not 0 <= scale <= DECIMAL_DIGITS:
        texts = [_long_decimal(value, scale) for value in column.to_pylist()]
        return pa.array(texts, pa.string())
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column), 4 * (column.offset + 1))
    digits = np.append(np.frombuffer(data or b"", np.uint8), np.uint8(0))
    negative = (digits[ends - lengths] > 127) & (lengths > 0)
    little = np.empty((len(column), DECIMAL_BYTES), np.uint8)
    little[:] = (negative * np.uint8(255))[:, None]
    for n in range(lengths.max(initial=0)):
        np.copyto(little[:, n], digits[ends - 1 - n], where=lengths > n)
    kind = pa.decimal128(DECIMAL_DIGITS, scale)
    whole = pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(little)])
    return pc.if_else(column.is_valid(), whole, None) if column.null_count else whole


def _long_decimal(value: bytes | None, scale: int) -> str | None:
    if value is None or len(value) > 1000:  # past every float, and slow to write out
        return None
    return str(Decimal(f"{int.from_bytes(value, signed=True)}E{-scale}"))
