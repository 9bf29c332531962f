"""Dead letters: refused input, with its position and the cause."""

from base64 import b64encode
from typing import Any

from pipeline.limits import MAX_DEAD_LETTER_BYTES

MAX_CAUSE = 1000  # a decoder's message may quote the record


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
