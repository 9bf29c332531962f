"""What a reader is given."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class RawRecord(Protocol):
    """A Kafka record, as aiokafka gives it."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Unread(NamedTuple):
    """Stands for a batch of records that was refused before it was unpacked."""

    offset: int
    cause: str
    value: None = None
