"""Turns many records at once into an Arrow batch, and back."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyruhvro
from arro3.io import write_ndjson
from pydantic_core import from_json

from schemas import json_columns
from schemas.records import Record, Version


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
        return self.decode_ended([value[skip:] + end for value in values])

    def decode_ended(self, bodies: list[bytes]) -> pa.RecordBatch:
        """Decodes bodies that END_BYTES have been added to."""
        try:
            batch = pyruhvro.deserialize_array(bodies, self._avsc)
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

    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        """Encodes a batch that has the record's columns.

        A record that the first schema can hold is written in it, for readers that know no other.
        """
        first, latest = self.record.versions[0], self.record.versions[-1]
        wide = _has_entries([batch[name] for name in self.record.added], len(batch))
        if first is latest or wide.all():
            return self._encode_as(latest, batch)
        narrow = batch.select(first.arrow.names)
        if not wide.any():
            return self._encode_as(first, narrow)
        parts = (first, narrow.filter(~wide)), (latest, batch.filter(wide))
        values = [iter(self._encode_as(*part)) for part in parts]
        return [next(values[is_wide]) for is_wide in wide.tolist()]

    @abstractmethod
    def _encode_as(self, version: Version, batch: pa.RecordBatch) -> list[bytes]: ...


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
        self._bodies = {version.header: AvroBodies(version.avsc) for version in record.versions}
        # A null is a zero byte, so with one for each field that it lacks, a body is of the latest.
        self._endings = {
            version.header: bytes(len(record.arrow) - len(version.arrow)) + AvroBodies.END_BYTES
            for version in record.versions
        }

    def _decode_all(self, values: Sequence[bytes]) -> pa.RecordBatch:
        size, endings = len(self.record.header), self._endings
        headers = {value[:size] for value in values}
        if strangers := headers - endings.keys():
            raise ValueError(
                f"not a {self.record.value} in Avro's single-object encoding: it starts with "
                f"{strangers.pop().hex()}, not {' or '.join(map(bytes.hex, endings))} "
                '(for JSON, set topics.format = "json"; for a registry\'s framing, registry.url; '
                "for records of your own, run `weakstream init`)"
            )
        if len(headers) == 1:
            return self._widened(self._bodies[headers.pop()].decode(values, skip=size))
        bodies = [value[size:] + endings[value[:size]] for value in values]
        return self._bodies[self.record.header].decode_ended(bodies)

    def _widened(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.num_columns == len(self.record.arrow):
            return batch
        return self.record.columns(**dict(zip(batch.schema.names, batch.columns, strict=True)))

    def _encode_as(self, version: Version, batch: pa.RecordBatch) -> list[bytes]:
        header = version.header
        chunks = pyruhvro.serialize_record_batch(batch, version.avsc, 1)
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
        unused = set(self.record.added).difference(*objects) if self.record.added else ()
        columns = {
            name: json_columns.column(field, objects)
            for name, field in zip(self.record.arrow.names, self.record.arrow, strict=True)
            if name not in unused
        }
        return self.record.columns(**columns)

    def _encode_as(self, version: Version, batch: pa.RecordBatch) -> list[bytes]:
        exact = pa.schema((f.name, json_columns.with_doubles(f.type)) for f in batch.schema)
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


def _has_entries(maps: list[pa.MapArray], count: int) -> Any:
    """Whether each row has an entry in any of these columns."""
    found = np.zeros(count, bool)
    for column in maps:
        if column.null_count < count:
            found |= np.diff(column.offsets.to_numpy()) > 0
    return found
