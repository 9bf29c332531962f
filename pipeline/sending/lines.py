"""JSON Lines of our own records, as `tail` prints them."""

import json
from base64 import b64decode
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np

from pipeline.kafka.sender import Parcel
from pipeline.records import formats
from pipeline.sending.parcels import Pace, encoded, require_our_format
from pipeline.settings import Settings
from pipeline.tables.source import open_text
from schemas import JsonCodec, Record

LINES = 2048


def own_records(path: Path, settings: Settings, role: str, rate: float | None) -> Iterator[Parcel]:
    """JSON Lines of a role's records. A dead letter stands for the bytes that it holds."""
    codec, pace, sent = JsonCodec(formats.RECORDS[role]), Pace(rate), 0
    with open_text(path) as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        for some in batched(lines, LINES, strict=False):
            good, errors = codec.decode([line.encode() for _, line in some])
            if len(good):
                require_our_format(settings, role)
            records = encoded(settings, role, good).records
            for index, cause in sorted(errors.items()):
                records.insert(index, {"value": _letter_value(*some[index], cause)})
            for step in pace.steps(np.arange(sent, sent + len(records))):
                yield Parcel(role, records[step])
            sent += len(records)


def _letter_value(number: int, line: str, cause: str) -> bytes:
    dead_letters, errors = JsonCodec(Record.DEAD_LETTER).decode([line.encode()])
    if errors:
        raise ValueError(f"line {number}: {cause}")
    [letter] = dead_letters.to_pylist()
    if letter["truncated"]:
        raise ValueError(f"line {number}: the dead letter holds only the start of its record")
    try:
        return b64decode(letter["value"], validate=True)
    except ValueError as error:
        raise ValueError(f"line {number}: field 'value' is not base64: {error}") from error


def own_role(path: Path) -> str | None:
    """The role whose records a JSON Lines file holds, judged by its first; None for a table."""
    with open_text(path) as text:
        first = next(filter(str.strip, text), "").encode()
    for role in ("features", "labels", "dead_letters"):
        record = formats.RECORDS[role]
        fits = not JsonCodec(record).decode([first]).errors
        if fits and json.loads(first).keys() <= set(record.arrow.names):
            return role
    return None
