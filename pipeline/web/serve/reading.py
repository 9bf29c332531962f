"""Requests' events as feature records, read as a pipeline or `train` would read them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from learners import FIELDS, Features, Learner
from pipeline.kafka.clients import Raw
from pipeline.records.decoders import json_decoders
from pipeline.records.mapped import MappedReader, event_columns, events_in
from pipeline.records.places import Records
from pipeline.records.unlisted import Known, known_fields, unlisted_maps
from pipeline.settings import FeatureMapping, Settings
from pipeline.settings.mappings import steps
from pipeline.stages import initial_model
from pipeline.web.serve import shortcut
from pipeline.web.serve.shortcut import Event, Row
from schemas import Decoded, JsonCodec, Record

ANONYMOUS = {"id": "request", "timestamp": 0}


@dataclass(eq=False)
class Shape:
    """One way in which events may be written."""

    read: Callable[[Sequence[Raw]], Decoded]
    names: list[str] | None
    """Of the features that it gives."""
    shortcut: Callable[[Event, Any], Row | None] | None


def shapes(settings: Settings, model: Learner | None) -> Callable[[Event], Shape]:
    """A mapping's, if there is one. Otherwise our own, or for a model file a row of its table."""
    if mapping := settings.mapping.features:
        mapped = Shape(_mapped(mapping), settings.features.layout, _shortcut(mapping))
        return lambda event: mapped
    own = Shape(_own_records, settings.features.layout, shortcut.own_record)
    if model is None or initial_model.names_of(model) is None:
        return lambda event: own
    rows = TableRows(layout := model.features_)
    ways = ([column.name] for column in layout.columns)
    row = Shape(rows, layout.names, shortcut.Columns(layout, ways, None, rows.known))
    marks = {"features", *FIELDS} - set(layout.readings)

    def shape(event: Event) -> Shape:
        is_own = any(type(event[name]) in (list, dict) for name in marks.intersection(event))
        return own if is_own else row

    return shape


def _shortcut(mapping: FeatureMapping) -> shortcut.Columns | None:
    """Only if all that it reads is in the value."""
    ways = [steps(column.name) for column in mapping.layout.columns]
    stream = steps(mapping.stream) if mapping.stream else None
    if mapping.decimals or any(way[0] != "$value" for way in filter(None, (*ways, stream))):
        return None
    known = known_fields(mapping.places) if mapping.learn_unlisted else None
    return shortcut.Columns(mapping.layout, [way[1:] for way in ways], stream and stream[1:], known)


def _mapped(mapping: FeatureMapping) -> MappedReader:
    """A request needs no id or time, and is JSON whatever the topic holds."""
    unused = {
        "id": "$timestamp",
        "timestamp": "$timestamp",
        "fields": [],
        "where": {},
        "unless": {},
    }
    plain = {"format": "json", "schema_file": None, "time_unit": "ms"}
    keys = "json" if mapping.key_format in ("json", "avro", "protobuf") else "text"
    changes: dict[str, Any] = unused | plain | {"key_format": keys, "ignore": mapping.places}
    return MappedReader(replace(mapping, **changes))


def _own_records(raw: Sequence[Raw]) -> Decoded:
    values = [to_json(own | ANONYMOUS) if (own := _parsed(r.value)) else r.value for r in raw]
    return JsonCodec(Record.FEATURE).decode(values)


def _parsed(value: bytes) -> dict[str, Any]:
    """The reader will say what is wrong with one that is no object."""
    with suppress(ValueError):
        return event if type(event := from_json(value)) is dict else {}
    return {}


class TableRows:
    """Objects whose keys are the columns that a model was trained on."""

    def __init__(self, layout: Features) -> None:
        self._layout = layout
        self._guesses = not any(column.field for column in layout.columns)
        """A model that learned dictionaries does not know its other columns' kinds."""
        self.known: Known = dict.fromkeys(layout.readings)

    def __call__(self, raw: Sequence[Raw]) -> Decoded:
        records = _Flat(raw, json_decoders())
        events = events_in(records, self._layout)
        columns, count = event_columns(events), len(raw)
        if self._guesses:
            columns = unlisted_maps(records.values.plain(self.known), self.known) | columns
        values = sum(np.diff(columns[name].offsets) for name in FIELDS.keys() & columns.keys())
        blank = np.isnan(events.X).all(axis=1) & (values == 0)
        for index in np.flatnonzero(blank).tolist():
            listed = ", ".join(self._layout.readings)
            records.faults.setdefault(index, f"it has none of the model's columns: {listed:.300}")
        about = {name: pa.repeat(value, count) for name, value in ANONYMOUS.items()}
        batch = Record.FEATURE.columns(**about, **columns)
        if records.faults:
            batch = batch.take(np.delete(np.arange(count), list(records.faults)))
        return Decoded(batch, records.faults)


class _Flat(Records):
    """A column's name is a key as it stands, or else the way to a nested field."""

    def find(self, place: str) -> list[pa.Array]:
        nested = self.values.find(place.split(".")) if "." in place else []
        return self.values.find([place]) + nested

    def plain_numbers(self, places: Sequence[str]) -> dict[str, np.ndarray]:
        return super().plain_numbers([place for place in places if place.isidentifier()])
