"""Gives decoded Avro columns back the types that `Wire` took from them."""

from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from avro import schema as avro

TIME_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
DECIMAL_BYTES, DECIMAL_DIGITS = 16, 38


def meant(schema: avro.Schema, column: pa.Array) -> pa.Array:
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
        return decimals(column, scale)
    if logical == "uuid":
        texts = [str(UUID(bytes=v)) if v and len(v) == 16 else None for v in column.to_pylist()]
        return pa.array(texts, pa.string())
    return column


def decimals(column: pa.Array, scale: int) -> pa.Array:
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
