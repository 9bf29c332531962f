"""The Avro schema of every public record, and codecs between records and Arrow batches."""

from schemas.codecs import AvroCodec, Codec, Decoded, JsonCodec, as_dicts
from schemas.records import Record

__all__ = ["AvroCodec", "Codec", "Decoded", "JsonCodec", "Record", "as_dicts"]
