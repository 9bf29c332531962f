"""Finds a field in decoded Avro records, through any nest of records, unions and maps."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from avro import schema as avro

from pipeline.records.avro import reference
from pipeline.records.avro.logical import meant
from pipeline.records.unlisted import Known


class Tree:
    """A decoded column and its schema. Each level is indexed once, however many fields are read.

    The decoder puts null in each value that lies under a null, or a branch not taken.
    A field also answers to its aliases, and to those that it has in `reader`, a later version of
    the schema. A field that only the reader has holds its default.
    """

    def __init__(
        self, schema: avro.Schema, column: pa.Array, reader: avro.Schema | None = None
    ) -> None:
        self._schema, self._column = schema, column
        self._reader: Any = reader and _counterpart(schema, reader)

    def find(self, names: Sequence[str]) -> Iterator[pa.Array]:
        """A column for each type that the field can have; none if the schema lacks it."""
        match self._schema:
            case avro.UnionSchema():
                for branch in self._branches:
                    yield from branch.find(names)
            case _ if self._column.type == pa.null():
                return
            case _ if not names:
                yield meant(self._schema, self._column)
            case avro.RecordSchema() if names[0] in self._by_name:
                yield from self._by_name[names[0]].find(names[1:])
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
                for field, (name, *_) in self._fields.items():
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
                fields = {}
                for field, names in self._fields.items():
                    inner = next((known[name] for name in names if name in known), {})
                    if inner is not None and (values := field.plain(inner)):
                        fields[next((name for name in names if name in known), names[0])] = values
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
        return [
            Tree(branch, self._branch(n), self._reader)
            for n, branch in enumerate(self._schema.schemas)
            if branch.type != "null"  # beside one other type, it only makes the column nullable
        ]

    def _branch(self, number: int) -> pa.Array:
        """Where a branch is not taken, the decoder leaves its arrays empty and not null."""
        column = self._column
        branch = column.field(number) if (is_union := pa.types.is_union(column.type)) else column
        if not pa.types.is_nested(branch.type) or not (is_union or "list" in str(branch.type)):
            return branch
        absent = np.asarray(branch.is_null())
        if is_union:
            codes = np.frombuffer(column.buffers()[1] or b"", np.int8, len(column), column.offset)
            absent = absent | (codes != number)
        return branch.take(pa.array(np.arange(len(column)), mask=absent))

    @cached_property
    def _fields(self) -> dict[Tree, list[str]]:
        """Each with its names, the newest first."""
        assert isinstance(self._schema, avro.RecordSchema)
        if not pa.types.is_struct((column := self._column).type):
            return {}
        written = {field.name: (n, field) for n, field in enumerate(self._schema.fields)}
        fields = {}
        for later in self._reader.fields if self._reader else ():
            names = _names(later)
            if old := next((name for name in names if name in written), None):
                n, field = written.pop(old)
                fields[Tree(field.type, column.field(n), later.type)] = names + _names(field)
            elif later.has_default:
                with suppress(ValueError, TypeError, AttributeError):  # few writers check defaults
                    fields[Tree(later.type, self._defaults(later))] = names
        return fields | {Tree(f.type, column.field(n)): _names(f) for n, f in written.values()}

    @cached_property
    def _by_name(self) -> dict[str, Tree]:
        fields = self._fields.items()
        aliases = {name: field for field, names in fields for name in names}
        return aliases | {names[0]: field for field, names in fields}

    def _defaults(self, field: avro.Field) -> pa.Array:
        both = reference.column(field.type, [None, reference.default(field.type, field.default)])
        return both.take(self._column.is_valid().cast(pa.int8()))

    @cached_property
    def _items(self) -> Tree:
        assert isinstance(self._schema, avro.MapSchema)
        return Tree(self._schema.values, self._column.items, self._reader and self._reader.values)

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


def _names(named: Any) -> list[str]:
    aliases = named.other_props.get("aliases")
    return [named.name, *(map(str, aliases) if isinstance(aliases, list) else ())]


def _counterpart(schema: avro.Schema, reader: avro.Schema) -> avro.Schema | None:
    """The reader's type that stands for this one of the writer's."""
    if isinstance(schema, avro.UnionSchema):
        return reader
    options = reader.schemas if isinstance(reader, avro.UnionSchema) else [reader]
    alike = [option for option in options if option.type == schema.type]
    if isinstance(schema, avro.RecordSchema):
        return next((one for one in alike if _is_version_of(one, schema)), None)
    return next(iter(alike), None)


def _is_version_of(reader: Any, writer: avro.RecordSchema) -> bool:
    return writer.name in (name.rpartition(".")[2] for name in _names(reader))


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
