"""Kafka records as a reader is given them."""

from typing import NamedTuple

NOW = 1_700_000_000_000


class Raw(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: tuple = ()
    timestamp: int = NOW
    offset: int = 0
