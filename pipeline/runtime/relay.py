"""Hands a worker's batches straight to its own next stage, while they also go to Kafka.

That spares an event two commits, and the worker reading back what it wrote. It is sound only for
a log that no other worker writes, once everything older in it has been read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.kafka.clients import Partition
from pipeline.runtime.fetching import Fetch, Fetched


@dataclass
class Entry:
    """A record that this worker is writing to an internal log."""

    value: bytes
    offset: int | None = None
    """Set when Kafka has taken it."""


class Relay:
    """Lasts for one assignment."""

    def __init__(self, topics: Sequence[str], ends: Mapping[Partition, int]) -> None:
        """Takes the logs' topics, last stage first, and the ends of those that are ours alone."""
        self.logs: set[Partition] = set()
        """Those of them that are relayed."""
        self._newest = {log: Entry(b"", end - 1) for log, end in ends.items()}
        """The last record of each of the others, which must still be read from Kafka."""
        self._waiting = {topic: dict[Partition, list[Any]]() for topic in topics}

    @property
    def catching_up(self) -> bool:
        return bool(self._newest)

    @property
    def has_more(self) -> bool:
        return any(self._waiting.values())

    def read_to(self, log: Partition, offset: int) -> None:
        """Notes how far a fetch has come, and relays the log from then on if that is its end."""
        if (last := self._newest.get(log)) and last.offset is not None and offset > last.offset:
            del self._newest[log]
            self.logs.add(log)

    def write(self, log: Partition, entry: Entry) -> None:
        if log in self.logs:
            self._waiting[log[0]].setdefault(log, []).append(entry)
        elif log in self._newest:
            self._newest[log] = entry

    def put_back(self, log: Partition, records: list[Any]) -> None:
        """Keeps records that a cycle had no room for, whether they were relayed or fetched."""
        waiting = self._waiting[log[0]]
        waiting[log] = records + waiting.get(log, [])

    def take(self) -> Fetch:
        """All that waits for the last stage that has any."""
        waiting = next(filter(None, self._waiting.values()), {})
        taken = {log: Fetched(records, 0, 0) for log, records in waiting.items()}
        waiting.clear()
        return taken
