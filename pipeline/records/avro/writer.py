"""One writer's Avro schema, and the decoding of its records."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
from avro import schema as avro
from avro.errors import AvroException
from avro.name import Names

from pipeline.records.avro import reference
from pipeline.records.avro.tree import Tree
from pipeline.records.avro.wire import Wire
from schemas.codecs import AvroBodies, Decoded, decode_apart

FAULTS = AvroException, ValueError, TypeError, AttributeError, RecursionError


class Writer:
    """`references` are the schemas that define the types which `avsc` only names."""

    def __init__(self, avsc: str, references: Sequence[str] = ()) -> None:
        try:
            self.schema = _parse([*references, avsc])
        except FAULTS as error:
            raise ValueError(f"cannot use the Avro schema: {error}") from error
        self.reader: avro.Schema | None = None
        """A later version, whose aliases and defaults apply to these records."""
        self._batches: _Batches | None = None
        with suppress(*FAULTS):
            self._batches = _Batches(self.schema)

    def decode(self, values: Sequence[bytes], skip: int) -> Decoded:
        """Decodes each value from byte `skip` on, into a batch that only `tree` can read.

        The batch decoder also fails on some sound records, so Apache's reader has the last word.
        """
        if self._batches:
            decoded = decode_apart(partial(self._batches.decode, skip=skip), values)
            wronged = sum(self._is_sound(values[index][skip:]) for index in decoded.errors)
            if not wronged:
                return decoded
            if wronged > len(values) / 10:  # finding them takes longer than doing without
                self._batches = None
        read, errors = [], {}
        for index, value in enumerate(values):
            try:
                read.append(reference.read(self.schema, value[skip:]))
            except ValueError as error:
                errors[index] = str(error)
        return Decoded(pa.record_batch([reference.column(self.schema, read)], ["0"]), errors)

    def tree(self, batch: pa.RecordBatch) -> Tree:
        return Tree(self.schema, batch.column(0), self.reader)

    def _is_sound(self, body: bytes) -> bool:
        try:
            reference.read(self.schema, body)
        except ValueError:
            return False
        return True


class _Batches:
    """The batch decoder, for a schema that can be restated for it."""

    def __init__(self, schema: avro.Schema) -> None:
        wire = Wire(schema, "batch")
        self._bodies = AvroBodies(json.dumps(wire.schema), check_text=False)
        self._bodies.decode([], 0)
        self._rewrite = None
        if wire.needs_rewriting:
            from pipeline.records.avro.rewriter import Rewriter  # few schemas need its library

            self._rewrite = Rewriter(schema)

    def decode(self, values: Sequence[bytes], skip: int) -> pa.RecordBatch:
        if rewrite := self._rewrite:
            values, skip = [rewrite(value[skip:]) for value in values], 0
        return self._bodies.decode(values, skip)


class _Names(Names):
    """As in Java, a bare name may also mean a type that has no namespace."""

    def has_name(self, name_attr: str, space_attr: str | None = None) -> bool:
        return self.get_name(name_attr, space_attr) is not None

    def get_name(self, name_attr: str, space_attr: str | None = None) -> Any:
        return super().get_name(name_attr, space_attr) or self.names.get(name_attr.lstrip("."))


def _parse(texts: Sequence[str]) -> avro.Schema:
    lax: dict[str, Any] = {"validate_names": False}
    names = _Names(**lax)
    with warnings.catch_warnings(action="ignore"):  # of logical types that the package lacks
        schemas = [avro.make_avsc_object(_bare(json.loads(text)), names, **lax) for text in texts]
    for named in names.names.values():
        if named.type == "enum":
            named.set_prop("symbols", named.get_prop("spelt"))
    return schemas[-1]


def _bare(schema: Any) -> Any:
    """Less what only Apache's Java takes: {"type": "Named"}, and symbols outside ASCII."""
    match schema:
        case list():
            return list(map(_bare, schema))
        case {"fields": list(fields), "type": "record" | "error"}:
            fields = [field | {"type": _bare(field.get("type"))} for field in fields]
            return schema | {"type": "record", "fields": fields}
        case {"type": "enum", "symbols": list(symbols)}:
            kept = {key: value for key, value in schema.items() if key != "default"}
            return kept | {"symbols": [f"s{n}" for n in range(len(symbols))], "spelt": symbols}
        case {"type": "array", "items": items}:
            return schema | {"items": _bare(items)}
        case {"type": "map", "values": values}:
            return schema | {"values": _bare(values)}
        case {"type": kind} if kind not in (*reference.PRIMITIVES, "bytes", "fixed"):
            return _bare(kind)
    return schema
