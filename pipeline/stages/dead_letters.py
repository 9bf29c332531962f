"""Dead letters: refused input, with its position and the cause."""

from base64 import b64encode
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.limits import MAX_DEAD_LETTER_BYTES

MAX_CAUSE = 1000  # a decoder's message may quote the record
BESIDE_THE_VALUE = 8000  # bytes at most, since JSON may spell each of the cause's letters in six


def dead_letter(
    topic: str, partition: int, offset: int, wall: int, cause: str, value: bytes
) -> dict[str, Any]:
    return {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "timestamp": wall,
        "cause": cause[:MAX_CAUSE],
        "value": b64encode(value[:MAX_DEAD_LETTER_BYTES]).decode(),
        "truncated": len(value) > MAX_DEAD_LETTER_BYTES,
    }


def cut_to(letters: pa.RecordBatch, limit: int) -> pa.RecordBatch:
    """Dead letters that each fit in so many bytes."""
    room = max(limit - BESIDE_THE_VALUE, 0) // 4 * 4  # base64 comes in fours
    columns = dict(zip(letters.schema.names, letters.columns, strict=True))
    too_long = pc.greater(pc.binary_length(letters["value"]), room)
    columns["truncated"] = pc.or_(letters["truncated"], too_long)
    columns["value"] = pc.utf8_slice_codeunits(letters["value"], 0, room)
    return pa.RecordBatch.from_pydict(columns, schema=letters.schema)
