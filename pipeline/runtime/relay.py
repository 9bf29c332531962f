"""Hands a worker's batches straight to its own next stage, while they also go to Kafka.

That spares an event two commits, and the worker reading back what it wrote. It is sound only for
a log that no other worker writes, once everything older in it has been read.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.kafka.clients import Partition
from pipeline.runtime.fetching import Fetch, Fetched

CYCLE_BYTES = 20_000_000  # handed over in one cycle, which bounds its transaction


@dataclass
class Entry:
    """A record that this worker is writing to an internal log."""

    value: bytes
    offset: int | None = None
    """Set when Kafka has taken it."""


class Relay:
    """Lasts for one assignment."""

    def __init__(self, ends: Mapping[Partition, int]) -> None:
        """`ends` are the end offsets of the logs that we alone write and read, last stage first."""
        self.logs: set[Partition] = set()
        """Those of them that are relayed."""
        self._newest = {log: Entry(b"", end - 1) for log, end in ends.items()}
        """The last record of each of the others, which must still be read from Kafka."""
        self._waiting = {topic: deque[tuple[Partition, Entry]]() for topic, _ in ends}
        self._allowance = CYCLE_BYTES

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
            self._waiting[log[0]].append((log, entry))
        elif log in self._newest:
            self._newest[log] = entry

    def take(self) -> Fetch:
        """The oldest records of the last stage that has any, while this cycle has room."""
        taken: dict[Partition, Fetched] = {}
        waiting = next(filter(None, self._waiting.values()), None)
        while waiting and self._allowance > 0:
            log, entry = waiting.popleft()
            taken.setdefault(log, Fetched([], 0, 0)).records.append(entry)
            self._allowance -= len(entry.value)
        return taken

    def end_cycle(self) -> None:
        self._allowance = CYCLE_BYTES
