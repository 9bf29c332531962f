"""Packs an event whose values need no converting, and leaves any other to the readers.

The readers work on Arrow columns, and take about a millisecond however few the events are.
"""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from learners import FIELDS, LARGE, Features, pack_values
from pipeline.records.unlisted import Known

MOST_BYTES = 16_384  # of an event, which is then within every limit
PLAIN = {"numbers": float, "categories": str, "texts": str, "times": int}

type Event = dict[str, Any]
type Way = Sequence[str]


class Row(NamedTuple):
    stream: str | None
    features: bytes
    named: bytes


class Columns:
    def __init__(
        self, layout: Features, ways: Iterable[Way], stream: Way | None, known: Known | None
    ) -> None:
        """`ways` lead to the columns. If fields that are not `known` count, there must be none."""
        self._columns = list(zip(layout.columns, ways, strict=True))
        self._stream, self._known = stream, known

    def __call__(self, event: Event, embed: Any) -> Row | None:
        if self._known is not None and not _is_known(event, self._known):
            return None
        features, maps = list[float](), dict[str, dict[str, Any]]()
        for column, way in self._columns:
            if (value := _at(event, way)) is None:
                features += [math.nan] * len(column.features)
            elif (plain := column.plain(value)) is None:
                return None
            elif field := column.field:
                maps.setdefault(field, {})[column.name] = plain
            else:
                features += plain
        stream = _at(event, self._stream) if self._stream else None
        has_value = maps or any(value == value for value in features)
        return _row(stream, features, maps, embed) if has_value else None


def own_record(event: Event, embed: Any) -> Row | None:
    features, maps = event.get("features", []), {n: event[n] for n in FIELDS if n in event}
    if type(features) is not list or not {float, int}.issuperset(map(type, features)):
        return None
    for name, values in maps.items():
        if type(values) is not dict or not {PLAIN.get(name)}.issuperset(map(type, values.values())):
            return None
    has_value = features or any(maps.values())
    return _row(event.get("stream"), features, maps, embed) if has_value else None


def _row(stream: Any, features: list[float], maps: Any, embed: Any) -> Row | None:
    if stream is not None and not (type(stream) is str and 0 < len(stream) <= 50):
        return None
    if any(abs(value) >= LARGE for value in features):  # which also travel as named numbers
        return None
    try:
        return Row(stream, struct.pack(f"<{len(features)}f", *features), pack_values(maps, embed))
    except struct.error:  # a time past 64 bits
        return None


def _at(event: Any, way: Way) -> Any:
    for name in way:
        event = event.get(name) if type(event) is dict else None
    return event


def _is_known(event: Any, known: Known) -> bool:
    return type(event) is dict and all(
        name in known and ((inner := known[name]) is None or _is_known(value, inner))
        for name, value in event.items()
    )
