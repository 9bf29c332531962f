"""Reads whole topics as they grow, for the desk and the dashboard."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from confluent_kafka import KafkaError, TopicPartition

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.clients import Partition
from pipeline.kafka.refusals import trying_to
from pipeline.settings import Settings

PATIENCE = 10.0  # seconds for which Kafka may send nothing while there is more to read


class Item(NamedTuple):
    role: str
    key: bytes | None
    timestamp: int
    value: bytes


class Feed:
    """The committed records of some topics, from their start. One thread at a time may use it."""

    def __init__(self, settings: Settings, roles: Sequence[str]) -> None:
        self._roles = {settings.topic(role): role for role in roles}
        admin = clients.admin(settings)
        self._behind = {p for topic in self._roles for p in clients.partitions(admin, topic)}
        self._ends: dict[Partition, int] = {}
        reading = {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
        self._consumer = clients.consumer(settings, reading | {"fetch.wait.max.ms": 250})
        # If 0 is gone, it resets. A new client takes half a second to look up OFFSET_BEGINNING.
        self._consumer.assign([TopicPartition(*partition, 0) for partition in self._behind])

    @property
    def caught_up(self) -> bool:
        """Whether the last poll finished a lap of the partitions. The next begins another."""
        return not self._behind

    def poll(self, seconds: float) -> list[Item]:
        """What arrives in this time, which may be nothing."""
        if self.caught_up:
            self._ends.clear()
        items = []
        for message in clients.consume(self._consumer, 2000, seconds):
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise Refusal(f"cannot read from Kafka: {error.str()}")
            partition, offset = clients.position(message)
            if error or offset + 1 >= self._end(partition):
                self._behind.discard(partition)
            else:
                self._behind.add(partition)
            if not error and (value := message.value()) is not None:
                role = self._roles[partition[0]]
                items.append(Item(role, message.key(), message.timestamp()[1], value))
        return items

    def drain(self) -> Iterator[list[Item]]:
        """Everything up to the end of each topic."""
        heard_at = time.monotonic()
        while (items := self.poll(0.02)) or not self.caught_up:
            if items:
                yield items
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > PATIENCE:
                raise Refusal(f"Kafka has stopped sending {', '.join(self._roles)}")
            if self.caught_up:
                return

    def close(self) -> None:
        self._consumer.close()

    def _end(self, partition: Partition) -> int:
        """Where it ended as this lap came to it. Waiting for EOF is not enough: it needs a lull."""
        if partition not in self._ends:
            where = TopicPartition(*partition)
            _, self._ends[partition] = self._consumer.get_watermark_offsets(where, cached=True)
        return self._ends[partition]


def last_values(settings: Settings, role: str, offsets: int) -> list[bytes]:
    """The records among the last so many offsets of each of a topic's partitions."""
    deadline = time.monotonic() + PATIENCE

    def check() -> None:
        if time.monotonic() > deadline:
            raise Refusal(f"Kafka has stopped sending {settings.topic(role)}")

    with trying_to("read from Kafka"):
        wanted = clients.partitions(clients.admin(settings), settings.topic(role))
        ends = {where: span[-offsets:] for where, span in clients.spans(settings, wanted).items()}
        return [message.value() or b"" for message in clients.read(settings, ends, check)]
