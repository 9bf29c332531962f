"""The kinds of record, each defined once by its `.avsc` file."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property
from importlib.resources import files
from typing import Any

import avro.schema
import pyarrow as pa
import pyruhvro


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
    def avsc(self) -> str:
        """The Avro schema, as text."""
        return (files("schemas") / f"{self.value}.avsc").read_text(encoding="utf-8")

    @cached_property
    def arrow(self) -> pa.Schema:
        """The columns of a batch of these records."""
        return pyruhvro.deserialize_array([], self.avsc).schema

    @cached_property
    def header(self) -> bytes:
        """The ten bytes that start a record in Avro's single-object encoding."""
        return b"\xc3\x01" + avro.schema.parse(self.avsc).fingerprint()

    def type_of(self, name: str) -> pa.DataType:
        return self.arrow.field(name).type

    def batch(self, rows: Iterable[Mapping[str, Any]]) -> pa.RecordBatch:
        """Makes a batch from dictionaries; optional fields may be left out."""
        return pa.RecordBatch.from_pylist(list(rows), schema=self.arrow)

    def columns(self, **columns: Any) -> pa.RecordBatch:
        """Makes a batch from whole columns; optional ones may be left out."""
        absent = pa.nulls(len(next(iter(columns.values()))))
        arrays = [columns.get(name, absent) for name in self.arrow.names]
        return pa.RecordBatch.from_arrays(arrays, schema=self.arrow)
