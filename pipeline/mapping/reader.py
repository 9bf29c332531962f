"""Applies a mapping: a team's records in, our feature or label columns out."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.mapping.conversions import as_number, as_text, as_time, as_vector
from pipeline.mapping.raw import RawRecord
from pipeline.mapping.records import Records, Registered, decoders
from pipeline.settings import FeatureMapping, LabelMapping
from schemas import Decoded, Record

VECTOR = pa.list_(pa.float32())
ENOUGH_EVENTS = 1000  # without a value for a place, to suspect its spelling

log = logging.getLogger("weakstream")


class MappedReader:
    """A `formats.Reader`.

    >>> from types import SimpleNamespace
    >>> mapping = FeatureMapping(
    ...     format="json", id="$key", numbers=["oven.heat"], categories={"line": ["a", "b"]}
    ... )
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
            columns["features"] = _features(records, mapping)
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


def absent_places(mapping: FeatureMapping, events: pa.RecordBatch) -> list[str]:
    """The places of features, or of the stream, that have no value in any of these events."""
    matrix = events["features"].flatten().to_numpy().reshape(len(events), -1)
    empty = np.isnan(matrix).all(axis=0)
    places = [place for place, _ in mapping.columns]
    seen = {place for place, is_empty in zip(places, empty, strict=True) if not is_empty}
    absent = [place for place in dict.fromkeys(places) if place not in seen]
    if mapping.stream and events["stream"].null_count == len(events):
        absent.append(mapping.stream)
    return absent


def _text(records: Records, place: str) -> pa.Array:
    return records.read(place, as_text, pa.string())


def _features(records: Records, mapping: FeatureMapping) -> pa.Array:
    """In the order of `mapping.names`."""
    count, blocks = len(records), []
    if mapping.numbers:
        columns = np.empty((len(mapping.numbers), count), np.float32)
        plain = records.plain_numbers(mapping.numbers)
        with np.errstate(over="ignore"):
            for column, place in zip(columns, mapping.numbers, strict=True):
                column[:] = plain[place] if place in plain else _numbers(records, place)
        blocks.append(columns.T)
    blocks += [_vectors(records, place, length) for place, length in mapping.arrays.items()]
    blocks += [_one_hot(records, place, values) for place, values in mapping.categories.items()]
    matrix = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    offsets = np.arange(count + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, matrix.ravel(), Record.FEATURE.type_of("features"))


def _numbers(records: Records, place: str) -> np.ndarray:
    column = records.read(place, as_number, pa.float64())
    numbers: np.ndarray = column.to_numpy(zero_copy_only=False)
    return numbers


def _vectors(records: Records, place: str, length: int) -> np.ndarray:
    lists = records.read(place, partial(as_vector, length=length), VECTOR)
    present: np.ndarray = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, length)
    if not lists.null_count:
        return present
    block = np.full((len(lists), length), np.nan, np.float32)
    block[lists.is_valid().to_numpy(zero_copy_only=False)] = present
    return block


def _one_hot(records: Records, place: str, values: list[str]) -> np.ndarray:
    """A value that is not listed has zero in every column, and a missing one NaN."""
    texts = _text(records, place)
    codes = pc.index_in(texts, pa.array(values)).fill_null(-1).to_numpy()
    block: np.ndarray = (codes[:, None] == np.arange(len(values))).astype(np.float32)
    if texts.null_count:
        block[texts.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return block


def _fields(records: Records, places: list[str]) -> pa.Array:
    """A map for each record, of the places that it has."""
    texts = pa.concat_arrays([_text(records, place) for place in places])
    present = texts.is_valid().to_numpy(zero_copy_only=False).reshape(len(places), -1).T
    rows, names = np.nonzero(present)
    offsets = np.r_[0, present.sum(axis=1).cumsum()].astype(np.int32)
    keys, items = pa.array(places).take(names), texts.take(names * len(records) + rows)
    return pa.MapArray.from_arrays(offsets, keys, items, Record.FEATURE.type_of("fields"))
