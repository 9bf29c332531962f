"""One field of many JSON objects as a column, taking each value as its producer meant it."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa


def column(field: pa.Field, objects: list[dict[str, Any]]) -> pa.Array:
    """Raises ValueError if any value is unfit."""
    name = field.name
    values: list[Any] = [found.get(name) for found in objects]
    kinds = set(map(type, values))
    if field.type == pa.string() and kinds & {int, float}:  # as ids and labels often are
        values = [str(int(v)) if type(v) in (int, float) and v % 1 == 0 else v for v in values]
    elif name == "features" and NoneType in kinds:
        values = [[] if value is None else value for value in values]
    elif pa.types.is_map(field.type) and not kinds <= {dict, NoneType}:
        # Arrow would take a list of pairs, and aborts the process if one of them is null.
        values = [_object(name, found) for found in objects]
    try:
        if name in NAMED:
            found = _named(field, values)
        else:
            found = pa.array(values, with_doubles(field.type)).cast(field.type, safe=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"field {name!r}: {error}") from error
    if found.null_count and not field.nullable:
        raise ValueError(f"field {name!r} is missing")
    return found


def with_doubles(kind: pa.DataType) -> pa.DataType:
    """JSON's numbers are doubles. As float32, Arrow would write fewer digits and refuse 2²⁴ + 1."""
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, with_doubles(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(with_doubles(kind.value_type))
    return pa.float64() if kind == pa.float32() else kind


def _object(name: str, found: dict[str, Any]) -> dict[str, Any] | None:
    """Beside features, a field with the name of one of our maps may be the producer's own."""
    if (value := found.get(name)) is None or type(value) is dict:
        return value
    if name in NAMED and found.get("features"):
        return None
    raise ValueError(f"field {name!r} must be an object")


def _named(field: pa.Field, objects: list[dict[str, Any] | None]) -> pa.Array:
    """A null in an object is left out, like a key that is not there."""
    exact, convert = NAMED[field.name]
    values = list(chain.from_iterable(map(dict.values, filter(None, objects))))
    if field.name == "tags" and {list}.issuperset(map(type, values)):
        exact, values = str, list(chain.from_iterable(values))
    if not {exact}.issuperset(map(type, values)):
        objects = [
            one and {key: convert(value) for key, value in one.items() if value is not None}
            for one in objects
        ]
    return pa.array(objects, field.type)


def _number(value: Any) -> float:
    if not isinstance(value, int | float):
        raise ValueError(f"{value!r:.60} is not a number")
    return float(value)


def _string(value: Any) -> str:
    """
    >>> [_string(value) for value in ("a", 7, 7.0, 0.5, True)]
    ['a', '7', '7', '0.5', 'true']
    """
    if isinstance(value, list | dict):
        raise ValueError(f"{value!r:.60} is not a single value")
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _time(value: Any) -> int:
    """
    >>> _time("1970-01-01T01:00:02+01:00"), _time("1970-01-01 00:00:03"), _time(4.0)
    (2000, 3000, 4)
    """
    if type(value) in (int, float):
        return int(value)
    try:
        moment = datetime.fromisoformat(value)
    except ValueError, TypeError:
        raise ValueError(f"{value!r:.60} is not epoch milliseconds or an ISO 8601 time") from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _tags(value: Any) -> list[str]:
    tags = value if isinstance(value, list) else [value]
    return [_string(tag) for tag in tags if tag is not None]


# For each map of named values: the type that needs no converting, if any, and how others do.
NAMED: dict[str, tuple[type | None, Callable[[Any], Any]]] = {
    "numbers": (float, _number),
    "categories": (str, _string),
    "texts": (str, _string),
    "times": (int, _time),
    "tags": (None, _tags),
}
