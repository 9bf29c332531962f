"""What a Python value is, where no column says: in a dictionary, or under a key never seen."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from learners.features.packing import CATEGORY, NUMBER, TAG, TEXT, TIME

TEXT_WORDS = 4  # a string of this many words is free text
MAX_DEPTH = 24
# Digits that start with 0, or are too many for a double, are a code.
SPELLED_NUMBER = re.compile(r"\s*[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]\d+)?\s*", re.ASCII)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:)")


def named_values(row: Mapping[Any, Any], above: str = "") -> Iterator[tuple[int, str, Any]]:
    """Each value's kind, name and content. A list of tags gives one for each tag.

    >>> list(named_values({"a": {"b": 2}, "day": "1970-01-02", "c": None, 7: ["x"]}))
    [(0, 'a.b', 2.0), (3, 'day', 86400000), (4, '7', 'x')]
    """
    if above.count(".") > MAX_DEPTH:
        raise ValueError(f"{above:.60} nests deeper than the limit of {MAX_DEPTH}")
    for key, value in row.items():
        name = f"{above}{key}"
        match value.item() if isinstance(value, np.generic) else value:
            case float() | int() as number:
                yield NUMBER, name, _as_float(number)
            case str() as text:
                yield from _string(name, text)
            case None:
                pass
            case _ if type(value).__name__ in ("NAType", "NaTType"):
                pass
            case date() as moment:
                yield TIME, name, milliseconds(moment)
            case time() as clock:
                yield TIME, name, milliseconds(datetime.combine(date(1970, 1, 1), clock))
            case timedelta() as duration:
                yield NUMBER, name, duration.total_seconds()
            case Real() | Decimal() as number:
                yield NUMBER, name, _as_float(number)
            case Mapping() as inner:
                yield from named_values(inner, f"{name}.")
            case list() | tuple() | set() | frozenset() | np.ndarray() as items:
                yield from _list(name, items)
            case _:
                raise ValueError(f"{name!r} holds a {type(value).__name__}, which is no feature")


def _as_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.nan


def _string(name: str, text: str) -> Iterator[tuple[int, str, Any]]:
    if SPELLED_NUMBER.fullmatch(text):
        yield NUMBER, name, float(text)
        return
    try:
        if ISO_DATE.match(text):
            yield TIME, name, milliseconds(datetime.fromisoformat(text))
            return
    except ValueError:
        pass
    if words := len(text.split(maxsplit=TEXT_WORDS)):
        yield TEXT if words >= TEXT_WORDS else CATEGORY, name, text


def _list(name: str, items: Any) -> Iterator[tuple[int, str, Any]]:
    """With a float among them, they are a vector."""
    if any(isinstance(item, float | np.floating) for item in items):
        yield from named_values({f"{name}[{place}]": item for place, item in enumerate(items)})
    else:
        tags = sorted(str(item) for item in items if item is not None)
        yield from ((TAG, name, tag) for tag in tags)


def milliseconds(moment: date) -> int:
    """A time that states no zone is in UTC."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
