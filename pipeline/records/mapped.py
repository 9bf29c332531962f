"""Applies a mapping: a team's records in, our feature or label columns out."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import COLUMN_KINDS, FIELDS, Column, Events, Features, Floats, as_map
from pipeline.records.decoders import decoders
from pipeline.records.framing import Registered
from pipeline.records.places import Records
from pipeline.records.raw import RawRecord
from pipeline.records.times import as_time
from pipeline.records.unlisted import known_fields, unlisted_maps
from pipeline.settings import FeatureMapping, LabelMapping, RecordMapping
from schemas import Decoded, Record

ENOUGH_EVENTS = 1000  # without a value for a place, to suspect its spelling
FILTERED = "filtered out"
"""Stands among a reader's errors for a record that is sound, but not wanted."""

log = logging.getLogger("weakstream")


class MappedReader:
    """A `formats.Reader`.

    >>> from types import SimpleNamespace
    >>> line = {"name": "line", "kind": "category", "values": ["a", "b"]}
    >>> mapping = FeatureMapping(format="json", id="$key", columns=["oven.heat", line])
    >>> value = b'{"oven": {"heat": 180}, "line": "b"}'
    >>> batch, _ = MappedReader(mapping)([SimpleNamespace(key=b"7", value=value, timestamp=5)])
    >>> batch.select(["id", "timestamp", "features"]).to_pylist()
    [{'id': '7', 'timestamp': 5, 'features': [180.0, 0.0, 1.0]}]
    """

    def __init__(
        self, mapping: FeatureMapping | LabelMapping, registered: Registered | None = None
    ) -> None:
        self._mapping, self._decoders = mapping, decoders(mapping, registered)
        self._watched, self._never_seen = 0, list[str]()
        self._known = None
        if isinstance(mapping, FeatureMapping) and mapping.learn_unlisted:
            self._known = known_fields(mapping.places)

    def __call__(self, raw: Sequence[RawRecord]) -> Decoded:
        mapping, records = self._mapping, Records(raw, self._decoders, self._mapping.decimals)
        records.faults |= dict.fromkeys(_unwanted(records, mapping), FILTERED)
        time = partial(as_time, unit=mapping.time_unit, zone=mapping.time_zone)
        columns = {
            "id": records.require(mapping.id, records.text(mapping.id)),
            "timestamp": records.require(
                mapping.timestamp, records.read(mapping.timestamp, time, pa.int64())
            ),
        }
        if mapping.stream:
            columns["stream"] = records.text(mapping.stream)
        if isinstance(mapping, LabelMapping):
            kind = Record.LABEL
            columns["label"] = (
                pa.repeat(mapping.constant, len(raw))
                if mapping.constant
                else records.require(mapping.label, records.text(mapping.label))
            )
        else:
            kind = Record.FEATURE
            events = events_in(records, mapping.layout)
            maps = events.maps
            if (known := self._known) is not None:
                for name, more in unlisted_maps(records.values.plain(known), known).items():
                    maps[name] = _together(maps[name], more) if name in maps else more
            columns |= _event_columns(events.X, maps)
            if mapping.fields:
                columns["fields"] = as_map([(f, records.text(f)) for f in mapping.fields])
        batch = kind.columns(**columns)
        if records.faults:
            batch = batch.take(np.delete(np.arange(len(raw)), list(records.faults)))
        if isinstance(mapping, FeatureMapping) and len(batch) and self._watched < ENOUGH_EVENTS:
            self._watch(absent_places(mapping, batch), len(batch))
        return Decoded(batch, dict(sorted(records.faults.items())))

    def _watch(self, absent: list[str], events: int) -> None:
        """A misspelt field would else pass for a missing value in every event."""
        if self._watched:
            absent = sorted(set(absent).intersection(self._never_seen))
        self._watched, self._never_seen = self._watched + events, absent
        if absent and self._watched >= ENOUGH_EVENTS:
            log.warning("No event so far has %.300s; see mapping.features", ", ".join(absent))


def blocks(layout: Features, events: pa.RecordBatch) -> Iterator[tuple[Column, Floats]]:
    """Each column that makes features, with its part of the events' features."""
    matrix = events["features"].flatten().to_numpy().reshape(len(events), len(layout.names))
    columns = [column for column in layout.columns if column.features]
    ends = np.cumsum([len(column.features) for column in columns], dtype=int)
    return zip(columns, np.hsplit(matrix, ends[:-1]), strict=False)


def names_in(events: pa.RecordBatch) -> dict[str, list[str]]:
    """For each map of named values, the names that it has in a batch that is no slice."""
    return {field: events[field].keys.unique().to_pylist() for field in FIELDS}


def absent_places(mapping: FeatureMapping, events: pa.RecordBatch) -> list[str]:
    """The places of columns, or of the stream, that have no value in any of these events."""
    layout, names = mapping.layout, names_in(events)
    absent = [c.name for c, block in blocks(layout, events) if np.isnan(block).all()]
    absent += [c.name for c in layout.columns if c.field and c.name not in names[c.field]]
    if mapping.stream and events["stream"].null_count == len(events):
        absent.append(mapping.stream)
    return absent


def _unwanted(records: Records, mapping: RecordMapping) -> list[int]:
    """Those that the filter does not let through. Damage is never taken for that."""
    tests = [(False, *test) for test in mapping.where.items()]
    tests += [(True, *test) for test in mapping.unless.items()]
    out = np.zeros(len(records), bool)
    for rejects, place, values in tests:
        found = records.text(place).cast(pa.string()).fill_null("")
        out |= np.asarray(pc.is_in(found, pa.array(values))) == rejects
    return [index for index in np.flatnonzero(out).tolist() if index not in records.faults]


def without_filtered(errors: dict[int, str]) -> dict[int, str]:
    return {index: cause for index, cause in errors.items() if cause != FILTERED}


def events_in(records: Records, layout: Features) -> Events:
    if not layout.columns:
        return Events(np.zeros((len(records), 0), np.float32))
    number = COLUMN_KINDS["number"]
    plain = records.plain_numbers([c.name for c in layout.columns if type(c) is number])

    def block(column: Column) -> Floats | pa.Array:
        if type(column) is number and column.name in plain:
            return plain[column.name][:, None]
        return records.encode(column)

    return layout.assemble(block)


def _together(first: pa.MapArray, second: pa.MapArray) -> pa.MapArray:
    """Each row's entries of both."""
    rows = [np.repeat(np.arange(len(maps)), np.diff(maps.offsets)) for maps in (first, second)]
    order = np.concatenate(rows).argsort(kind="stable")
    keys = pa.concat_arrays([first.keys, second.keys]).take(order)
    items = pa.concat_arrays([first.items.cast(second.items.type), second.items]).take(order)
    return pa.MapArray.from_arrays(np.add(first.offsets, second.offsets), keys, items)


def event_columns(events: Events) -> dict[str, pa.Array]:
    """The `features` and the maps of named values, for `Record.FEATURE.columns`."""
    return _event_columns(events.X, events.maps)


def _event_columns(X: Floats, maps: dict[str, pa.MapArray]) -> dict[str, pa.Array]:
    """An empty map becomes null, as it is when no neighbour has an entry either."""
    columns = {"features": feature_lists(X)}
    for name, column in maps.items():
        edges, kind = column.offsets.to_numpy(), Record.FEATURE.type_of(name)
        empty = pa.array(edges[1:] == edges[:-1])
        columns[name] = pa.MapArray.from_arrays(edges, column.keys, column.items, kind, mask=empty)
    return columns


def feature_lists(X: Floats) -> pa.ListArray:
    """A matrix as the `features` column of feature records."""
    edges = np.arange(len(X) + 1, dtype=np.int32) * X.shape[1]
    return pa.ListArray.from_arrays(edges, X.ravel(), Record.FEATURE.type_of("features"))
