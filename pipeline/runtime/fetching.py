"""One cycle's input from aiokafka: as fresh as it can be, and on a backlog as large as is useful.

Only this file and `unpacking` use the private parts of aiokafka's consumer.
"""

import time
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError

from pipeline.kafka.clients import Partition
from pipeline.runtime import unpacking

FRESH_MS = 5000  # an older word on where a partition ends does not show that it is caught up
HELD_WAIT_MS = 20
TOP_UP_SECONDS = 0.005  # for one more request to a broker nearby
VISIBLE_SECONDS = 0.015  # for a commit's markers to reach its partitions
FULL_RECORDS, FULL_BYTES = 40_000, 6 * 2**20  # a cycle's work on a backlog, once decompressed
MOST_FULL = 2  # times that; the rest of a fetch waits
LEAST_SHARE, FIRST_SHARE, MOST_BYTES = 2**15, 2**18, 2**23  # asked of a partition, and in all

OPTIONS = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",  # a gap must be noticed, never skipped
    "max_partition_fetch_bytes": FIRST_SHARE,
    "fetch_max_bytes": MOST_BYTES,
    "fetch_max_wait_ms": 1000,
}


class Fetched(NamedTuple):
    """What one fetch found in a partition, which may be nothing."""

    records: list[Any]
    offset: int
    """The next to read, past any transaction markers."""
    lag: int | None
    """How many offsets remain, if that is known."""


type Fetch = Mapping[Partition, Fetched]


class Wanted(NamedTuple):
    read: Set[Partition]
    held: Set[Partition]
    """Left in Kafka for now, and reported as behind."""
    awaited: Set[Partition]
    """Just written to, so they get a moment to show it."""
    wait: float
    """Seconds, if there is nothing new."""


async def start_at(consumer: AIOKafkaConsumer, offsets: Mapping[Partition, int]) -> None:
    for tp in consumer.assignment():
        consumer.seek(tp, offsets.get(tp, 0))
    _read_only(consumer, offsets.keys())


async def check_membership(consumer: AIOKafkaConsumer) -> None:
    """Raises what keeps us out of the group, which aiokafka tells only to one who fetches."""
    consumer._coordinator.check_errors()


async def fetch(consumer: AIOKafkaConsumer, wanted: Wanted) -> Fetch:
    """Each partition that is read or held, with its new records."""
    _read_only(consumer, wanted.read)
    fetcher = consumer._fetcher
    # A request cannot be recalled, so one that leaves partitions out must be short, or not made.
    fetcher._fetch_max_wait_ms = HELD_WAIT_MS if wanted.held else consumer._fetch_max_wait_ms
    fetcher._prefetch_backoff = 3600
    try:
        found = await _gather(consumer, wanted)
    except NoOffsetForPartitionError:  # a new assignment, which has yet to be recovered
        return {}
    fetched: dict[Partition, Fetched] = {}
    assignment, now = consumer._subscription.subscription.assignment, time.time() * 1000
    for tp in sorted(assignment.tps - (consumer.paused() - wanted.held)):
        if (state := assignment.state_value(tp)).has_valid_position:
            lag = None if state.lso is None else max(state.lso - state.position, 0)
            if lag == 0 and (tp in wanted.held or now - state.timestamp > FRESH_MS):
                lag = None
            fetched[tp] = Fetched(found.get(tp, []), state.position, lag)
    if found and any(fetched[tp].lag for tp in found if tp in fetched):
        fetcher._max_partition_fetch_bytes = _next_share(fetcher._max_partition_fetch_bytes, found)
    return fetched


def _read_only(consumer: AIOKafkaConsumer, read: Set[Partition]) -> None:
    paused = consumer.paused()
    consumer.resume(*(tp for tp in paused if tp in read))
    consumer.pause(*(tp for tp in consumer.assignment() - paused if tp not in read))


async def _gather(consumer: AIOKafkaConsumer, wanted: Wanted) -> dict[Partition, list[Any]]:
    """What aiokafka has prefetched is as old as the last cycle, so a little is topped up."""
    unpacking.room.set(MOST_FULL * FULL_BYTES)
    found = await _take(consumer, wanted, 0)
    unseen = set(wanted.awaited)
    patience = VISIBLE_SECONDS if unseen else TOP_UP_SECONDS if found else wanted.wait
    deadline = time.monotonic() + patience
    while _fullness(found) < 0.2 and (left := deadline - time.monotonic()) > 0:
        for tp, records in (await _take(consumer, wanted, left)).items():
            found.setdefault(tp, []).extend(records)
            unseen.discard(tp)
        if not unseen or unpacking.room.get() <= 0:
            break
    return found


async def _take(consumer: AIOKafkaConsumer, wanted: Wanted, wait: float) -> dict[Partition, Any]:
    try:
        return dict(
            await consumer.getmany(timeout_ms=wait * 1000, max_records=MOST_FULL * FULL_RECORDS)
        )
    except OffsetOutOfRangeError as error:
        if wanted.read & error.args[0].keys():
            raise
        return {}  # a prefetch of a log that we have since relayed, and trimmed


def _fullness(found: Mapping[Partition, list[Any]]) -> float:
    size = sum(len(records) * len(records[0].value or b"") for records in found.values())
    return float(max(sum(map(len, found.values())) / FULL_RECORDS, size / FULL_BYTES))


def _next_share(share: int, found: Mapping[Partition, list[Any]]) -> int:
    """Equal shares keep a backlog's partitions abreast, so that the join need hold little back."""
    growth = max(_fullness(found), 0.25) ** -0.5  # damped, since the next request has already gone
    return min(max(int(share * growth), LEAST_SHARE), MOST_BYTES)
