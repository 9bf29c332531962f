"""What a cycle has made, until it is written in the cycle's transaction."""

import time
from collections.abc import Iterator, Mapping
from itertools import chain, repeat

import pyarrow as pa

from pipeline.kafka.clients import Partition
from pipeline.records import formats
from pipeline.runtime.relay import Entry
from pipeline.runtime.transactions import Headers, Write
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages import dead_letters
from schemas import Codec

# When either is reached, what the stages have yet to take waits for the next cycle.
FULL_BYTES, FULL_SECONDS = 48_000_000, 2.0
OF_MODELS = ("predictions", "queries")

type Snapshots = Mapping[str | None, str | None]


class Outbound:
    def __init__(self) -> None:
        self.entries: list[tuple[Partition, Entry]] = []
        """For the internal logs."""
        self.receipts: list[bytes] = []
        self._records: dict[str, list[pa.RecordBatch]] = {}
        self._snapshots: dict[str, list[tuple[str | None, int]]] = {}
        """For each role's records, the runs that come from one snapshot."""
        self._bytes, self._full_at = 0, float("inf")

    def __bool__(self) -> bool:
        return bool(self.entries or self._records or self.receipts)

    @property
    def full(self) -> bool:
        return self._bytes >= FULL_BYTES or time.monotonic() >= self._full_at

    def append(self, log: Partition, entry: Entry) -> None:
        self.entries.append((log, entry))
        self._grow(len(entry.value))

    def publish(self, role: str, records: pa.RecordBatch, snapshots: Snapshots) -> None:
        self._records.setdefault(role, []).append(records)
        self._snapshots.setdefault(role, []).extend(
            _runs(records, snapshots if role in OF_MODELS else {})
        )
        self._grow(records.get_total_buffer_size())

    def writes(
        self, settings: Settings, codecs: Mapping[str, Codec], letter_bytes: int
    ) -> Iterator[Write]:
        """The public records. A dead letter may have `letter_bytes`."""
        for role, parts in self._records.items():
            topic, records = settings.topic(role), pa.concat_batches(parts)
            if role == "dead_letters":
                records = dead_letters.cut_to(records, letter_bytes)
            runs = (repeat(_headers(settings, name), n) for name, n in self._snapshots[role])
            values, keys = codecs[role].encode(records), formats.keys(role, records)
            yield Write(topic, values, keys, headers=chain.from_iterable(runs))
        yield Write(settings.topic("control"), self.receipts, partition=0)

    def _grow(self, size: int) -> None:
        self._bytes += size
        self._full_at = min(self._full_at, time.monotonic() + FULL_SECONDS)


def _runs(records: pa.RecordBatch, snapshots: Snapshots) -> list[tuple[str | None, int]]:
    if len(names := set(snapshots.values())) <= 1:
        return [(next(iter(names), None), len(records))]
    streams, codes = batches.distinct(records["stream"])
    return [(snapshots[streams[code]], stop - start) for code, start, stop in batches.groups(codes)]


def _headers(settings: Settings, snapshot: str | None) -> Headers:
    origin = f"{settings.name}/{snapshot}" if snapshot else settings.name
    return [("weakstream", origin.encode())]
