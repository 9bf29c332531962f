"""Writes a few records, and returns only when Kafka has them."""

from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from pipeline.errors import Refusal
from pipeline.kafka import clients, topics
from pipeline.records import formats
from pipeline.settings import Settings

PATIENCE = 10_000  # milliseconds


class Outbox:
    """Several threads may send at once."""

    def __init__(self, settings: Settings, role: str) -> None:
        self._role, self._topic = role, settings.topic(role)
        self._codec = formats.codec(settings, role)
        tuning = {
            "message.timeout.ms": PATIENCE,
            "batch.size": topics.MODEST_BATCH,
            "queue.buffering.max.messages": 0,
        }
        self._producer = clients.producer(settings, tuning)

    def send(self, records: Iterable[Mapping[str, Any]]) -> None:
        batch = self._codec.record.batch(records)
        reports: list[KafkaError | None] = []
        try:
            keys = formats.keys(self._role, batch)
            for value, key in zip(self._codec.encode(batch), keys, strict=True):
                self._producer.produce(
                    self._topic, value, key, on_delivery=lambda error, _: reports.append(error)
                )
            while len(reports) < len(batch):
                self._producer.flush(0.1)
        except KafkaException as error:
            reports.append(error.args[0])
        for failure in filter(None, reports):
            raise Refusal(f"Kafka did not confirm a record for {self._topic}: {failure.str()}")
