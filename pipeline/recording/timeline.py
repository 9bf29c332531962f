"""Merges a recording's partitions in event-time order, holding only a little of each."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.errors import Outage, Refusal
from pipeline.recording.file import COLUMNS, Recorded, Recording, Track
from pipeline.records import formats
from pipeline.records.mapped import without_filtered
from pipeline.settings import INPUTS, Settings, kind_of
from pipeline.stages import batch as batches
from pipeline.stages.batch import NEVER

RAW = COLUMNS.remove(0).append(pa.field("role", pa.string()))


class Timed(NamedTuple):
    """Rows, and the time at which each arrives."""

    rows: pa.RecordBatch
    times: Array

    def cut(self, until: int) -> tuple[Timed, Timed]:
        """The rows up to a time, and the rest."""
        at = int(self.times.searchsorted(until, "right"))
        return Timed(self.rows[:at], self.times[:at]), Timed(self.rows[at:], self.times[at:])


def decoded(
    recording: Recording, settings: Settings, refuse: Callable[[str], None]
) -> Iterator[dict[str, Timed]]:
    """Stretches of each role's records. `refuse` hears why any could not be decoded."""

    def pieces(track: Track) -> Iterator[Timed]:
        for _, rows, _, causes in _decode(recording, settings, track):
            for cause in causes:
                refuse(cause)
            yield Timed(rows, rows["timestamp"].to_numpy())

    tracks = recording.tracks(*INPUTS)
    for parts in _stretches([_arriving(pieces(track)) for track in tracks]):
        yield {
            role: _merged(
                [part for index, part in parts.items() if kind_of(tracks[index].role) == role],
                formats.RECORDS[role].arrow,
            )
            for role in INPUTS
        }


def raw(recording: Recording, settings: Settings) -> Iterator[Timed]:
    """Stretches of all the records as they were. One with no time goes with its neighbours."""

    def pieces(track: Track) -> Iterator[Timed]:
        latest = NEVER
        for records, rows, places, _ in _decode(recording, settings, track):
            known = np.append(rows["timestamp"].to_numpy(), latest)
            before = places.searchsorted(np.arange(len(records)), "right") - 1
            times = known[np.maximum(before, 0) if latest == NEVER else before]
            latest, size = times[-1], len(records)
            columns = [[track.partition] * size, *zip(*records, strict=True)]
            role = [track.role] * size
            yield Timed(pa.record_batch([*columns, role], schema=RAW), times)

    tracks = [track for track in recording.tracks(*INPUTS) if track.role in own_roles(recording)]
    for parts in _stretches([_arriving(pieces(track)) for track in tracks]):
        yield _merged(list(parts.values()), RAW)


def own_roles(recording: Recording) -> list[str]:
    """A role for each recorded input topic, though one may have been recorded for two."""
    roles: dict[str, str] = {}
    for track in recording.tracks(*INPUTS):
        if recording.offsets[track]:
            roles.setdefault(recording.settings.topic(track.role), track.role)
    return list(roles.values())


def _decode(
    recording: Recording, settings: Settings, track: Track
) -> Iterator[tuple[list[Recorded], pa.RecordBatch, Array, Iterable[str]]]:
    """Each piece's records, those that decode with their places, and why the others do not."""
    read = formats.reader(settings, track.role)
    for records in recording.read(track):
        places = np.flatnonzero([record.value is not None for record in records])
        try:
            rows, errors = read([record for record in records if record.value is not None])
        except Outage as error:
            raise Refusal(f"cannot decode the {track.role}: {error}") from error
        yield records, rows, np.delete(places, list(errors)), without_filtered(errors).values()


def _arriving(pieces: Iterator[Timed]) -> Iterator[Timed]:
    """A record arrives at its own time, but after those before it in its partition.

    As in intake's watermark, one or two stamps far ahead do not count, or the rest would wait.
    """
    held: Timed | None = None
    reached = NEVER
    for piece in pieces:
        if held is not None:
            piece = Timed(
                pa.concat_batches([held.rows, piece.rows]), np.r_[held.times, piece.times]
            )
        rows, times = piece
        held = Timed(rows[max(len(rows) - 2, 0) :], times[-2:])
        if len(rows) > 2:
            agreed = np.minimum(np.minimum(times[:-2], times[1:-1]), times[2:])
            arrivals = np.maximum.accumulate(np.maximum(agreed, reached))
            reached = arrivals[-1]
            yield Timed(rows[: len(arrivals)], arrivals)
    if held is not None and len(held.rows):
        yield Timed(held.rows, np.maximum(np.minimum(held.times, held.times[-1]), reached))


def _stretches(tracks: list[Iterator[Timed]]) -> Iterator[dict[int, Timed]]:
    """Each track's rows, by its index, up to the time that all of them have been read to."""
    heads = {index: head for index, track in enumerate(tracks) if (head := next(track, None))}
    while heads:
        horizon = min(head.times[-1] for head in heads.values())
        parts = {}
        for index in list(heads):
            parts[index], heads[index] = heads[index].cut(horizon)
            if not len(heads[index].rows):
                del heads[index]
                if following := next(tracks[index], None):
                    heads[index] = following
        yield dict(sorted(parts.items()))


def _merged(parts: list[Timed], schema: pa.Schema) -> Timed:
    if not parts:
        return Timed(pa.RecordBatch.from_pylist([], schema), np.zeros(0, np.int64))
    times = np.concatenate([part.times for part in parts])
    rows = pa.concat_batches([part.rows for part in parts])
    return Timed(batches.sort_by(rows, times), np.sort(times))
