"""Decodes keys and values in each format, so that a field can be found in them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from pipeline.records.framing import Writers
from pipeline.records.unlisted import NOTHING, Known
from schemas.codecs import decode_apart

type Faults = dict[int, str]
"""Why each refused record, by its index, was refused. The first cause stands."""

KINDS = {str: pa.string(), float: pa.float64(), bool: pa.bool_(), int: pa.int64()}
KINDS |= {bytes: pa.binary(), datetime: pa.timestamp("us", "UTC")}  # from Protobuf


class Payloads(Protocol):
    """The keys, or the values, of a batch of records."""

    def find(self, names: Sequence[str]) -> list[pa.Array]:
        """A field's columns, one for each of its types."""

    def fields(self) -> Iterator[tuple[str, ...]]:
        """The names that lead to each value or array, some more than once."""

    def plain(self, known: Known) -> list[Any]:
        """Each one as JSON would give it, though it may lack the `known` fields."""


class AvroPayloads:
    def __init__(self, values: Sequence[bytes | None], faults: Faults, writers: Writers) -> None:
        self._versions, self._count = [], len(values)
        for writer, skip, some, places in writers.sort(values, faults):
            batch, errors = writer.decode(some, skip)
            for index, cause in errors.items():
                faults.setdefault(int(places[index]), cause)
            places = np.delete(places, list(errors)) if errors else places
            self._versions.append((writer.tree(batch), spreader(places, len(values)), places))

    def find(self, names: Sequence[str]) -> list[pa.Array]:
        return [spread(found) for tree, spread, _ in self._versions for found in tree.find(names)]

    def fields(self) -> Iterator[tuple[str, ...]]:
        for tree, *_ in self._versions:
            yield from tree.paths()

    def plain(self, known: Known) -> list[Any]:
        values: list[Any] = [None] * self._count
        for tree, _, places in self._versions:
            for place, value in zip(places, tree.plain(known), strict=False):
                values[place] = value
        return values


class PlainPayloads:
    """Python values, such as JSON and Protobuf give."""

    def __init__(
        self, values: Sequence[bytes | None], faults: Faults, parse: Callable[[Any], Any]
    ) -> None:
        self._faults = faults
        try:
            roots = list(map(parse, values))
        except ValueError, TypeError:
            roots = list(self._parse_each(values, parse))
        self._found: dict[tuple[str, ...], list[Any]] = {(): roots}

    def find(self, names: Sequence[str]) -> list[pa.Array]:
        values = self._values(tuple(names))
        kinds = set(map(type, values)) - {type(None)}
        if len(kinds) == 1:
            return self._columns(kinds.pop(), values, names)
        return [
            column
            for kind in kinds
            for column in self._columns(
                kind, [v if type(v) is kind else None for v in values], names
            )
        ]

    def fields(self, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
        values = self._values(above)
        if any(value is not None and type(value) is not dict for value in values):
            yield above
        for name in {name: 0 for value in values if type(value) is dict for name in value}:
            yield from self.fields((*above, name))

    def plain(self, known: Known) -> list[Any]:
        return self._found[()]

    def numbers(self, above: tuple[str, ...], names: Collection[str]) -> Iterable[np.ndarray]:
        """A column for each of an object's fields, or none if any value is not a number or null.

        Going record by record, as they lie in memory, is several times faster than `find`.
        """
        parents = (p if type(p) is dict else NOTHING for p in self._values(above))
        values = list(chain.from_iterable(map(parent.get, names) for parent in parents))
        try:
            numbers = pa.array(values, pa.float64()).to_numpy(zero_copy_only=False)
        except ValueError, TypeError, OverflowError:
            return ()
        columns: np.ndarray = numbers.reshape(-1, len(names)).T
        return columns

    def _values(self, names: tuple[str, ...]) -> list[Any]:
        if not names:
            return self._found[()]
        above, name = names[:-1], names[-1]
        if above not in self._found:
            self._found[above] = self._values(above)
        try:
            return [parent[name] for parent in self._found[above]]
        except KeyError, TypeError:
            return [p.get(name) if type(p) is dict else None for p in self._found[above]]

    def _parse_each(self, values: Sequence[bytes | None], parse: Any) -> Iterator[Any]:
        for index, value in enumerate(values):
            try:
                yield None if value is None else parse(value)
            except ValueError as error:
                self._faults.setdefault(index, f"cannot be decoded: {error}")
                yield None

    def _columns(self, kind: type, values: list[Any], names: Sequence[str]) -> list[pa.Array]:
        if kind is dict:
            return [pa.array([v if v is None else NOTHING for v in values], pa.struct([]))]
        if kind is list:
            return self._lists(values, names)
        try:
            return [pa.array(values, KINDS[kind])]
        except OverflowError:  # of 64 bits; as text it is still a sound id or number
            return [pa.array([value if value is None else str(value) for value in values])]

    def _lists(self, values: list[Any], names: Sequence[str]) -> list[pa.Array]:
        """Lists of numbers, and lists of text. One with a word or a long id in it is all text."""
        for items in (pa.float64(), pa.string()):
            with suppress(ValueError):
                return [_as_lists(items, values)]
        texts = [list(map(_spelled, v)) if v and any(map(_is_text, v)) else None for v in values]
        numbers = [None if text else value for value, text in zip(values, texts, strict=True)]
        columns = []
        for items, some in ((pa.float64(), numbers), (pa.string(), texts)):
            column, errors = apart(partial(_as_lists, items), some)
            columns.append(column)
            for index, cause in errors.items():
                self._faults.setdefault(index, f"field {'.'.join(names)!r}: {cause}")
        return columns


def _as_lists(items: pa.DataType, values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.list_(items))
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from error


def _is_text(item: Any) -> bool:
    return type(item) is str or (type(item) is int and abs(item) > 2**53)


def _spelled(item: Any) -> Any:
    return str(item).lower().removesuffix(".0") if isinstance(item, int | float) else item


def parse_json(value: bytes) -> Any:
    """JSON, after the five bytes of a registry's framing if it has them."""
    return from_json(value[5:] if value[:1] == b"\0" else value)


def parse_integer(size: int, value: bytes) -> int:
    """As Java's serializers write one."""
    if len(value) != size:
        raise ValueError(f"{len(value)} bytes are not an integer of {size}")
    return int.from_bytes(value, signed=True)


def apart(convert: Callable[[Any], pa.Array], values: Any) -> tuple[pa.Array, Faults]:
    """Converts what it can, and leaves null for the rest."""
    batch, errors = decode_apart(lambda some: pa.record_batch([convert(some)], ["only"]), values)
    if not errors:
        return batch.column(0), errors
    places = np.delete(np.arange(len(values)), list(errors))
    return spreader(places, len(values))(batch.column(0)), errors


def spreader(places: Any, count: int) -> Callable[[pa.Array], pa.Array]:
    """Puts a column's values at `places` in a column of `count`, with null between them."""
    if len(places) == count:
        return lambda column: column
    sources = np.full(count, -1)
    sources[places] = np.arange(len(places))
    indices = pa.array(sources, mask=sources < 0)
    return lambda column: column.take(indices)
