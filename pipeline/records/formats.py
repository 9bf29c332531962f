"""Which reader and writer each topic gets, as the settings say."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa

from pipeline.records.framing import Registered, framed
from pipeline.records.mapped import MappedReader
from pipeline.records.raw import RawRecord as RawRecord
from pipeline.records.registered import RegistryCodec
from pipeline.settings import OUTPUTS, Registry, Settings, kind_of
from schemas import AvroCodec, Codec, Decoded, JsonCodec, Record

if TYPE_CHECKING:
    from pipeline.records.registry import Registry as RegistryClient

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
REGISTERED = ("answers", *OUTPUTS)  # the subjects of features and labels are their producers'

type Reader = Callable[[Sequence[RawRecord]], Decoded]


def reader(settings: Settings, role: str) -> Reader:
    """Turns a topic's records into ours. It raises `Outage` while the registry is down."""
    if mapping := settings.mapping_of(role):
        return MappedReader(mapping, registered(settings, role))
    decode = _codec(settings, role, None).decode
    if _framed(settings):
        return lambda records: decode(framed(records, "value"))
    return lambda records: decode([record.value for record in records])


def codec(settings: Settings, role: str) -> Codec:
    """The codec for our own records. Encoding never needs the registry.

    With a registry, a process registers all of our schemas as it makes its first codec.
    """
    if role not in REGISTERED or not _framed(settings):
        return _codec(settings, role, None)
    return _codec(settings, role, _schema_ids(settings.registry, _subjects(settings))[role])


def check_subjects(settings: Settings) -> None:
    """Refuses what making a codec would, and registers nothing."""
    if _framed(settings):
        for role, subject in zip(REGISTERED, _subjects(settings), strict=True):
            registry(settings.registry).check(subject, RECORDS[role].avsc)


def keys(role: str, records: pa.RecordBatch) -> list[str]:
    """Kafka keys: an event's id, so that its records share a partition, or what a metric is of."""
    if role == "metrics":
        sources, names = records["source"].to_pylist(), records["name"].to_pylist()
        return [f"{source}/{name or ''}" for source, name in zip(sources, names, strict=True)]
    column = records["topic" if role == "dead_letters" else "id"]
    texts: list[str] = column.to_numpy(zero_copy_only=False).tolist()
    return texts


def registered(settings: Settings, role: str) -> Registered | None:
    """Finds the writers' schemas of a mapped topic, if there is a registry."""
    if not settings.registry.url:
        return None
    return registry(settings.registry).of_subject(f"{settings.topic(role)}-value")


@cache
def registry(access: Registry) -> RegistryClient:
    from pipeline.records.registry import Registry as RegistryClient  # only now a Kafka client

    return RegistryClient(access)


def _subjects(settings: Settings) -> tuple[str, ...]:
    return tuple(f"{settings.topic(role)}-value" for role in REGISTERED)


def _framed(settings: Settings) -> bool:
    return bool(settings.registry.url) and settings.topics.format == "avro"


def _codec(settings: Settings, role: str, schema_id: int | None) -> Codec:
    record = RECORDS[kind_of(role)]
    if _framed(settings):
        return RegistryCodec(record, registry(settings.registry), schema_id)
    return (JsonCodec if settings.topics.format == "json" else AvroCodec)(record)


@cache
def _schema_ids(access: Registry, subjects: tuple[str, ...]) -> dict[str, int]:
    return {
        role: registry(access).register(subject, RECORDS[role].avsc)
        for role, subject in zip(REGISTERED, subjects, strict=True)
    }
