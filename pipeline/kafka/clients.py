"""Kafka clients, configured in one place."""

import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from pipeline.errors import Refusal
from pipeline.settings import Kafka, Settings

TIMEOUT = 8.0  # seconds for one request
TRANSACTION_TIMEOUT = 30  # seconds, after which the broker aborts one
type Partition = tuple[str, int]
MENDS = {  # by what librdkafka's message holds; its codes do not tell these apart
    "certificate verify failed": "kafka.ca_file, and that the broker's name is in its certificate",
    "SSL alert": "kafka.cert_file: the broker wants a certificate that it trusts",
    "SASL authentication error": "kafka.username, its password and kafka.mechanism",
    "SASL mechanism": "kafka.mechanism",
}

# librdkafka logs every retry, and errors that matter reach the caller as exceptions. A Python
# `logger` is no way to quieten it: one called after a fatal error turns that into a SystemError.
QUIET = {"log_level": 0}


class Raw(NamedTuple):
    """A record in the form that `formats.reader` takes."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes | None]]


def options(settings: Settings) -> dict[str, Any]:
    """What every confluent-kafka client needs to reach the cluster."""
    return {
        "bootstrap.servers": settings.kafka.bootstrap,
        **QUIET,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
    } | _security(settings.kafka)


def _security(kafka: Kafka) -> dict[str, Any]:
    found: dict[str, Any] = {"security.protocol": kafka.protocol}
    if kafka.protocol.endswith("SSL"):
        kafka.tls_context()  # for its message, if a file is wrong
        found["ssl.endpoint.identification.algorithm"] = (
            "https" if kafka.verify_hostname else "none"
        )
        if kafka.ca_file:
            found["ssl.ca.location"] = str(kafka.ca_file)
        if kafka.cert_file:
            found["ssl.certificate.location"] = str(kafka.cert_file)
            found["ssl.key.location"] = str(kafka.key_file)
            found["ssl.key.password"] = kafka.key_secret()
    if kafka.username:
        found["sasl.mechanism"] = kafka.mechanism
        found["sasl.username"], found["sasl.password"] = kafka.username, kafka.secret()
    return found


def aiokafka_options(settings: Settings) -> dict[str, Any]:
    """The same as `options` for aiokafka, which Faust consumes with."""
    kafka = settings.kafka
    hosts = [host.strip() for host in kafka.bootstrap.split(",")]
    found: dict[str, Any] = {"bootstrap_servers": hosts, "security_protocol": kafka.protocol}
    if kafka.protocol.endswith("SSL"):
        found["ssl_context"] = kafka.tls_context()
        found["ssl_context"].check_hostname = kafka.verify_hostname
    if kafka.username:
        found["sasl_mechanism"] = kafka.mechanism
        found["sasl_plain_username"], found["sasl_plain_password"] = kafka.username, kafka.secret()
    return found


def admin(settings: Settings) -> AdminClient:
    """An admin client that has reached the cluster."""
    errors: list[KafkaError] = []
    listening: dict[str, Any] = {"error_cb": errors.append}
    client = AdminClient(options(settings) | listening)
    for timeout in (1, TIMEOUT):  # a refused login is not tried for long: it may lock the account
        try:
            client.list_topics(timeout=timeout)
            return client
        except KafkaException as error:
            errors.insert(0, error.args[0])
            client.poll(0)  # the request says only that it failed; the callback says why
        if any(error.code() == KafkaError._AUTHENTICATION for error in errors):
            break
    raise Refusal(_why_unreachable(settings.kafka, errors))


def _why_unreachable(kafka: Kafka, errors: list[KafkaError]) -> str:
    told = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    known = ((text, mend) for sign, mend in MENDS.items() for text in told if sign in text)
    cause, mend = next(known, (told[-1], "the address, and whether it needs kafka.tls or a login"))
    cause = re.sub(r"^\S+://\S+: |\(after \d+ms.*", "", " ".join(cause.split())).strip()
    where = f"{kafka.bootstrap} (kafka.bootstrap) by {kafka.protocol}"
    return f"cannot reach Kafka at {where}: {cause}; check {mend}"


def producer(settings: Settings, more: Mapping[str, Any] | None = None) -> Producer:
    """A producer that neither repeats nor reorders records."""
    return Producer(options(settings) | {"enable.idempotence": True} | dict(more or {}))


def transactional_producer(settings: Settings, name: str) -> Producer:
    """It fences any earlier one of this name."""
    tuning = {
        "transactional.id": name,
        "transaction.timeout.ms": TRANSACTION_TIMEOUT * 1000,
        "queue.buffering.max.messages": 0,  # a cycle's size is bounded by its fetch
        "queue.buffering.max.kbytes": 2**31 - 1,
        "linger.ms": 2,
        # With room for another request, librdkafka spins while a partition awaits its last.
        # A broker serves a connection's requests one at a time in any case.
        "max.in.flight": 1,
        "retry.backoff.ms": 5,
        # Bootstrapping again drops requests in flight. A new producer follows any error.
        "metadata.recovery.strategy": "none",
        "batch.num.messages": 100_000,
        "partitioner": "murmur2_random",  # as Java's clients do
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
    }
    return Consumer(options(settings) | reading | dict(more or {}))


def partitions(client: AdminClient, topic: str) -> list[Partition]:
    found = client.list_topics(timeout=TIMEOUT).topics.get(topic)
    if found is None:
        raise Refusal(f"there is no topic {topic}; `weakstream run` creates the pipeline's topics")
    return [(topic, number) for number in sorted(found.partitions)]


def spans(settings: Settings, wanted: list[Partition]) -> dict[Partition, range]:
    """The offsets that each partition holds now, those of open transactions included."""
    with closing(consumer(settings, {"isolation.level": "read_uncommitted"})) as client:
        return {
            partition: range(*client.get_watermark_offsets(TopicPartition(*partition), TIMEOUT))
            for partition in wanted
        }


def read(
    settings: Settings,
    offsets: Mapping[Partition, range],
    check: Callable[[], None] = lambda: None,
) -> Generator[Message]:
    """The committed records at these offsets, waiting for transactions that are open among them.

    `check` is called often, and may raise to give up.
    """
    ends = {partition: span.stop for partition, span in offsets.items() if span}
    if not ends:
        return
    strict = {"enable.partition.eof": True, "auto.offset.reset": "error"}
    with closing(consumer(settings, strict)) as client:
        client.assign([TopicPartition(*partition, offsets[partition].start) for partition in ends])
        while ends:
            check()
            for message in consume(client, 500, 0.05):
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


def follow(settings: Settings, starts: Mapping[Partition, int]) -> Iterator[list[Message]]:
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
