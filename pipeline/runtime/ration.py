"""Hands a fetch of events to intake a little at a time, for when their texts are embedded.

A whole fetch could take minutes, in which the worker would neither commit nor tell its group that
it is alive.
"""

from collections.abc import Sequence, Set
from typing import Any

from pipeline.kafka.clients import Partition
from pipeline.runtime.fetching import Fetch, Fetched

# Embedding takes about as long as a text is, up to the length at which the model cuts it.
CYCLE_BYTES, LEAST_BYTES, MOST_BYTES = 40_000, 200, 2000


class Ration:
    """Lasts for one assignment. What waits here has not been committed as read."""

    def __init__(self, topics: Sequence[str]) -> None:
        """Only `topics` are rationed."""
        self._topics, self._waiting = topics, dict[Partition, list[Any]]()

    @property
    def waiting(self) -> Set[Partition]:
        """The partitions that need not be fetched yet."""
        return self._waiting.keys()

    def serve(self, fetch: Fetch) -> Fetch:
        """The same partitions, each with an equal share of one cycle's work."""
        backlogs = {
            partition: records
            for partition, fetched in fetch.items()
            if partition[0] in self._topics
            and (records := self._waiting.pop(partition, []) + fetched.records)
        }
        served = dict(fetch)
        for partition, records in backlogs.items():
            count, (_, offset, lag) = (
                _fitting(records, CYCLE_BYTES / len(backlogs)),
                fetch[partition],
            )
            if rest := records[count:]:
                self._waiting[partition] = rest
                offset, lag = rest[0].offset, (lag or 0) + len(rest)
            served[partition] = Fetched(records[:count], offset, lag)
        return served


def _fitting(records: Sequence[Any], room: float) -> int:
    """How many use up the room; at least one."""
    for count, record in enumerate(records, 1):
        room -= min(max(len(record.value or b""), LEAST_BYTES), MOST_BYTES)
        if room <= 0:
            return count
    return len(records)
