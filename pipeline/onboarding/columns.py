"""How a sample's columns are read, and which of them give the label away."""

import numpy as np
import pyarrow as pa

import learners
from learners import FIELDS, Events, position_name
from pipeline.onboarding.dry_run import pairs
from pipeline.records.mapped import names_in
from pipeline.settings import Settings

READINGS = dict(zip(FIELDS, ("number", "category", "text", "time", "tags"), strict=True))


def readings(settings: Settings, events: pa.RecordBatch) -> dict[str, str]:
    """By name: what a mapping lists or ignores, and what else the sampled events hold."""
    mapping, width = settings.mapping.features, width_of(settings, events)
    listed = (
        mapping.layout.readings if mapping else dict.fromkeys(_names(settings, width), "number")
    )
    copies = set(map(position_name, range(width)))
    seen: dict[str, list[str]] = {}
    for field, names in names_in(events).items():
        for name in names:
            if name not in listed and name not in copies:
                seen.setdefault(name, []).append(READINGS[field])
    note = " (unlisted)" if mapping else ""
    ignored = dict.fromkeys(mapping.ignore if mapping else (), "ignored")
    return listed | {name: " or ".join(kinds) + note for name, kinds in seen.items()} | ignored


def leaks(settings: Settings, events: pa.RecordBatch, labels: pa.RecordBatch) -> dict[str, str]:
    """Each column that gives away the labels of the events that have one, with the evidence."""
    width = width_of(settings, events)
    events = events.filter(events["features"].value_lengths().to_numpy() == width)
    of_events, of_labels = pairs(events, labels)
    if not len(events := events.take(of_events)):
        return {}
    X = events["features"].flatten().to_numpy(zero_copy_only=False).reshape(len(events), width)
    named = events.select(list(FIELDS)).to_struct_array()
    truths = labels["label"].take(of_labels)
    return learners.leaking_columns(Events(X, named), _names(settings, width), truths)


def width_of(settings: Settings, events: pa.RecordBatch) -> int:
    """How many features an event must have: as the settings say, or else as most have."""
    if settings.features.count is not None:
        return settings.features.count
    return int(np.bincount(events["features"].value_lengths(), minlength=1).argmax())


def _names(settings: Settings, width: int) -> list[str]:
    return settings.features.names or list(map(position_name, range(width)))
