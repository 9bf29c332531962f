"""Turns many records at once into an Arrow batch, and back."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, NamedTuple

import pyarrow as pa
import pyruhvro
from arro3.io import write_ndjson
from pydantic_core import from_json

from schemas.records import Record


class Decoded(NamedTuple):
    """The good records in order, and why each of the others, by its index, was refused."""

    batch: pa.RecordBatch
    errors: dict[int, str]


def decode_apart(
    decode: Callable[[Sequence[Any]], pa.RecordBatch], values: Sequence[Any]
) -> Decoded:
    """Runs a decoder that fails as a whole, halving the batch until each bad value is alone."""
    batches: list[pa.RecordBatch] = []
    errors: dict[int, str] = {}
    untried = [(0, len(values))]
    while untried:
        start, stop = untried.pop()
        try:
            batches.append(decode(values[start:stop]))
        except ValueError as error:
            if stop - start <= 1:
                errors[start] = str(error)
            else:
                untried += [(middle := (start + stop) // 2, stop), (start, middle)]
    batches = batches or [decode(values[:0])]
    return Decoded(batches[0] if len(batches) == 1 else pa.concat_batches(batches), errors)


class AvroBodies:
    """Decodes bare Avro records of one schema, and checks what the decoder itself does not."""

    # The decoder ignores trailing bytes. So each record gets one more field, which reads as
    # END only if the record stopped exactly where it should.
    END, END_BYTES = 0x5EA1ED, b"\xda\x87\xf5\x05"

    def __init__(self, avsc: str, check_text: bool = True) -> None:
        schema, self._check_text = json.loads(avsc), check_text
        schema["fields"].append({"name": "weakstream_end", "type": "long"})
        self._avsc = json.dumps(schema)

    def decode(self, values: Sequence[bytes], skip: int) -> pa.RecordBatch:
        """Decodes each value from byte `skip` on. Raises ValueError if any is bad."""
        end = self.END_BYTES
        try:
            batch = pyruhvro.deserialize_array([v[skip:] + end for v in values], self._avsc)
            if self._check_text:
                batch.validate(full=True)  # the decoder takes any bytes for UTF-8
        except ValueError as error:
            raise ValueError(f"damaged Avro: {error}") from error
        if (batch["weakstream_end"].to_numpy() != self.END).any():
            raise ValueError("damaged Avro: the record does not end where its schema does")
        return batch.drop_columns("weakstream_end")


class Codec(ABC):
    """One kind of record in one wire format."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def decode(self, values: Sequence[bytes]) -> Decoded:
        """Decodes what it can; a bad value never costs the others."""
        return decode_apart(self._decode_all, values)

    @abstractmethod
    def _decode_all(self, values: Sequence[bytes]) -> pa.RecordBatch: ...

    @abstractmethod
    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        """Encodes a batch that has the record's columns."""


class AvroCodec(Codec):
    """Avro's single-object encoding.

    >>> codec = AvroCodec(Record.LABEL)
    >>> [value] = codec.encode(Record.LABEL.batch([{"id": "a", "timestamp": 1, "label": "ok"}]))
    >>> decoded = codec.decode([b"junk", value])
    >>> decoded.batch["label"].to_pylist(), list(decoded.errors)
    (['ok'], [0])
    """

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.header = record.header
        self._bodies = AvroBodies(record.avsc)

    def _decode_all(self, values: Sequence[bytes]) -> pa.RecordBatch:
        size = len(self.header)
        if strangers := {value[:size] for value in values} - {self.header}:
            raise ValueError(
                f"not a {self.record.value} in Avro's single-object encoding: it starts with "
                f"{strangers.pop().hex()}, not {self.header.hex()} "
                '(for JSON, set topics.format = "json"; for a registry\'s framing, registry.url; '
                "for records of your own, run `weakstream init`)"
            )
        return self._bodies.decode(values, skip=size)

    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        header = self.header
        chunks = pyruhvro.serialize_record_batch(batch, self.record.avsc, 1)
        return [header + body for chunk in chunks for body in chunk.to_pylist()]


class JsonCodec(Codec):
    """One JSON object a record. A missing number is null; NaN is read too.

    >>> codec = JsonCodec(Record.FEATURE)
    >>> codec.decode([b'{"id": 7, "timestamp": 1, "features": [1, "red"]}']).errors
    {0: "field 'features': Could not convert 'red' with type str: tried to convert to double"}
    """

    def _decode_all(self, values: Sequence[bytes]) -> pa.RecordBatch:
        try:
            objects = [from_json(value, cache_strings="keys") for value in values]
        except ValueError as error:
            raise ValueError(f"not JSON: {error}") from error
        if not {dict}.issuperset(map(type, objects)):
            raise ValueError("not a JSON object")
        columns = [
            _column(field, [found.get(name) for found in objects])
            for name, field in zip(self.record.arrow.names, self.record.arrow, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self.record.arrow)

    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        exact = pa.schema((field.name, _with_doubles(field.type)) for field in batch.schema)
        write_ndjson(batch.cast(exact), lines := io.BytesIO(), explicit_nulls=True)
        return lines.getvalue().splitlines()


def as_dicts(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """The batch's records as plain Python values."""
    rows: list[dict[str, Any]] = batch.to_pylist()
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_map(column.type) and column.null_count < len(rows):
            for row in rows:
                if row[name] is not None:
                    row[name] = dict(row[name])
    return rows


def _column(field: pa.Field, values: list[Any]) -> pa.Array:
    """One field of many JSON objects. Whole numbers count as text, as ids and labels often are."""
    kinds = set(map(type, values))
    if field.type == pa.string() and int in kinds:
        values = [str(value) if type(value) is int else value for value in values]
    elif pa.types.is_map(field.type) and not kinds <= {dict, NoneType}:
        # Arrow would take a list of pairs, and aborts the process if one of them is null.
        raise ValueError(f"field {field.name!r} must be an object")
    try:
        column = pa.array(values, _with_doubles(field.type)).cast(field.type, safe=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"field {field.name!r}: {error}") from error
    if column.null_count and not field.nullable:
        raise ValueError(f"field {field.name!r} is missing")
    return column


def _with_doubles(kind: pa.DataType) -> pa.DataType:
    """JSON's numbers are doubles. As float32, Arrow would write fewer digits and refuse 2²⁴ + 1."""
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _with_doubles(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_with_doubles(kind.value_type))
    return pa.float64() if kind == pa.float32() else kind
