"""librdkafka's mock cluster as a broker inside this process, for the demo and quick tests.

It keeps only 5 MiB a partition and enforces no transaction, so it proves nothing about delivery.
"""

from collections.abc import Collection, Mapping
from copy import replace
from typing import Any

from confluent_kafka import Producer

from pipeline.kafka.clients import TIMEOUT, Partition
from pipeline.kafka.connection import QUIET
from pipeline.kafka.group import Group
from pipeline.settings import Settings


class EmbeddedGroup(Group):
    """Starts the broker on loopback. Use `settings`, which point at it."""

    def __init__(self, settings: Settings) -> None:
        self._host = Producer({"test.mock.num.brokers": 1, **QUIET})
        [broker] = self._host.list_topics(timeout=TIMEOUT).brokers.values()
        kafka = type(settings.kafka)(bootstrap=f"{broker.host}:{broker.port}")
        super().__init__(replace(settings, kafka=kafka))
        for role in settings.roles():
            self._host.list_topics(settings.topic(role), TIMEOUT)  # asking creates it

    def topic_ids(self, roles: Collection[str] = ()) -> dict[str, str]:
        return {}

    def size_limits(self) -> dict[str, int]:
        return {}

    def consumer_options(self) -> dict[str, Any]:
        # Its transaction markers have no checksum, and new records do not end a waiting fetch.
        return super().consumer_options() | {"check_crcs": False, "fetch_max_wait_ms": 10}

    def members(self) -> set[str]:
        return set()

    def last_writers(self, partitions: Collection[Partition]) -> dict[Partition, str]:
        return {}

    def trim(self, checkpoints: Mapping[Partition, int]) -> None:
        pass
