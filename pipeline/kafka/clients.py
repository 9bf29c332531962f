"""Kafka clients, configured in one place."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from pipeline.errors import Refusal
from pipeline.kafka.connection import librdkafka_options, why_unreachable
from pipeline.settings import Kafka, Settings

TIMEOUT = 8.0  # seconds for one request
TRANSACTION_TIMEOUT = 30  # seconds, after which the broker aborts one
type Partition = tuple[str, int]
STALLED = 90  # seconds with no record; an open transaction holds readers up for 60 by default
FETCH_BYTES = 2**18  # librdkafka unpacks all that it fetches at once, so it is asked for little
NEW_LEADER = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
BATCH_BYTES = 1_000_000  # under the limit that topics have by default


class Raw(NamedTuple):
    """A record in the form that `formats.reader` takes."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes | None]]


def _client[C](kind: Callable[[dict[str, Any]], C], kafka: Kafka, ours: Mapping[str, Any]) -> C:
    try:
        return kind(librdkafka_options(kafka) | dict(ours) | kafka.properties)
    except (KafkaException, TypeError) as error:
        if not kafka.properties:
            raise
        cause = error.args[0].str() if isinstance(error, KafkaException) else error
        raise Refusal(f"librdkafka refuses its settings: {cause}; check kafka.properties") from None


def admin(settings: Settings) -> AdminClient:
    """An admin client that has reached the cluster."""
    errors: list[KafkaError] = []
    ours = {"error_cb": errors.append, "socket.timeout.ms": int(TIMEOUT * 1000)}
    client = _client(AdminClient, settings.kafka, ours)
    for timeout in (1, TIMEOUT):  # a refused login is not tried for long: it may lock the account
        try:
            client.list_topics(timeout=timeout)
            return client
        except KafkaException as error:
            errors.insert(0, error.args[0])
            client.poll(0)  # the request says only that it failed; the callback says why
        if any(error.code() == KafkaError._AUTHENTICATION for error in errors):
            break
    raise Refusal(why_unreachable(settings.kafka, errors))


def producer(settings: Settings, more: Mapping[str, Any] | None = None) -> Producer:
    """A producer that neither repeats nor reorders records."""
    ours = {
        "enable.idempotence": True,
        "compression.type": "lz4",
        "partitioner": "murmur2_random",  # as Java's clients do
    }
    return _client(Producer, settings.kafka, ours | dict(more or {}))


def transactional_producer(
    settings: Settings, name: str, batch_bytes: int = BATCH_BYTES
) -> Producer:
    """It fences any earlier one of this name."""
    tuning = {
        "transactional.id": name,
        "transaction.timeout.ms": TRANSACTION_TIMEOUT * 1000,
        "socket.timeout.ms": int(TIMEOUT * 1000),  # so that a frozen broker is soon given up
        "request.timeout.ms": int(TIMEOUT * 1000),
        "queue.buffering.max.messages": 0,  # the runner bounds a cycle's size
        "queue.buffering.max.kbytes": 2**31 - 1,
        "linger.ms": 2,
        # With room for another request, librdkafka spins while a partition awaits its last.
        # A broker serves a connection's requests one at a time in any case.
        "max.in.flight": 1,
        "retry.backoff.ms": 5,
        # Bootstrapping again drops requests in flight. A new producer follows any error.
        "metadata.recovery.strategy": "none",
        "batch.num.messages": 100_000,
        "batch.size": batch_bytes,
    }
    made = producer(settings, tuning)
    made.init_transactions(TIMEOUT)
    return made


def consumer(settings: Settings, more: Mapping[str, Any] | None = None) -> Consumer:
    """A consumer of committed records for `assign`: it joins no group and moves no offsets."""
    reading = {
        "group.id": settings.name,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 10,
        "queued.max.messages.kbytes": 32 * 1024,
        "socket.timeout.ms": int(TIMEOUT * 1000),
        # A larger batch still comes, by itself.
        **dict.fromkeys(("fetch.max.bytes", "message.max.bytes"), FETCH_BYTES),
    }
    return _client(Consumer, settings.kafka, reading | dict(more or {}))


def write[K: str | None](
    settings: Settings, where: Partition, records: Mapping[K, bytes | None]
) -> list[int]:
    """A few records, by key. Returns their offsets once Kafka has them."""
    reports: list[tuple[KafkaError | None, Message]] = []
    tuning = {"on_delivery": lambda *report: reports.append(report), "message.timeout.ms": 30_000}
    client = producer(settings, tuning)
    for key, value in records.items():
        client.produce(where[0], value, key, where[1])
    client.flush()
    for error in filter(None, (error for error, _ in reports)):
        raise Refusal(f"cannot write to {where[0]}: {error.str()}")
    return [position(message)[1] for _, message in reports]


def partitions(client: AdminClient, topic: str) -> list[Partition]:
    found = client.list_topics(timeout=TIMEOUT).topics.get(topic)
    if found is None:
        raise Refusal(f"there is no topic {topic}; `weakstream run` creates the pipeline's topics")
    return [(topic, number) for number in sorted(found.partitions)]


def spans(settings: Settings, wanted: list[Partition]) -> dict[Partition, range]:
    """The offsets that each partition holds now, those of open transactions included."""
    found, deadline = dict[Partition, range](), time.monotonic() + 2 * TIMEOUT
    with closing(consumer(settings, {"isolation.level": "read_uncommitted"})) as client:
        for partition in wanted:
            while partition not in found:
                try:
                    ends = client.get_watermark_offsets(TopicPartition(*partition), TIMEOUT)
                    found[partition] = range(*ends)
                except KafkaException as error:
                    if error.args[0].code() not in NEW_LEADER or time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
    return found


def offsets_at(
    settings: Settings, moment: int, held: Mapping[Partition, range]
) -> dict[Partition, int]:
    """Each partition's first offset that is stamped at or after the moment, or its end."""
    asked = [TopicPartition(*partition, max(moment, 0)) for partition in held]
    with closing(consumer(settings)) as client:
        answers = client.offsets_for_times(asked, TIMEOUT)
    if errors := [answer.error for answer in answers if answer.error]:
        raise KafkaException(errors[0])
    found = {(answer.topic, answer.partition): answer.offset for answer in answers}
    return {p: found[p] if found[p] >= 0 else span.stop for p, span in held.items()}


def read(
    settings: Settings,
    offsets: Mapping[Partition, range],
    check: Callable[[], None] = lambda: None,
    isolation: str = "read_committed",
) -> Generator[Message]:
    """The committed records at these offsets, waiting for transactions that are open among them.

    `check` is called often, and may raise to give up.
    """
    ends = {partition: span.stop for partition, span in offsets.items() if span}
    if not ends:
        return
    strict = {
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "isolation.level": isolation,
    }
    with closing(consumer(settings, strict)) as client:
        client.assign([TopicPartition(*partition, offsets[partition].start) for partition in ends])
        heard_at = time.monotonic()
        while ends:
            check()
            messages = consume(client, 500, 0.05)
            for message in messages:
                error = message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                partition, offset = position(message)
                # A range may end in a marker, an aborted batch or a gap; then only EOF tells.
                if (end := ends.get(partition)) is None:
                    continue
                if not error and offset < end:
                    yield message
                if offset + (not error) >= end:
                    del ends[partition]
                    client.pause([TopicPartition(*partition)])
            if any(not message.error() for message in messages):
                heard_at = time.monotonic()
            elif ends and time.monotonic() - heard_at > STALLED:
                topic, number = min(ends)
                raise TimeoutError(
                    f"{topic}, partition {number}, has stalled: its brokers are down, or a "
                    "transaction stays open there; `kafka-transactions.sh find-hanging` tells"
                )


def follow(settings: Settings, starts: Mapping[Partition, int]) -> Generator[list[Message]]:
    """Committed records from these offsets on, without end, in lists that may be empty."""
    with closing(consumer(settings, {"auto.offset.reset": "earliest"})) as client:
        client.assign([TopicPartition(*partition, start) for partition, start in starts.items()])
        while True:
            messages = consume(client, 5000, 0.1)
            if errors := [error for message in messages if (error := message.error())]:
                raise Refusal(f"cannot read from Kafka: {errors[0].str()}")
            yield messages


def consume(client: Consumer, most: int, wait: float) -> list[Message]:
    """librdkafka insists on a group and asks after it, but a reader needs no right to that."""
    return [
        message
        for message in client.consume(most, wait)
        if not (error := message.error()) or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED
    ]


def key(message: Message) -> str:
    return (message.key() or b"").decode()


def position(message: Message) -> tuple[Partition, int]:
    topic, number, offset = message.topic(), message.partition(), message.offset()
    assert topic is not None and number is not None and offset is not None
    return (topic, number), offset


def raw(message: Message) -> Raw:
    (_, number), offset = position(message)
    headers: Any = message.headers() or ()
    return Raw(
        number, offset, message.timestamp()[1], message.key(), message.value() or b"", headers
    )
