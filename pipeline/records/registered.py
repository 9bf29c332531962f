"""Our own records in a Schema Registry's framing."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from pipeline.records.framing import (
    CONFLUENT_BYTES,
    Registered,
    confluent_header,
    group,
    heads,
    schema_id_in,
)
from schemas import AvroCodec, Decoded, Record
from schemas.codecs import decode_apart


class RegistryCodec(AvroCodec):
    """Reads every registered version of a record, and single objects too.

    It writes with `schema_id`, or single objects if it has none.
    """

    def __init__(self, record: Record, registered: Registered, schema_id: int | None) -> None:
        super().__init__(record)
        self._registered = registered
        self._header = None if schema_id is None else confluent_header(schema_id)

    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        """Always in the latest schema, which a reader gets from the registry by its id."""
        if self._header is None:
            return super().encode(batch)
        return self._encode_as(self.record.versions[-1]._replace(header=self._header), batch)

    def decode(self, values: Sequence[bytes]) -> Decoded:
        versions = group(heads(values))
        if len(versions) <= 1:
            return self._version(versions[0][0] if versions else b"", values)
        batches, kept, faults = [], [], dict[int, str]()
        for head, places in versions:
            batch, errors = self._version(head, [values[n] for n in places])
            faults |= {int(places[index]): cause for index, cause in errors.items()}
            batches.append(batch)
            kept.append(np.delete(places, list(errors)))
        order = np.concatenate(kept).argsort()
        return Decoded(pa.concat_batches(batches).take(order), dict(sorted(faults.items())))

    def _version(self, head: bytes, values: Sequence[bytes]) -> Decoded:
        if head == self._header:
            bodies = self._bodies[self.record.header]
            return decode_apart(partial(bodies.decode, skip=CONFLUENT_BYTES), values)
        if (schema_id := schema_id_in(head)) is None:
            return super().decode(values)
        try:
            writer = self._registered.avro(schema_id)
            batch, errors = writer.decode(values, len(head))
            tree, own = writer.tree(batch), self.record.arrow
            columns = [self._column(f, list(tree.find([f.name])), len(batch)) for f in own]
        except ValueError as error:
            return Decoded(self.record.batch([]), dict.fromkeys(range(len(values)), str(error)))
        return _sound(pa.RecordBatch.from_arrays(columns, schema=own), errors, len(values))

    def _column(self, field: pa.Field, found: list[pa.Array], count: int) -> pa.Array:
        if field.name in self.record.added:  # a producer may have a field of its own so named
            found = [column for column in found if _is_map_of(column.type, field.type.item_type)]
        if not found and (field.nullable or not count):
            return pa.nulls(count, field.type)
        if not found and field.name == "features":
            return pa.repeat(pa.scalar([], field.type), count)
        try:
            [column] = found
            if pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("ms", column.type.tz), safe=False)
            if pa.types.is_list(column.type) or pa.types.is_map(column.type):
                column = column.cast(field.type, safe=False)
            return column.cast(field.type)
        except ValueError, TypeError, NotImplementedError:
            raise ValueError(
                f"its schema has no field {field.name!r} like that of a {self.record.value}; "
                "for records of your own, run `weakstream init` to write a mapping"
            ) from None


def _is_map_of(kind: pa.DataType, items: pa.DataType) -> bool:
    """Numbers and booleans will do for any single value."""
    if not pa.types.is_map(kind):
        return False
    widens = pa.types.is_primitive(kind.item_type) and not pa.types.is_list(items)
    return bool(widens or kind.item_type == items)


def _sound(batch: pa.RecordBatch, errors: dict[int, str], count: int) -> Decoded:
    """Refuses the records that lack a required value, or hold text that is not UTF-8."""

    def check(rows: pa.RecordBatch) -> pa.RecordBatch:
        # A slice's lists still hold their neighbours' text, so it is copied.
        rows = rows if len(rows) == len(batch) else pa.concat_batches([rows, batch[:0]])
        for field, column in zip(rows.schema, rows.columns, strict=True):
            if column.null_count and not field.nullable:
                raise ValueError(f"field {field.name!r} is missing")
            column.validate(full=True)
        return rows

    good, more = decode_apart(check, batch)
    places = np.delete(np.arange(count), list(errors))
    return Decoded(good, errors | {int(places[index]): cause for index, cause in more.items()})
