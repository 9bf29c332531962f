"""Reads whole topics as they grow, for the desk and the dashboard."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.clients import Partition
from pipeline.kafka.refusals import trying_to
from pipeline.settings import Settings

PATIENCE = 10.0  # seconds for which Kafka may send nothing while there is more to read
PROBE_EVERY, PROBE_PATIENCE = 4.0, 5.0  # a consumer says nothing when the brokers have gone
SAMPLE_BYTES, FEW_OFFSETS = 8 * 2**20, 50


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
        self._bootstrap, self._probe_at = settings.kafka.bootstrap, 0.0
        self.brokers_down: list[int] = []
        """Those that have a replica of the first topic, and have left the cluster."""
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
        if time.monotonic() >= self._probe_at:
            self._probe()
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

    def _probe(self) -> None:
        try:
            cluster = self._consumer.list_topics(next(iter(self._roles)), PROBE_PATIENCE)
        except KafkaException:
            raise Refusal(f"the Kafka broker at {self._bootstrap} does not answer") from None
        partitions = (p for topic in cluster.topics.values() for p in topic.partitions.values())
        self.brokers_down = sorted(
            {n for p in partitions for n in p.replicas} - set(cluster.brokers)
        )
        self._probe_at = time.monotonic() + PROBE_EVERY

    def _end(self, partition: Partition) -> int:
        """Where it ended as this lap came to it. Waiting for EOF is not enough: it needs a lull."""
        if partition not in self._ends:
            where = TopicPartition(*partition)
            _, self._ends[partition] = self._consumer.get_watermark_offsets(where, cached=True)
        return self._ends[partition]


class Sampler:
    """Reads a few records from each partition of a topic, as it is now."""

    def __init__(self, settings: Settings, role: str) -> None:
        self._settings, self._topic = settings, settings.topic(role)
        with trying_to(f"read {self._topic}"):
            self._held = clients.spans(
                settings, clients.partitions(clients.admin(settings), self._topic)
            )
        self._taken = {where: span.stop for where, span in self._held.items()}

    def newest(self, count: int) -> list[clients.Raw]:
        """The last so many offsets in all, but at most half of a topic that is not tiny."""
        total = sum(map(len, self._held.values()))
        share = min(count, max(total // 2, FEW_OFFSETS)) / max(total, 1)
        wanted = {p: span[len(span) - self._part(span, share) :] for p, span in self._held.items()}
        self._taken = {where: span.start for where, span in wanted.items()}
        return self._read(wanted)

    def earlier(self, moment: int, count: int) -> list[clients.Raw]:
        """From that time on, or as near to it as leaves them all before the `newest`."""
        with trying_to(f"read {self._topic}"):
            starts = clients.offsets_at(self._settings, moment, self._held)
        share, wanted = count / max(sum(map(len, self._held.values())), 1), {}
        for where, span in self._held.items():
            stop = min(starts[where] + (size := self._part(span, share)), self._taken[where])
            wanted[where] = range(max(stop - size, span.start), stop)
        return self._read(wanted)

    @staticmethod
    def _part(span: range, share: float) -> int:
        """A transaction's marker takes an offset too, so it is never just one."""
        return min(max(round(share * len(span)), 4), len(span))

    def _read(self, wanted: dict[Partition, range]) -> list[clients.Raw]:
        deadline, room, records = time.monotonic() + PATIENCE, SAMPLE_BYTES, []

        def check() -> None:
            if time.monotonic() > deadline:
                raise Refusal(f"Kafka has stopped sending {self._topic}")

        with (
            trying_to(f"read {self._topic}"),
            closing(clients.read(self._settings, wanted, check)) as found,
        ):
            for message in (message for message in found if message.value() is not None):
                records.append(clients.raw(message))
                if (room := room - len(message)) < 0:
                    break
        return records
