"""The kinds of record, each defined by its `.avsc` files."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property
from importlib.resources import files
from typing import Any, NamedTuple, Self

import avro.schema
import pyarrow as pa
import pyruhvro


class Version(NamedTuple):
    """One `.avsc` file. Its fingerprint is in every record that it wrote, so it never changes."""

    avsc: str
    arrow: pa.Schema
    header: bytes

    @classmethod
    def of(cls, avsc: str) -> Self:
        header = b"\xc3\x01" + avro.schema.parse(avsc).fingerprint()
        return cls(avsc, pyruhvro.deserialize_array([], avsc).schema, header)


class Record(Enum):
    """A kind of record.

    >>> Record.LABEL.arrow.names
    ['id', 'timestamp', 'label', 'stream', 'annotator']
    """

    FEATURE = "feature"
    LABEL = "label"
    PREDICTION = "prediction"
    QUERY = "query"
    CLOSURE = "closure"
    DEAD_LETTER = "dead_letter"
    METRIC = "metric"

    @cached_property
    def versions(self) -> list[Version]:
        """The first, and any second, which only appends optional maps to it."""
        paths = (files("schemas") / f"{self.value}{suffix}.avsc" for suffix in ("", ".v2"))
        return [Version.of(path.read_text(encoding="utf-8")) for path in paths if path.is_file()]

    @cached_property
    def avsc(self) -> str:
        """The latest Avro schema, as text."""
        return self.versions[-1].avsc

    @cached_property
    def arrow(self) -> pa.Schema:
        """The columns of a batch of these records."""
        return self.versions[-1].arrow

    @cached_property
    def header(self) -> bytes:
        """The ten bytes that start a record of the latest schema, as a single object."""
        return self.versions[-1].header

    @cached_property
    def added(self) -> list[str]:
        """The maps that the first version lacks."""
        return list(self.arrow.names[len(self.versions[0].arrow) :])

    def type_of(self, name: str) -> pa.DataType:
        return self.arrow.field(name).type

    def batch(self, rows: Iterable[Mapping[str, Any]]) -> pa.RecordBatch:
        """Makes a batch from dictionaries; optional fields may be left out."""
        if self is Record.FEATURE:
            rows = (row if "features" in row else {**row, "features": []} for row in rows)
        return pa.RecordBatch.from_pylist(list(rows), schema=self.arrow)

    def columns(self, **columns: Any) -> pa.RecordBatch:
        """Makes a batch from whole columns; optional ones may be left out."""
        count = len(next(iter(columns.values())))
        arrays = [
            columns[name] if name in columns else pa.nulls(count, kind)
            for name, kind in zip(self.arrow.names, self.arrow.types, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self.arrow)
