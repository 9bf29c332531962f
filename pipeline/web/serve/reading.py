"""Requests' events as feature records, read as a pipeline or `train` would read them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from learners import FIELDS, Learner
from pipeline.kafka.clients import Raw
from pipeline.records.mapped import MappedReader, event_columns, events_in
from pipeline.records.places import Records, json_decoders
from pipeline.records.unlisted import unlisted_maps
from pipeline.settings import FeatureMapping, Settings
from pipeline.stages import initial_model
from schemas import Decoded, JsonCodec, Record

ANONYMOUS = {"id": "request", "timestamp": 0}


class Shape(NamedTuple):
    """One way in which events may be written."""

    read: Callable[[Sequence[Raw]], Decoded]
    names: list[str] | None
    """Of the features that it gives."""


def shapes(settings: Settings, model: Learner | None) -> Callable[[Raw], Shape]:
    """A mapping's, if there is one. Otherwise our own, or for a model file a row of its table."""
    if mapping := settings.mapping.features:
        mapped = Shape(_mapped(mapping), settings.features.layout)
        return lambda record: mapped
    own = Shape(_own_records, settings.features.layout)
    if model is None:
        return lambda record: own
    row = Shape(TableRows(model), model.features_.names)
    marks = {"features", *FIELDS} - set(model.features_.readings)

    def shape(record: Raw) -> Shape:
        event = _parsed(record.value)
        return own if any(type(event.get(name)) in (list, dict) for name in marks) else row

    return shape if initial_model.names_of(model) is not None else lambda record: own


def _mapped(mapping: FeatureMapping) -> MappedReader:
    """A request needs no id or time, and is JSON whatever the topic holds."""
    unused = {"id": "$timestamp", "timestamp": "$timestamp", "fields": []}
    plain = {"format": "json", "schema_file": None, "time_unit": "ms"}
    keys = "json" if mapping.key_format in ("json", "avro") else "text"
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

    def __init__(self, model: Learner) -> None:
        self._layout = model.features_
        self._guesses = not any(column.field for column in self._layout.columns)
        """A model that learned dictionaries does not know its other columns' kinds."""

    def __call__(self, raw: Sequence[Raw]) -> Decoded:
        records = _Flat(raw, json_decoders())
        events = events_in(records, self._layout)
        columns, count = event_columns(events), len(raw)
        if self._guesses:
            known: Any = dict.fromkeys(self._layout.readings)
            columns = unlisted_maps(records.values.plain(known), known) | columns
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
