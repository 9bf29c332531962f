"""Which schema wrote a record, as its first bytes or its headers say."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol
from uuid import UUID

import numpy as np

from pipeline.records.avro.writer import Writer
from pipeline.records.raw import RawRecord

CONFLUENT, CONFLUENT_BYTES = b"\0", 5  # then the schema's id, big-endian
BY_GUID, BY_GUID_BYTES = b"\1", 17
SINGLE_OBJECT, SINGLE_OBJECT_BYTES = b"\xc3\x01", 10  # then the schema's fingerprint

type SchemaId = int | UUID


class Registered(Protocol):
    """Writers' schemas by their ids. Each raises ValueError for an id that it cannot use."""

    def avro(self, schema_id: SchemaId) -> Writer: ...

    def protobuf(self, schema_id: SchemaId) -> Callable[[bytes], Any]: ...


class WrongFormat(ValueError):
    def __init__(self, schema_id: SchemaId, form: str) -> None:
        super().__init__(f'schema id {schema_id} is {form.upper()}; set format = "{form}"')
        self.form = form


def confluent_header(schema_id: int) -> bytes:
    return CONFLUENT + schema_id.to_bytes(4)


def framed(records: Sequence[RawRecord], part: str) -> list[Any]:
    """Each one's `key` or `value`, behind its schema's id if a header carries that."""
    name, found = f"__{part}_schema_id", [getattr(record, part) for record in records]
    for index, record in enumerate(records):
        for header, schema_id in record.headers:
            if header == name and schema_id and found[index] is not None:
                found[index] = schema_id + getattr(record, part)
    return found


def head_of(value: bytes) -> bytes:
    """The bytes that name its schema, if a registry framed it."""
    return value[: BY_GUID_BYTES if value[:1] == BY_GUID else CONFLUENT_BYTES]


def heads(values: Sequence[Any]) -> list[Any]:
    """`head_of` each, with no call for each unless there is a GUID among them."""
    found = [value and value[:CONFLUENT_BYTES] for value in values]
    if any(head and head[:1] == BY_GUID for head in set(found)):
        return [value and head_of(value) for value in values]
    return found


def schema_id_in(head: bytes) -> SchemaId | None:
    """
    >>> schema_id_in(confluent_header(7)), schema_id_in(b"{}")
    (7, None)
    """
    if (head[:1], len(head)) == (CONFLUENT, CONFLUENT_BYTES):
        return int.from_bytes(head[1:])
    return UUID(bytes=head[1:]) if (head[:1], len(head)) == (BY_GUID, BY_GUID_BYTES) else None


def required_id(head: bytes) -> SchemaId:
    if (found := schema_id_in(head)) is None:
        raise ValueError(
            f"not framed by a Schema Registry: it starts with {head.hex() or 'nothing'}, "
            "not 00 (for bare records, set schema_file in the mapping)"
        )
    return found


class Version(NamedTuple):
    """The values that one schema wrote, and where they are in their batch."""

    writer: Writer
    skip: int
    values: Sequence[bytes]
    places: Any


class Writers:
    """With a `known` schema, Avro is bare or single objects; else a registry framed it."""

    def __init__(self, known: Writer | None, registered: Registered | None) -> None:
        self._known, self._registered = known, registered
        self._header = SINGLE_OBJECT + known.schema.fingerprint() if known else None

    def sort(self, values: Sequence[Any], faults: dict[int, str]) -> Iterator[Version]:
        """Leaves out None, and puts in `faults` the values that have no usable schema."""
        if header := self._header:
            size = SINGLE_OBJECT_BYTES
            starts = [v if v is None else v[:size] == header for v in values]
        else:
            starts = heads(values)
        for head, places in group(starts):
            if head is None:
                continue
            try:
                writer, skip = self._writer(head)
            except ValueError as error:
                for index in places.tolist():
                    faults.setdefault(index, str(error))
                continue
            some = values if len(places) == len(values) else [values[n] for n in places.tolist()]
            yield Version(writer, skip, some, places)

    def _writer(self, head: Any) -> tuple[Writer, int]:
        if self._known:
            return self._known, SINGLE_OBJECT_BYTES if head else 0
        assert self._registered
        return self._registered.avro(required_id(head)), len(head)


def protobuf_parser(registered: Registered) -> Callable[[bytes], Any]:
    """Of messages that a registry framed."""
    parsers: dict[bytes, Callable[[bytes], Any]] = {}

    def parse(value: bytes) -> Any:
        if (head := head_of(value)) not in parsers:
            parsers[head] = registered.protobuf(required_id(head))
        return parsers[head](value[len(head) :])

    return parse


def group(keys: list[Any]) -> list[tuple[Any, Any]]:
    """Each different key, with the indices that have it."""
    if not keys or keys.count(keys[0]) == len(keys):
        return [(key, np.arange(len(keys))) for key in keys[:1]]
    places: dict[Any, list[int]] = {}
    for index, key in enumerate(keys):
        places.setdefault(key, []).append(index)
    return [(key, np.array(found)) for key, found in places.items()]
