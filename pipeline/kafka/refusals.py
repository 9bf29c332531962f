"""Turns a Kafka client's error into a command's one-line message."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException

from pipeline.errors import Refusal


@contextmanager
def trying_to(what: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise Refusal(f"cannot {what}: {error.args[0].str()}") from None
