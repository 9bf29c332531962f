"""Apache's own reader, for what the batch decoder cannot do. It gives the same columns."""

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from avro import schema as avro
from avro.errors import AvroException
from avro.io import BinaryDecoder, DatumReader

MAX_VALUES = 2_000_000  # in one record; ten bytes could else stand for 2**60 nulls
MAX_DEPTH = 200  # of values within values, and well within Python's own limit

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
}
PLAIN: dict[str, Any] = {
    kind: avro.parse(f'"{kind}"') for kind in ("int", "long", "string", "bytes")
}
DAMAGE = AvroException, ValueError, TypeError, LookupError, OverflowError, struct.error


class _Reader(DatumReader):
    """Leaves logical types raw, gives a union's value with its branch, and has limits."""

    values = depth = 0

    def read_data(self, writers_schema: Any, readers_schema: Any, decoder: BinaryDecoder) -> Any:
        self.values, self.depth = self.values + 1, self.depth + 1
        if self.values > MAX_VALUES or self.depth > MAX_DEPTH:
            raise ValueError(f"it has over {MAX_VALUES:,} values, or over {MAX_DEPTH} levels")
        kind, schema = writers_schema.type, PLAIN.get(writers_schema.type, writers_schema)
        if kind == "union":
            if (branch := decoder.read_long()) < 0:
                raise ValueError("a union's branch is negative")
            value: Any = branch, self.read_data(schema.schemas[branch], None, decoder)
        elif kind == "fixed":
            value = decoder.read(schema.size)
        else:
            value = super().read_data(schema, schema, decoder)
        if kind in ("int", "long") and value.bit_length() >= PRIMITIVES[kind].bit_width:
            pa.scalar(value, PRIMITIVES[kind])  # which refuses one that is too large
        self.depth -= 1
        return value


def read(schema: avro.Schema, body: bytes) -> Any:
    """One record, for `column`. Raises ValueError if it is damaged."""
    source = io.BytesIO(body)
    try:
        value = _Reader().read_data(schema, None, BinaryDecoder(source))
    except DAMAGE as error:
        raise ValueError(f"damaged Avro: {error!s:.200}") from error
    if source.read(1):
        raise ValueError("damaged Avro: the record does not end where its schema does")
    return value


def column(schema: avro.Schema, values: Sequence[Any]) -> pa.Array:
    """As `Wire` has the batch decoder lay them out. None is an absent value."""
    absent = pa.array([value is None for value in values], pa.bool_())
    match schema:
        case avro.UnionSchema():
            parts = [
                column(branch, [v[1] if v and v[0] == n else None for v in values])
                for n, branch in enumerate(schema.schemas)
            ]
            codes = pa.array([v[0] if v else 0 for v in values], pa.int8())
            return pa.UnionArray.from_sparse(codes, parts)
        case avro.RecordSchema() if absent.false_count:  # or a recursive one would never end
            parts = [
                column(field.type, [None if v is None else v[field.name] for v in values])
                for field in schema.fields
            ] or [pa.nulls(len(values))]
            return pa.StructArray.from_arrays(parts, list(map(str, range(len(parts)))), mask=absent)
        case avro.RecordSchema():
            return pa.nulls(len(values))
        case avro.ArraySchema():
            items = column(schema.items, [item for v in values for item in v or ()])
            return pa.ListArray.from_arrays(_edges(values), _single(items), mask=absent)
        case avro.MapSchema():
            keys = pa.array([key for v in values for key in v or ()], pa.string())
            items = column(schema.values, [item for v in values if v for item in v.values()])
            return pa.MapArray.from_arrays(_edges(values), keys, _single(items), mask=absent)
    if schema.type in ("bytes", "fixed"):
        return pa.StructArray.from_arrays([pa.array(values, pa.binary()).view(pa.string())], ["0"])
    return pa.array(values, PRIMITIVES[schema.type])


def default(schema: avro.Schema, given: Any) -> Any:
    """A field's default, as `read` would give it. That of a union is of its first branch."""
    match schema:
        case _ if given is None:
            return None
        case avro.UnionSchema():
            n, branch = next(pair for pair in enumerate(schema.schemas) if pair[1].type != "null")
            return n, default(branch, given)
        case avro.RecordSchema():
            return {f.name: default(f.type, given.get(f.name, f.default)) for f in schema.fields}
        case avro.ArraySchema():
            return [default(schema.items, item) for item in given]
        case avro.MapSchema():
            return {key: default(schema.values, item) for key, item in given.items()}
    return given.encode("latin-1") if schema.type in ("bytes", "fixed") else given


def _edges(values: Sequence[Any]) -> pa.Array:
    return pa.array(np.cumsum([0, *(len(value or ()) for value in values)]), pa.int32())


def _single(items: pa.Array) -> pa.Array:
    """A union of null and one other type is that type's column."""
    if pa.types.is_union(items.type) and items.type.num_fields == 2:
        typed = [part for part in map(items.field, range(2)) if part.type != pa.null()]
        return typed[0] if len(typed) == 1 else items
    return items
