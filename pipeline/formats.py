"""Which reader and writer each topic gets, as the settings say."""

from collections.abc import Callable, Sequence
from typing import Protocol

import pyarrow as pa

from pipeline.settings import Settings
from schemas import AvroCodec, Codec, Decoded, JsonCodec, Record

RECORDS = {
    "features": Record.FEATURE,
    "labels": Record.LABEL,
    "answers": Record.LABEL,
    "predictions": Record.PREDICTION,
    "queries": Record.QUERY,
    "closures": Record.CLOSURE,
    "dead_letters": Record.DEAD_LETTER,
    "metrics": Record.METRIC,
}


class RawRecord(Protocol):
    """A Kafka record, as aiokafka gives it."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


Reader = Callable[[Sequence[RawRecord]], Decoded]


def codec(settings: Settings, role: str) -> Codec:
    """The codec for our own records on a topic."""
    kind = JsonCodec if settings.topics.format == "json" else AvroCodec
    return kind(RECORDS[role])


def keys(role: str, records: pa.RecordBatch) -> list[str]:
    """Kafka keys: an event's id, so that its records share a partition, or what a metric is of."""
    if role == "metrics":
        sources, names = records["source"].to_pylist(), records["name"].to_pylist()
        return [f"{source}/{name or ''}" for source, name in zip(sources, names, strict=True)]
    column = records["topic" if role == "dead_letters" else "id"]
    texts: list[str] = column.to_numpy(zero_copy_only=False).tolist()
    return texts


def reader(settings: Settings, role: str) -> Reader:
    """Turns an input topic's records into our features or labels."""
    decode = codec(settings, role).decode
    return lambda records: decode([record.value for record in records])
