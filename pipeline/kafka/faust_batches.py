"""Makes one Faust event of a whole fetch. This is the only file that uses Faust's private parts.

Used as documented, Faust spends half a millisecond on each record, acknowledges a record whose
agent raised, and writes outside its transactions. Here it assigns partitions and runs the agents,
and commits nothing.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import NoOffsetForPartitionError
from faust.app import base
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from pipeline.kafka.clients import Partition
from pipeline.kafka.runner import Fetch, Fetched
from pipeline.kafka.transactions import Membership

FRESH_MS = 5000  # an older word on where a partition ends says nothing of its lag
VISIBLE_SECONDS = 0.015  # for a commit's markers to reach its partitions


class Feeder(Protocol):
    async def next_events(self, consumer: "BatchConsumer") -> list[Fetch]:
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
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",  # a gap must be noticed, never skipped
            **self.app.consumer_options,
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
        """Reads these partitions from these offsets, and no others."""
        await self._thread.call_thread(_start_at, self._thread._ensure_consumer(), offsets)

    async def fetch(
        self, wait: float, only: Collection[Partition], awaited: Collection[Partition]
    ) -> Fetch:
        """Every partition being read, with its new records. If `only` names some, others wait.

        The `awaited` partitions have just been written to, and get a moment to show it.
        """
        consumer = self._thread._ensure_consumer()
        fetch: Fetch = await self._thread.call_thread(_fetch, consumer, wait, only, awaited)
        return fetch

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def commit(self, *args: Any, **kwargs: Any) -> bool:
        return False

    async def verify_all_partitions_active(self) -> None:
        """Faust would warn that nothing is being committed."""


class BatchTransport(driver.Transport):
    Consumer = BatchConsumer


async def _start_at(consumer: AIOKafkaConsumer, offsets: Mapping[Partition, int]) -> None:
    for tp in consumer.assignment():
        consumer.seek(tp, offsets.get(tp, 0))
        (consumer.resume if tp in offsets else consumer.pause)(tp)


async def _fetch(
    consumer: AIOKafkaConsumer,
    wait: float,
    only: Collection[Partition],
    awaited: Collection[Partition],
) -> Fetch:
    try:
        found = await consumer.getmany(*only, timeout_ms=0 if awaited else wait * 1000)
        # What aiokafka had prefetched is older than the last commit. Going on with that alone
        # would make each hop between stages take two cycles.
        unseen, deadline = set(awaited), time.monotonic() + VISIBLE_SECONDS
        while unseen and (left := deadline - time.monotonic()) > 0 and not _is_large(found):
            for tp, records in (await consumer.getmany(*only, timeout_ms=left * 1000)).items():
                found.setdefault(tp, []).extend(records)
                unseen.discard(tp)
    except NoOffsetForPartitionError:  # a new assignment, which has yet to be recovered
        return {}
    fetch: dict[Partition, Fetched] = {}
    assignment, now = consumer._subscription.subscription.assignment, time.time() * 1000
    for tp in sorted(assignment.tps):
        state = assignment.state_value(tp)
        if state.has_valid_position and not state.paused:
            is_fresh = state.lso is not None and now - state.timestamp < FRESH_MS
            lag = max(state.lso - state.position, 0) if is_fresh else None
            fetch[tp] = Fetched(found.get(tp, []), state.position, lag)
    # aiokafka asks without a partition whose records we have yet to take. On a backlog, that
    # request must not sit out the long poll that suits an idle worker.
    is_behind = any(fetched.lag for fetched in fetch.values())
    consumer._fetcher._fetch_max_wait_ms = 5 if is_behind else consumer._fetch_max_wait_ms
    return fetch


def _is_large(found: Mapping[Partition, list[Any]]) -> bool:
    """Whether a fetch is work enough for a cycle, so that waiting for more would gain nothing."""
    sizes = (len(records) * records[0].serialized_value_size for records in found.values())
    return sum(sizes) > 1_000_000
