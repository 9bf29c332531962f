"""One worker's Kafka transactions, fenced by its place in the consumer group."""

import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from itertools import repeat
from threading import Thread, Timer
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.clients import Partition
from pipeline.runtime.relay import Entry
from pipeline.settings import Settings

ANY_PARTITION = -1
LEAST_BATCH = 4096  # bytes
TOO_SLOW = "Kafka did not take the transaction's records in time"

type Headers = list[tuple[str, str | bytes | None]]


class Membership(NamedTuple):
    """A worker's place in one generation of the group."""

    group: str
    generation: int
    member: str

    def to_bytes(self) -> bytes:
        """As `Consumer.consumer_group_metadata` would give it; Faust's consumer is not one.

        The layout is librdkafka's own, so a test compares it with the real thing.
        """
        names = f"{self.group}\0{self.member}\0".encode()
        return b"CGMDv2:" + struct.pack("=i", self.generation) + names + b"\1"  # no instance id


class Write(NamedTuple):
    """Records for one topic."""

    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[str] | None = None
    partition: int = ANY_PARTITION
    headers: Iterable[Headers | None] = repeat(None)


class Transactions:
    """After any error the outcome is unknown: call `open` again, then read the state topic."""

    def __init__(self, settings: Settings, worker: str) -> None:
        self._settings, self._worker = settings, worker
        self._producer: Producer | None = None
        self.batch_bytes = clients.BATCH_BYTES
        """The most that the producer puts in a batch. It has one such limit for all topics."""

    def open(self, batch_bytes: int = clients.BATCH_BYTES) -> None:
        """Settles this worker's last transaction, if it was left in doubt."""
        if not self._producer or batch_bytes < self.batch_bytes:
            self.batch_bytes = min(self.batch_bytes, batch_bytes)
            self._producer = self.fence(self._worker)

    def fence(self, worker: str) -> Producer:
        """Aborts a worker's open transaction, and takes over its producer's identity."""
        return clients.transactional_producer(self._settings, worker, self.batch_bytes)

    @contextmanager
    def begin(self) -> Iterator[Transaction]:
        """The block must end by committing."""
        assert self._producer
        producer, self._producer = self._producer, None
        try:
            producer.begin_transaction()
            yield Transaction(producer, self._worker)
            self._producer = producer
        except SystemError as error:
            # confluent-kafka goes on to call delivery callbacks after it has raised a fatal error.
            raise error.__cause__ or error from None
        except KafkaException as error:
            if error.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE:
                self._shrink(error.args[0])
            raise
        finally:
            if self._producer is None:
                _retire(producer)

    def _shrink(self, error: KafkaError) -> None:
        """For a topic whose limit we may not read, or whose limit has just been lowered."""
        if self.batch_bytes <= LEAST_BATCH:
            raise Refusal(
                f"one record is larger than its topic allows: {error.str()}; "
                "raise that topic's max.message.bytes"
            ) from None
        self.batch_bytes //= 4


class Transaction:
    def __init__(self, producer: Producer, worker: str) -> None:
        self._producer, self._worker = producer, worker

    def append(self, log: Partition, entry: Entry) -> None:
        """Writes to an internal log. The entry gets its offset when Kafka acknowledges it."""

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                raise KafkaException(error)
            entry.offset = message.offset()

        self._producer.produce(log[0], entry.value, None, log[1], on_delivery=delivered)

    def write(self, writes: Iterable[Write]) -> None:
        produce = self._producer.produce
        for topic, values, keys, partition, headers in writes:
            for value, key, own in zip(values, keys or repeat(None), headers, strict=False):
                produce(topic, value, key, partition, None, None, 0, own)

    def await_offsets(self, entries: Iterable[Entry]) -> None:
        """Waits for these appended entries alone; the rest may still be on its way."""
        deadline = time.monotonic() + clients.TRANSACTION_TIMEOUT
        for entry in entries:
            while entry.offset is None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(TOO_SLOW)
                self._producer.poll(left)

    def commit(self, offsets: Mapping[Partition, int], membership: Membership) -> None:
        """Makes all of the writes and offsets visible, or none."""
        assert offsets  # only they carry the generation to the broker
        # Every record is in its log before the broker checks the generation. So a later owner,
        # who waits for the transactions that are open there, cannot miss this one.
        if self._producer.flush(clients.TRANSACTION_TIMEOUT):
            raise TimeoutError(TOO_SLOW)
        done = [TopicPartition(*where, offset, self._worker) for where, offset in offsets.items()]
        producer, generation = self._producer, membership.to_bytes()
        _in_time(lambda: producer.send_offsets_to_transaction(done, generation, clients.TIMEOUT))
        producer.commit_transaction(clients.TRANSACTION_TIMEOUT)


def _retire(producer: Producer) -> None:
    """Keeps a failed producer until its requests have been answered or have timed out.

    librdkafka frees memory twice if an answer fences a producer that is being destroyed.
    """
    producer.purge(in_queue=True, in_flight=False, blocking=False)
    keeper = Timer(2 * clients.TIMEOUT, lambda: producer)
    keeper.daemon = True
    keeper.start()


def _in_time(call: Callable[[], None]) -> None:
    """Times out a call that librdkafka may never end if the broker restarts under it."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            call()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    if not wait([outcome], clients.TIMEOUT).done:
        raise TimeoutError("the group's coordinator did not take the offsets in time")
    outcome.result()
