"""What a cycle has made, until it is written in the cycle's transaction."""

import time
from collections.abc import Iterator, Mapping

import pyarrow as pa

from pipeline.kafka.clients import Partition
from pipeline.records import formats
from pipeline.runtime.relay import Entry
from pipeline.runtime.transactions import Write
from pipeline.settings import Settings
from pipeline.stages import dead_letters
from schemas import Codec

# When either is reached, what the stages have yet to take waits for the next cycle.
FULL_BYTES, FULL_SECONDS = 48_000_000, 2.0


class Outbound:
    def __init__(self) -> None:
        self.entries: list[tuple[Partition, Entry]] = []
        """For the internal logs."""
        self._records: dict[str, list[pa.RecordBatch]] = {}
        self._bytes, self._full_at = 0, float("inf")

    def __bool__(self) -> bool:
        return bool(self.entries or self._records)

    @property
    def full(self) -> bool:
        return self._bytes >= FULL_BYTES or time.monotonic() >= self._full_at

    def append(self, log: Partition, entry: Entry) -> None:
        self.entries.append((log, entry))
        self._grow(len(entry.value))

    def publish(self, role: str, records: pa.RecordBatch) -> None:
        self._records.setdefault(role, []).append(records)
        self._grow(records.get_total_buffer_size())

    def writes(
        self, settings: Settings, codecs: Mapping[str, Codec], letter_bytes: int
    ) -> Iterator[Write]:
        """The public records. A dead letter may have `letter_bytes`."""
        for role, batches in self._records.items():
            topic, records = settings.topic(role), pa.concat_batches(batches)
            if role == "dead_letters":
                records = dead_letters.cut_to(records, letter_bytes)
            yield Write(topic, codecs[role].encode(records), formats.keys(role, records))

    def _grow(self, size: int) -> None:
        self._bytes += size
        self._full_at = min(self._full_at, time.monotonic() + FULL_SECONDS)
