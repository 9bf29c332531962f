"""Which schema wrote an Avro record, as its first bytes say."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.records.writer import Writer

CONFLUENT, CONFLUENT_BYTES = b"\0", 5  # then the schema's id, big-endian
SINGLE_OBJECT, SINGLE_OBJECT_BYTES = b"\xc3\x01", 10  # then the schema's fingerprint


def confluent_header(schema_id: int) -> bytes:
    return CONFLUENT + schema_id.to_bytes(4)


class Version(NamedTuple):
    """The values that one schema wrote, and where they are in their batch."""

    writer: Writer
    skip: int
    values: Sequence[bytes]
    places: Any


class Writers:
    """With a `known` schema, records are bare or single objects; else a registry framed them."""

    def __init__(self, known: Writer | None, registered: Callable[[int], Writer] | None) -> None:
        self._known, self._registered = known, registered
        self._header = SINGLE_OBJECT + known.schema.fingerprint() if known else None

    def sort(self, values: Sequence[Any], faults: dict[int, str]) -> Iterator[Version]:
        """Leaves out None, and puts in `faults` the values that have no usable schema."""
        if header := self._header:
            size = SINGLE_OBJECT_BYTES
            heads = [v if v is None else v[:size] == header for v in values]
        else:
            heads = [v and v[:CONFLUENT_BYTES] for v in values]
        for head, places in group(heads):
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
        if len(head) < CONFLUENT_BYTES or not head.startswith(CONFLUENT):
            raise ValueError(
                f"not framed by a Schema Registry: it starts with {head.hex() or 'nothing'}, "
                "not 00 (for bare Avro, set schema_file in the mapping)"
            )
        return self._registered(int.from_bytes(head[1:])), CONFLUENT_BYTES


def group(keys: list[Any]) -> list[tuple[Any, Any]]:
    """Each different key, with the indices that have it."""
    if not keys or keys.count(keys[0]) == len(keys):
        return [(key, np.arange(len(keys))) for key in keys[:1]]
    places: dict[Any, list[int]] = {}
    for index, key in enumerate(keys):
        places.setdefault(key, []).append(index)
    return [(key, np.array(found)) for key, found in places.items()]
