"""Makes one Faust event of a whole fetch. This is the only file that uses Faust's private parts.

Used as documented, Faust spends half a millisecond on each record, acknowledges a record whose
agent raised, and writes outside its transactions. Here it assigns partitions and runs the agents,
and commits nothing.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any, Protocol

import aiokafka.util
import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.app import base
from faust.tables import TableManager
from faust.types import TP, ConsumerMessage

from pipeline.kafka.clients import Partition
from pipeline.runtime import fetching
from pipeline.runtime.fetching import Fetch, Wanted
from pipeline.runtime.transactions import Membership

# Faust's driver imports this name, which aiokafka has dropped. Only Faust's producer would call it,
# and we start none.
aiokafka.util.parse_kafka_version = None
from faust.transport.drivers import aiokafka as driver  # noqa: E402


class Feeder(Protocol):
    async def next_events(self, consumer: BatchConsumer) -> list[Fetch]:
        """The events to deliver next. Each goes to the agent of its first partition's topic."""


class BatchApp(faust.App):
    """An app with no producer, web server, tables or files."""

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False
        enable_sensors = False
        enable_web = False

    def __init__(self, group: str, feeder: Feeder, consumer_options: Mapping[str, Any]) -> None:
        self.feeder, self.consumer_options = feeder, consumer_options
        super().__init__(
            group,
            broker="aiokafka://",
            topic_disable_leader=True,
            stream_wait_empty=False,
            TableManager=NoTables,
        )

    def batches(self, *topics: str) -> faust.TopicT:
        return self.topic(*topics, schema=AsFetched(), acks=False)

    @property
    def membership(self) -> Membership:
        coordinator = self.consumer._thread._consumer._coordinator  # type: ignore[attr-defined]
        return Membership(self.conf.id, coordinator.generation, coordinator.member_id)

    async def check_membership(self) -> None:
        thread = self.consumer._thread  # type: ignore[attr-defined]
        await thread.call_thread(fetching.check_membership, thread._consumer)

    def _new_transport(self) -> Any:
        return BatchTransport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        pass


class NoTables(TableManager):
    async def on_start(self) -> None:
        """As Faust's, less a second of sleep for tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class AsFetched(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **ignored: Any) -> Any:
        return message.value


class BatchThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        assert isinstance(self.app, BatchApp)
        return AIOKafkaConsumer(
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            **fetching.OPTIONS | dict(self.app.consumer_options),
        )


class BatchConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> BatchThread:
        return BatchThread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Any]]:
        assert isinstance(self.app, BatchApp)
        # Faust empties the agents' queues as a rebalance ends, so nothing may be in them before.
        while self.app.rebalancing and not self.should_stop:
            await asyncio.sleep(0.01)
        for fetch in await self.app.feeder.next_events(self):
            tp = TP(*next(iter(fetch)))
            fields: dict[str, Any] = dict.fromkeys(("headers", "key", "checksum"))
            fields |= dict.fromkeys(("offset", "timestamp", "timestamp_type"), 0)
            # Faust drops an event whose generation has ended.
            fields |= {"value": fetch, "generation_id": self.app.consumer_generation_id}
            yield tp, ConsumerMessage(*tp, serialized_value_size=0, **fields)

    async def start_at(self, offsets: Mapping[Partition, int]) -> None:
        await self._thread.call_thread(fetching.start_at, self._thread._ensure_consumer(), offsets)

    async def fetch(self, wanted: Wanted) -> Fetch:
        consumer = self._thread._ensure_consumer()
        fetch: Fetch = await self._thread.call_thread(fetching.fetch, consumer, wanted)
        return fetch

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def commit(self, *args: Any, **kwargs: Any) -> bool:
        return False

    async def verify_all_partitions_active(self) -> None:
        """Faust would warn that nothing is being committed."""


class BatchTransport(driver.Transport):
    Consumer = BatchConsumer
