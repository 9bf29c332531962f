"""Reads topics for a recording. It joins no group, so it moves nobody's offsets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.clients import Partition
from pipeline.kafka.refusals import trying_to
from pipeline.kafka.topics import FIRST_LEARN_STATE, partition_counts
from pipeline.recording.file import Recorded, Track
from pipeline.settings import INPUTS, Settings

type Tracks = Iterator[tuple[Track, range, Iterator[Recorded]]]


@dataclass(frozen=True)
class Extent:
    """What to record of each partition, by Kafka's timestamps and offsets. Ends are excluded."""

    since: int | None = None
    until: int | None = None
    from_offset: int = 0
    to_offset: int | None = None


class Recorder:
    def __init__(self, settings: Settings, advance: Callable[[int], None]) -> None:
        """`advance` is told of the records as they are read."""
        self._settings, self._advance = settings, advance
        self._counts = partition_counts(clients.admin(settings), settings)

    def inputs(self, extent: Extent) -> Tracks:
        """Features, labels and answers, up to the end offsets as they are now."""
        self._require("features")
        counts, roles = self._counts, self._settings.roles(*INPUTS)
        tracks = [Track(role, number) for role in roles for number in range(counts.get(role, 0))]
        return self._read(tracks, extent)

    def samples(self) -> Tracks:
        """The models' checkpoints, and then their log, so that it reaches at least as far."""
        self._require("samples", "state")
        numbers = range(self._counts["samples"])
        yield from self._read([Track("state", FIRST_LEARN_STATE + n) for n in numbers], Extent())
        yield from self._read([Track("samples", n) for n in numbers], Extent())

    def _require(self, *roles: str) -> None:
        for role in roles:
            if role not in self._counts:
                where = self._settings.kafka.bootstrap
                raise Refusal(f"there is no topic {self._settings.topic(role)} at {where}")

    def _read(self, tracks: list[Track], extent: Extent) -> Tracks:
        wanted = [(self._settings.topic(track.role), track.partition) for track in tracks]
        with trying_to("read the topics' offsets"):
            spans = clients.spans(self._settings, list(dict.fromkeys(wanted)))
            firsts, ends = (
                {} if moment is None else clients.offsets_at(self._settings, moment, spans)
                for moment in (extent.since, extent.until)
            )
        for track, partition in zip(tracks, wanted, strict=True):
            held = spans[partition]
            start = max(held.start, extent.from_offset, firsts.get(partition, 0))
            stops = (held.stop, extent.to_offset, ends.get(partition))
            stop = min(offset for offset in stops if offset is not None)
            yield track, range(start, stop), self._records(partition, range(start, stop))

    def _records(self, partition: Partition, offsets: range) -> Iterator[Recorded]:
        where = f"{partition[0]}, partition {partition[1]}"
        count = told = 0

        def tell() -> None:
            nonlocal told
            self._advance(count - told)
            told = count

        with trying_to(f"read {where}"):
            for message in clients.read(self._settings, {partition: offsets}, tell):
                count += 1
                headers: Any = message.headers() or []
                offset, stamp = message.offset() or 0, message.timestamp()[1]
                yield Recorded(offset, stamp, message.key(), message.value(), headers)
        tell()
