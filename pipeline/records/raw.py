"""What a reader is given."""

from collections.abc import Sequence
from typing import Protocol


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
