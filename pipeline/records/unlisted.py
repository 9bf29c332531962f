"""The fields that a mapping does not list, each taken as a named value of the kind it looks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from learners import FIELDS, named_values
from pipeline.settings.mappings import place_of, steps

MAX_DEPTH = 8  # of objects within objects
NOTHING: dict[str, Any] = {}

type Known = dict[str, Known | None]
"""The fields of an object that are spoken for: in part, or wholly if None."""


def known_fields(places: Iterable[str]) -> Known | None:
    """
    >>> known_fields(["a.b", "c", "c.d", "$key"])
    {'a': {'b': None}, 'c': None}
    """
    top: Known = {"$value": {}}
    for *above, name in sorted(map(steps, places), key=len, reverse=True):
        known: Any = top
        for parent in above:
            known = known.setdefault(parent, {})
        known[name] = None
    return top["$value"]


def unlisted_maps(values: list[Any], known: Known) -> dict[str, pa.MapArray]:
    """The maps of named values that have an entry, from each record's value as Python has it."""
    maps = defaultdict[str, list[dict[str, Any]]](lambda: [{} for _ in values])
    fields = list(FIELDS)
    for row, unlisted in _unlisted(values, known, ("$value",)):
        with suppress(ValueError):  # names with more dots than `named_values` allows levels
            for kind, name, value in named_values(unlisted):
                entries = maps[fields[kind]][row]
                if fields[kind] == "tags":
                    entries.setdefault(name, []).append(value)
                else:
                    entries[name] = value
    return {name: pa.array(rows, pa.map_(pa.string(), FIELDS[name])) for name, rows in maps.items()}


def _unlisted(
    values: list[Any], known: Known, above: tuple[str, ...]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Rows, each with some of its fields by their places. A row may come more than once."""
    objects = [value if type(value) is dict else NOTHING for value in values]
    keys: set[str] = set().union(*objects)
    if places := {key: place_of((*above, key)) for key in keys - known.keys()}:
        for row, fields in enumerate(objects):
            if found := {
                places[k]: _usable(v, len(above)) for k, v in fields.items() if k in places
            }:
                yield row, found
    for key, inner in known.items():
        if inner is not None and key in keys:
            yield from _unlisted([fields.get(key) for fields in objects], inner, (*above, key))


def _usable(value: Any, depth: int) -> Any:
    """Less what can be no feature: a field that nobody asked for must not cost its event."""
    if type(value) is dict:
        deeper = value.items() if depth < MAX_DEPTH else ()
        return {key: _usable(item, depth + 1) for key, item in deeper}
    if type(value) is list:
        return None if any(type(item) in (dict, list, bytes) for item in value) else value
    return None if type(value) is bytes else value
