"""Finds a field in decoded Avro records, through any nest of records, unions and maps."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from avro import schema as avro

from pipeline.records.logical import meant
from pipeline.records.unlisted import Known


class Tree:
    """A decoded column and its schema. Each level is indexed once, however many fields are read.

    The decoder puts null in each value that lies under a null, or a branch not taken.
    """

    def __init__(self, schema: avro.Schema, column: pa.Array) -> None:
        self._schema, self._column = schema, column

    def find(self, names: Sequence[str]) -> Iterator[pa.Array]:
        """A column for each type that the field can have; none if the schema lacks it."""
        match self._schema:
            case avro.UnionSchema():
                for branch in self._branches:
                    yield from branch.find(names)
            case _ if not names:
                yield meant(self._schema, self._column)
            case avro.RecordSchema() if names[0] in self._fields:
                yield from self._fields[names[0]].find(names[1:])
            case avro.MapSchema():
                entries = self._entries(names[0])
                yield from (found.take(entries) for found in self._items.find(names[1:]))

    def paths(self, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
        """The names that lead to each value or array."""
        match self._schema:
            case avro.UnionSchema():
                for branch in self._branches:
                    yield from branch.paths(above)
            case avro.RecordSchema():
                for name, field in self._fields.items():
                    yield from field.paths((*above, name))
            case avro.MapSchema():
                for key in self._keys:
                    yield from self._items.paths((*above, key.decode(errors="replace")))
            case _:
                yield above

    def plain(self, known: Known) -> list[Any]:
        """Each value as JSON would give it, less records' known fields. Empty if none is left."""
        match self._schema:
            case avro.UnionSchema():
                branches = filter(None, (branch.plain(known) for branch in self._branches))
                return list(map(_first, zip(*branches, strict=True)))
            case avro.RecordSchema():
                fields = {
                    name: values
                    for name, field in self._fields.items()
                    if (inner := known.get(name, {})) is not None and (values := field.plain(inner))
                }
                rows = zip(*fields.values(), strict=True)
                return [
                    {n: v for n, v in zip(fields, row, strict=True) if v is not None} or None
                    for row in rows
                ]
            case avro.MapSchema():
                entries = list(zip(_listed(self._column.keys), self._items.plain({}), strict=False))
                return [
                    {key: item for key, item in entries[start:stop] if key is not None} or None
                    for start, stop in pairwise(self._column.offsets.to_pylist())
                ]
        return _listed(meant(self._schema, self._column))

    @cached_property
    def _branches(self) -> list[Tree]:
        assert isinstance(self._schema, avro.UnionSchema)
        column = self._column
        return [
            Tree(branch, column.field(n) if pa.types.is_union(column.type) else column)
            for n, branch in enumerate(self._schema.schemas)
            if branch.type != "null"  # beside one other type, it only makes the column nullable
        ]

    @cached_property
    def _fields(self) -> dict[str, Tree]:
        assert isinstance(self._schema, avro.RecordSchema)
        column = self._column
        fields = self._schema.fields if pa.types.is_struct(column.type) else ()
        return {field.name: Tree(field.type, column.field(n)) for n, field in enumerate(fields)}

    @cached_property
    def _items(self) -> Tree:
        assert isinstance(self._schema, avro.MapSchema)
        return Tree(self._schema.values, self._column.items)

    @cached_property
    def _keys(self) -> dict[bytes, np.ndarray]:
        """Each key of the maps, with where its entries are among all of theirs."""
        coded = self._column.keys.view(pa.binary()).dictionary_encode()
        codes = coded.indices.to_numpy()
        entries = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum())
        return dict(zip(coded.dictionary.to_pylist(), entries, strict=False))

    def _entries(self, key: str) -> pa.Array:
        """Each map's last entry with this key, or null."""
        found = self._keys.get(key.encode(), np.zeros(0, np.intp))
        entries = np.full(len(self._column), -1)
        entries[self._column.offsets.to_numpy().searchsorted(found, "right") - 1] = found
        return pa.array(entries, mask=entries < 0)


def _first(values: Sequence[Any]) -> Any:
    return next((value for value in values if value is not None), None)


def _listed(column: pa.Array) -> list[Any]:
    """None for what Python cannot hold: text that is not UTF-8, or a time past the year 9999."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("ms"), safe=False)
    try:
        values: list[Any] = column.to_pylist()
    except ValueError, OverflowError:
        half = len(column) // 2
        return _listed(column[:half]) + _listed(column[half:]) if half else [None]
    return values
