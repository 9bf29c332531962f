"""One writer's Avro schema, and the decoding of its records."""

import json
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from avro import schema as avro
from avro.errors import AvroException
from avro.name import Names

from pipeline.records.tree import Tree
from pipeline.records.wire import Wire
from schemas.codecs import AvroBodies, Decoded, decode_apart


class Writer:
    """`references` are the schemas that define the types which `avsc` only names."""

    def __init__(self, avsc: str, references: Sequence[str] = ()) -> None:
        try:
            self.schema = _parse([*references, avsc])
            wire = Wire(self.schema, "batch")
            self._bodies = AvroBodies(json.dumps(wire.schema), check_text=False)
            self._bodies.decode([], 0)
        except (AvroException, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"cannot use the Avro schema: {error}") from error
        self._rewrite: Callable[[bytes], bytes] | None = None
        if wire.needs_rewriting:
            from pipeline.records.rewriter import Rewriter  # few schemas need its library

            self._rewrite = Rewriter(self.schema)

    def decode(self, values: Sequence[bytes], skip: int) -> Decoded:
        """Decodes each value from byte `skip` on, into a batch that only `tree` can read."""
        if rewrite := self._rewrite:
            return decode_apart(
                lambda some: self._bodies.decode([rewrite(v[skip:]) for v in some], 0), values
            )
        return decode_apart(partial(self._bodies.decode, skip=skip), values)

    def tree(self, batch: pa.RecordBatch) -> Tree:
        return Tree(self.schema, batch.column(0))


def _parse(texts: Sequence[str]) -> avro.Schema:
    lax: dict[str, Any] = {"validate_names": False}
    names = Names(**lax)
    with warnings.catch_warnings(action="ignore"):  # of logical types that the package lacks
        return [avro.make_avsc_object(json.loads(text), names, **lax) for text in texts][-1]
