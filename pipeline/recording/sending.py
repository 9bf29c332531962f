"""What there is to send to the input topics: a table, our own records, or a recording."""

import io
import json
import time
from base64 import b64decode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from learners.compiled import Array
from pipeline import formats
from pipeline.errors import Refusal
from pipeline.evaluation.labelling import Labeller, Labelling, Pending, feature_lists
from pipeline.recording import timeline
from pipeline.recording.file import Recording, now
from pipeline.settings import INPUTS, SECOND, Settings
from pipeline.stages import batch as batches
from pipeline.tables import Chunk
from pipeline.tables.source import fold
from schemas import JsonCodec, Record

TICKS = 50  # parcels a second, when the pace is set
LINES = 2048


class Parcel(NamedTuple):
    role: str
    records: list[dict[str, Any]]
    """Each has a `value`, and may have a `key`, `headers`, `partition` and `timestamp`."""


class Pace:
    """Lets `speed` units pass in a second, counted from the first call; None is flat out."""

    def __init__(self, speed: float | None) -> None:
        self._speed = speed
        self._origin: tuple[float, int] | None = None

    def steps(self, positions: Array) -> Iterator[slice]:
        """Slices of ascending positions, each when the time for its last has come."""
        if self._speed is None or not len(positions):
            yield slice(0, len(positions))
            return
        began, first = self._origin = self._origin or (time.monotonic(), int(positions[0]))
        seconds = (positions - first) / self._speed
        for _, start, stop in batches.groups((seconds * TICKS).astype(np.int64)):
            time.sleep(max(began + seconds[stop - 1] - time.monotonic(), 0))
            yield slice(start, stop)


def require_our_format(settings: Settings, role: str) -> None:
    if getattr(settings.mapping, role, None):
        raise Refusal(
            f"mapping.{role} expects records of your own format, which `send` cannot write"
        )


def in_named_order(
    chunks: Iterable[Chunk], features: list[str], settings: Settings
) -> Iterator[Chunk]:
    """If `features.names` lists the table's features, they are sent in that order."""
    if (count := settings.features.count) not in (None, len(features)):
        raise Refusal(f"the table has {len(features)} features, but the settings give {count}")
    ours, named = list(map(fold, features)), list(map(fold, settings.features.names or ()))
    if sorted(ours) != sorted(named):
        return iter(chunks)
    order = list(map(ours.index, named))
    return (replace(chunk, X=chunk.X[:, order]) for chunk in chunks)


def encoded(settings: Settings, role: str, records: pa.RecordBatch) -> Parcel:
    values = formats.codec(settings, role).encode(records) if len(records) else []
    keyed = zip(formats.keys(role, records), values, strict=True)
    return Parcel(role, [{"key": key, "value": value} for key, value in keyed])


@dataclass(frozen=True)
class TableFeed:
    """A table's rows as events, each label after its delay."""

    rows: int
    labelling: Labelling
    timed_delays: bool = False
    """Whether delays are in milliseconds, not rows."""
    rate: float | None = None
    seed: int = 0

    def records(self, chunks: Iterable[Chunk]) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Rows with no time get one: their moment, or flat out, a millisecond each up to now."""
        began, pace = now(), Pace(self.rate)
        tick, origin = (SECOND / self.rate, began) if self.rate else (1, began - self.rows)
        labeller, pending = Labeller(self.labelling, self.seed), Pending()
        first, latest = 0, batches.NEVER
        for chunk in chunks:
            rows = np.arange(first, first + len(chunk))
            times = origin + (rows * tick).astype(np.int64) if chunk.times is None else chunk.times
            events = _events(chunk, times, rows, prefix=np.base_repr(began, 36).lower())
            clock = times if self.timed_delays else rows
            if chunk.labels is not None:
                at, delays = labeller.draw(chunk)
                about = {name: events[name].take(at) for name in ("id", "stream")}
                due, labels = clock[at] + delays, chunk.labels.take(at)
                pending.add(Record.LABEL.columns(**about, timestamp=due, label=labels))
            reached = np.maximum.accumulate(np.maximum(times, latest))
            for step in pace.steps(rows):
                yield "features", events[step]
                labels = pending.take(clock[step].max())
                yield "labels", self._stamped(labels, reached, first, tick)
            first, latest = first + len(chunk), reached[-1]
        # The rest are stamped with their full delay, but nobody has to wait for them.
        yield "labels", self._stamped(pending.take(batches.FOREVER), [latest], first - 1, tick)

    def _stamped(self, labels: pa.RecordBatch, times: Any, first: int, tick: float) -> Any:
        """A label that is due at a row takes that row's time."""
        if self.timed_delays:
            return labels
        due = labels["timestamp"].to_numpy() - first
        beyond = np.maximum(due - len(times) + 1, 0)
        stamps = np.take(times, due - beyond) + (beyond * tick).astype(np.int64)
        return labels.set_column(1, labels.field("timestamp"), stamps)


def _events(chunk: Chunk, times: Array, rows: Array, prefix: str) -> pa.RecordBatch:
    """Made-up ids differ from one sending to the next, or new rows would pass for repeats."""
    ids = [f"{prefix}-{row + 1}" for row in rows.tolist()] if chunk.ids is None else chunk.ids
    streams = {} if chunk.streams is None else {"stream": chunk.streams}
    return Record.FEATURE.columns(
        id=ids, timestamp=times, features=feature_lists(chunk.X), **streams
    )


def own_records(path: Path, settings: Settings, role: str, rate: float | None) -> Iterator[Parcel]:
    """JSON Lines of a role's records. A dead letter stands for the bytes that it holds."""
    codec, pace, sent = JsonCodec(formats.RECORDS[role]), Pace(rate), 0
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        while some := list(islice(lines, LINES)):
            good, errors = codec.decode([line.encode() for _, line in some])
            if len(good):
                require_our_format(settings, role)
            records = encoded(settings, role, good).records
            for index, cause in sorted(errors.items()):
                records.insert(index, {"value": _letter_value(*some[index], cause)})
            for step in pace.steps(np.arange(sent, sent + len(records))):
                yield Parcel(role, records[step])
            sent += len(records)


def _letter_value(number: int, line: str, cause: str) -> bytes:
    letters, errors = JsonCodec(Record.DEAD_LETTER).decode([line.encode()])
    if errors:
        raise ValueError(f"line {number}: {cause}")
    [letter] = letters.to_pylist()
    if letter["truncated"]:
        raise ValueError(f"line {number}: the dead letter holds only the start of its record")
    try:
        return b64decode(letter["value"], validate=True)
    except ValueError as error:
        raise ValueError(f"line {number}: field 'value' is not base64: {error}") from error


def own_role(path: Path) -> str | None:
    """The role whose records a JSON Lines file holds, judged by its first; None for a table."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
        first = text.readline().encode()
    for role in ("features", "labels", "dead_letters"):
        record = formats.RECORDS[role]
        fits = not JsonCodec(record).decode([first]).errors
        if fits and json.loads(first).keys() <= set(record.arrow.names):
            return role
    return None


def recorded(
    recording: Recording, settings: Settings, speed: float | None, keep_timestamps: bool
) -> Iterator[Parcel]:
    """A recording's records, byte for byte, with `speed` seconds of event time to the second."""
    reading = recording.settings.model_copy(update={"registry": settings.registry})
    pace = Pace(speed and speed * SECOND)
    columns = ["key", "value", "headers", "partition", *["timestamp"] * keep_timestamps]
    for rows, times in timeline.raw(recording, reading):
        for step in pace.steps(times):
            roles = rows["role"].to_numpy()[step]
            for number, role in enumerate(INPUTS):
                yield Parcel(role, rows[step].select(columns).filter(roles == number).to_pylist())
