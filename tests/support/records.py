"""Kafka records as a reader is given them."""

from typing import NamedTuple

NOW = 1_700_000_000_000
TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"


class Raw(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: tuple = ()
    timestamp: int = NOW
    offset: int = 0
