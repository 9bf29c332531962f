"""What decodes the keys and the values of a mapping's records."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.errors import Refusal
from pipeline.records.avro.writer import Writer
from pipeline.records.framing import Registered, Writers, framed, protobuf_parser
from pipeline.records.payloads import (
    AvroPayloads,
    Faults,
    Payloads,
    PlainPayloads,
    parse_integer,
    parse_json,
)
from pipeline.records.raw import RawRecord
from pipeline.settings import RecordMapping

type Decoder = Callable[[Sequence[RawRecord], Faults], Payloads]

PARSERS: dict[str, Callable[[bytes], object]] = {
    "json": parse_json,
    "text": bytes.decode,
    "long": partial(parse_integer, 8),
    "int": partial(parse_integer, 4),
}


def decoders(mapping: RecordMapping, registered: Registered | None) -> dict[str, Decoder]:
    """For the keys and for the values."""
    return {
        "$value": _decoder("value", mapping.format, mapping.schema_file, registered),
        "$key": _decoder("key", mapping.key_format, None, registered),
    }


def json_decoders() -> dict[str, Decoder]:
    return decoders(RecordMapping(format="json"), None)


def _decoder(part: str, form: str, file: Path | None, registered: Registered | None) -> Decoder:
    decode: Callable[[list[Any], Faults], Payloads]
    if form in PARSERS or file:
        decode = _bare(form, file) if file else partial(PlainPayloads, parse=PARSERS[form])
        if part == "key":
            return lambda records, faults: decode([record.key for record in records], faults)
        return lambda records, faults: decode([record.value for record in records], faults)
    if not registered:
        raise Refusal(
            f"a mapping needs registry.url, or for values a schema_file, to read {form.title()}"
        )
    if form == "avro":
        decode = partial(AvroPayloads, writers=Writers(None, registered))
    else:
        decode = partial(PlainPayloads, parse=protobuf_parser(registered))
    return lambda records, faults: decode(framed(records, part), faults)


def _bare(form: str, file: Path) -> Callable[[list[Any], Faults], Payloads]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        if form == "avro":
            return partial(AvroPayloads, writers=Writers(Writer(text), None))
        if form == "protobuf":
            from pipeline.records.protobuf import Messages  # only now its libraries

            return partial(PlainPayloads, parse=Messages(text, {}, folder=file.parent).parse)
    except (OSError, ValueError) as error:
        raise Refusal(f"schema_file {file}: {error}") from None
    return partial(PlainPayloads, parse=PARSERS[form])
