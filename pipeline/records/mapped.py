"""Applies a mapping: a team's records in, our feature or label columns out."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from learners import COLUMN_KINDS, Column, Events, Features, Floats, cells
from pipeline.records.places import Records, Registered, decoders
from pipeline.records.raw import RawRecord
from pipeline.records.times import as_time
from pipeline.settings import FeatureMapping, LabelMapping
from schemas import Decoded, Record

ENOUGH_EVENTS = 1000  # without a value for a place, to suspect its spelling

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

    def __call__(self, raw: Sequence[RawRecord]) -> Decoded:
        mapping, records = self._mapping, Records(raw, self._decoders)
        time = partial(as_time, unit=mapping.time_unit, zone=mapping.time_zone)
        columns = {
            "id": records.require(mapping.id, _text(records, mapping.id)),
            "timestamp": records.require(
                mapping.timestamp, records.read(mapping.timestamp, time, pa.int64())
            ),
        }
        if mapping.stream:
            columns["stream"] = _text(records, mapping.stream)
        if isinstance(mapping, LabelMapping):
            kind = Record.LABEL
            columns["label"] = records.require(mapping.label, _text(records, mapping.label))
        else:
            kind = Record.FEATURE
            columns["features"] = _features(records, mapping.layout)
            if mapping.fields:
                columns["fields"] = _fields(records, mapping.fields)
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
    """Each column, with its part of the events' features."""
    matrix = events["features"].flatten().to_numpy().reshape(len(events), -1)
    ends = np.cumsum([len(column.features) for column in layout.columns])
    return zip(layout.columns, np.hsplit(matrix, ends[:-1]), strict=True)


def absent_places(mapping: FeatureMapping, events: pa.RecordBatch) -> list[str]:
    """The places of features, or of the stream, that have no value in any of these events."""
    absent = [c.name for c, block in blocks(mapping.layout, events) if np.isnan(block).all()]
    if mapping.stream and events["stream"].null_count == len(events):
        absent.append(mapping.stream)
    return absent


def _text(records: Records, place: str) -> pa.Array:
    return records.read(place, cells.spelled, pa.string())


def _features(records: Records, layout: Features) -> pa.Array:
    number = COLUMN_KINDS["number"]
    plain = records.plain_numbers([c.name for c in layout.columns if type(c) is number])

    def block(column: Column) -> Floats:
        if type(column) is number and column.name in plain:
            return plain[column.name].astype(np.float32)[:, None]
        return records.encode(column)

    return feature_lists(layout.assemble(block).X)


def event_columns(events: Events) -> dict[str, pa.Array]:
    """The `features` and the maps of named values, for `Record.FEATURE.columns`."""
    return {"features": feature_lists(events.X), **events.maps}


def feature_lists(X: Floats) -> pa.ListArray:
    """A matrix as the `features` column of feature records."""
    edges = np.arange(len(X) + 1, dtype=np.int32) * X.shape[1]
    return pa.ListArray.from_arrays(edges, X.ravel(), Record.FEATURE.type_of("features"))


def _fields(records: Records, places: list[str]) -> pa.Array:
    """A map for each record, of the places that it has."""
    texts = pa.concat_arrays([_text(records, place) for place in places])
    present = texts.is_valid().to_numpy(zero_copy_only=False).reshape(len(places), -1).T
    rows, names = np.nonzero(present)
    offsets = np.r_[0, present.sum(axis=1).cumsum()].astype(np.int32)
    keys, items = pa.array(places).take(names), texts.take(names * len(records) + rows)
    return pa.MapArray.from_arrays(offsets, keys, items, Record.FEATURE.type_of("fields"))
