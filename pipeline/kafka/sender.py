"""Writes records into the input topics, for `send` and `replay --publish`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, Message, Producer

from pipeline.console import counting
from pipeline.errors import Refusal
from pipeline.kafka import clients, creation, topics
from pipeline.kafka.refusals import trying_to
from pipeline.settings import Settings

PATIENCE = 30_000  # milliseconds that a record may wait for its broker


class Parcel(NamedTuple):
    role: str
    records: list[dict[str, Any]]
    """Each has a `value`, and may have a `key`, `headers`, `partition` and `timestamp`."""


def send(
    settings: Settings, roles: Sequence[str], parcels: Iterable[Parcel], total: int
) -> dict[str, int]:
    """Returns how many records each role got, once Kafka has all. `total` is the first role's."""
    admin = clients.admin(settings)
    if not topics.partition_counts(admin, settings).keys() >= set(roles):
        creation.create(admin, settings)
    partitions = topics.partition_counts(admin, settings)
    limits = topics.size_limits(admin, names := [settings.topic(role) for role in roles])

    def fail(error: KafkaError | None, message: Message) -> None:
        if error:
            raise Refusal(f"Kafka did not take a record for {message.topic()}: {error.str()}")

    tuning = {
        "on_delivery": fail,
        "delivery.report.only.error": True,
        "message.timeout.ms": PATIENCE,
        "message.max.bytes": 10**9,  # the topic's limit decides
        "queue.buffering.max.kbytes": 64 * 1024,
        "batch.size": topics.batch_bytes(limits.get(name, topics.MODEST_BATCH) for name in names),
    }
    producer, sent = clients.producer(settings, tuning), dict.fromkeys(roles, 0)
    with trying_to("write to Kafka"), counting("Records", total) as advance:
        for role, records in (parcel for parcel in parcels if parcel.records):
            _produce(producer, settings.topic(role), partitions[role], records)
            sent[role] += len(records)
            advance(len(records) if role == roles[0] else 0)
        while producer.flush(0.2):  # in short waits, so that Ctrl-C is heard
            pass
    return sent


def _produce(producer: Producer, topic: str, count: int, records: list[dict[str, Any]]) -> None:
    for record in records:
        if "partition" in record:  # a topic with fewer still keeps each partition's order
            record["partition"] %= count
        while True:
            try:
                producer.produce(topic, **record)
                break
            except BufferError:
                producer.poll(0.01)
    producer.poll(0)
