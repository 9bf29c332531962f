"""The slow way in, record by record, for a schema with a `fixed` of an awkward size."""

import io

import fastavro
from avro import schema as avro

from pipeline.records.avro.wire import Wire


class Rewriter:
    def __init__(self, schema: avro.Schema) -> None:
        self._read = fastavro.parse_schema(Wire(schema, "read").schema)
        self._write = fastavro.parse_schema(Wire(schema, "rewrite").schema)

    def __call__(self, body: bytes) -> bytes:
        source, target = io.BytesIO(body), io.BytesIO()
        try:
            record = fastavro.schemaless_reader(source, self._read, return_record_name=True)
            fastavro.schemaless_writer(target, self._write, record)
        except (EOFError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"damaged Avro: {error!r}") from error
        return target.getvalue() + source.read()  # the decoder refuses what is left over
