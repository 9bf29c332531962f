"""The recording format: one Parquet file, a Kafka record to a row."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.atomic import replacing
from pipeline.clock import now_ms
from pipeline.errors import Refusal
from pipeline.settings import Settings, kind_of

VERSION = 1
METADATA_KEY = b"weakstream.recording"
# What a replay needs. Brokers, servers and their secrets stay out of the file.
KEPT_SETTINGS = {
    "name",
    "topics",
    "mapping",
    "features",
    "labels",
    "join",
    "learner",
    "predictions",
    "queries",
}
GROUP_BYTES = 8 << 20
ROW_OVERHEAD = 200  # bytes of Python objects, so that tiny records fill a group too
READ_BYTES = 1 << 20

COLUMNS = pa.schema(
    {
        "topic": pa.string(),
        "partition": pa.int32(),
        "offset": pa.int64(),
        "timestamp": pa.int64(),
        "key": pa.binary(),
        "value": pa.binary(),
        "headers": pa.map_(pa.string(), pa.binary()),
    }
)


class Recorded(NamedTuple):
    """A Kafka record."""

    offset: int
    timestamp: int
    key: bytes | None
    value: Any
    """Bytes, or None for a tombstone."""
    headers: Sequence[tuple[str, bytes | None]]


class Track(NamedTuple):
    """One partition of a recorded topic."""

    role: str
    partition: int


def write_recording(
    path: Path, settings: Settings, tracks: Iterable[tuple[Track, range, Iterable[Recorded]]]
) -> dict[str, int]:
    """Writes the records at each track's offsets. Returns how many each role had."""
    index: list[dict[str, Any]] = []
    counts: dict[str, int] = {}
    with (
        replacing(path) as temporary,
        pq.ParquetWriter(
            temporary, COLUMNS, compression="zstd", write_page_checksum=True
        ) as writer,
    ):
        written = 0
        for track, offsets, records in tracks:
            first = written
            counts.setdefault(kind := kind_of(track.role), 0)
            for group in _groups(records):
                topic, size = settings.topic(track.role), len(group)
                columns = [[topic] * size, [track.partition] * size, *zip(*group, strict=True)]
                writer.write_batch(pa.record_batch(columns, schema=COLUMNS), size)
                counts[kind] += size
                written += 1
            place = {"offsets": [offsets.start, offsets.stop], "row_groups": [first, written]}
            index.append(track._asdict() | place)
        kept = settings.model_dump(mode="json", include=KEPT_SETTINGS, exclude_none=True)
        about = {"version": VERSION, "made_at": now_ms(), "settings": kept, "tracks": index}
        writer.add_key_value_metadata({METADATA_KEY: json.dumps(about)})
    return counts


def _groups(records: Iterable[Recorded]) -> Iterator[list[Recorded]]:
    group: list[Recorded] = []
    size = 0
    for record in records:
        group.append(record)
        size += len(record.value or b"") + ROW_OVERHEAD
        if size >= GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


class Recording:
    """A recording on disk. Its tracks can be read side by side, a little of each at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = pq.ParquetFile(
                path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
            about = json.loads((self._file.metadata.metadata or {})[METADATA_KEY])
        except pa.ArrowInvalid, KeyError:
            raise Refusal(
                f"{path} is not a whole recording from `weakstream record`; "
                "for a table, use `weakstream evaluate`"
            ) from None
        if about["version"] != VERSION:
            raise Refusal(f"{path} has format {about['version']}; upgrade Weakstream to read it")
        self.settings = Settings.of(**about["settings"])
        """Those of the pipeline whose topics were recorded."""
        self.made_at: int = about["made_at"]
        index = {Track(track["role"], track["partition"]): track for track in about["tracks"]}
        self.offsets = {track: range(*place["offsets"]) for track, place in index.items()}
        self._groups = {track: range(*place["row_groups"]) for track, place in index.items()}

    def tracks(self, *roles: str) -> list[Track]:
        return [track for track in self._groups if kind_of(track.role) in roles]

    def count(self, *roles: str) -> int:
        groups = (group for track in self.tracks(*roles) for group in self._groups[track])
        return sum(self._file.metadata.row_group(group).num_rows for group in groups)

    def read(self, track: Track) -> Iterator[list[Recorded]]:
        """The track's records in order, about a megabyte at a time."""
        for group in self._groups[track]:
            stored = self._file.metadata.row_group(group)
            row_bytes = stored.total_byte_size // stored.num_rows + ROW_OVERHEAD
            size = max(READ_BYTES // row_bytes, 1)
            try:
                for batch in self._file.iter_batches(size, [group], Recorded._fields, False):
                    yield _records(batch)
            except (OSError, pa.ArrowInvalid) as error:
                raise Refusal(f"{self.path} is damaged: {error}") from error


def _records(batch: pa.RecordBatch) -> list[Recorded]:
    plain = [batch[name].to_numpy(zero_copy_only=False).tolist() for name in Recorded._fields[:-1]]
    headers = batch["headers"].to_pylist() if len(batch["headers"].keys) else [()] * len(batch)
    return list(map(Recorded, *plain, headers, strict=True))
