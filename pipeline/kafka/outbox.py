"""Writes a few records, and returns only when Kafka has them."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from pipeline.errors import Refusal
from pipeline.kafka import clients, topics
from pipeline.records import formats
from pipeline.settings import Settings

PATIENCE = 10_000  # milliseconds


class Outbox:
    """Several threads may send at once."""

    def __init__(self, settings: Settings, role: str, give_up: bool = True) -> None:
        """If it never gives up, no record is in doubt, so none need be sent twice."""
        self._role, self._topic = role, settings.topic(role)
        self._codec = formats.codec(settings, role)
        tuning = {
            "message.timeout.ms": PATIENCE if give_up else 0,
            "batch.size": topics.MODEST_BATCH,
            "queue.buffering.max.messages": 0,
        }
        self._producer = clients.producer(settings, tuning)

    def send(self, records: Iterable[Mapping[str, Any]]) -> None:
        receipts = self.post(records)
        while not all(receipt.done() for receipt in receipts):
            self._producer.flush(0.1)
        for receipt in receipts:
            receipt.result()

    def post(self, records: Iterable[Mapping[str, Any]]) -> list[Future[None]]:
        """Returns at once. Each record's receipt is settled by a later `poll`."""
        batch, receipts = self._codec.record.batch(records), []
        for value, key in zip(
            self._codec.encode(batch), formats.keys(self._role, batch), strict=True
        ):
            receipts.append(receipt := Future[None]())
            try:
                self._producer.produce(
                    self._topic, value, key, on_delivery=partial(self._settle, receipt)
                )
            except KafkaException as error:
                self._settle(receipt, error.args[0])
        return receipts

    def poll(self) -> None:
        self._producer.poll(0)

    def _settle(self, receipt: Future[None], error: KafkaError | None, message: Any = None) -> None:
        if error:
            cause = f"Kafka did not confirm a record for {self._topic}: {error.str()}"
            receipt.set_exception(Refusal(cause))
        else:
            receipt.set_result(None)
