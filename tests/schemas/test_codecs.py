"""Our codecs against the `avro` package, the format's reference in Python."""

import gc
import io
import json
import weakref
from pathlib import Path

import avro.io
import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas import AvroCodec, Record, as_dicts

ROOT = Path(__file__).parents[2]
PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False, allow_infinity=False),
    "double": st.floats(allow_nan=False, allow_infinity=False),
    "string": st.text('a\0\n\ré"\\\U0001f600', max_size=4),
}
LABEL = {"id": "a", "timestamp": 1, "label": "ok", "stream": None, "annotator": None}
every_record = pytest.mark.parametrize("record", Record)


def values_of(schema):
    match schema.type:
        case "record":
            return st.fixed_dictionaries({f.name: values_of(f.type) for f in schema.fields})
        case "union":
            return st.one_of(*map(values_of, schema.schemas))
        case "array":
            return st.lists(values_of(schema.items), max_size=3)
        case "map":
            return st.dictionaries(PRIMITIVES["string"], values_of(schema.values), max_size=3)
    return PRIMITIVES[schema.type]


def as_written(record, row):
    """With no named value, it is in the first schema, which has no maps to be empty."""
    return row if any(map(row.get, record.added)) else row | dict.fromkeys(record.added)


def reference_bytes(schema, datum):
    out = io.BytesIO()
    avro.io.DatumWriter(schema).write(datum, avro.io.BinaryEncoder(out))
    return b"\xc3\x01" + schema.fingerprint() + out.getvalue()


@every_record
@settings(max_examples=25)
@given(st.data())
def test_each_side_reads_what_the_other_writes(record, data):
    schema, codec = avro.schema.parse(record.avsc), AvroCodec(record)
    rows = data.draw(st.lists(values_of(schema), max_size=3))
    batch, errors = codec.decode([reference_bytes(schema, row) for row in rows])
    assert (as_dicts(batch), errors) == (rows, {})
    writers = {version.header: avro.schema.parse(version.avsc) for version in record.versions}
    ours = [
        avro.io.DatumReader(writers[v[:10]], schema).read(avro.io.BinaryDecoder(io.BytesIO(v[10:])))
        for v in codec.encode(record.batch(rows))
    ]
    assert ours == [as_written(record, row) for row in rows]


@every_record
def test_a_schema_and_its_first_version_can_read_each_other(record):
    first = avro.schema.parse((Path(__file__).parent / "v1" / f"{record.value}.avsc").read_text())
    now, checker = avro.schema.parse(record.avsc), ReaderWriterCompatibilityChecker()
    for reader, writer in ((now, first), (first, now)):
        result = checker.get_compatibility(reader, writer)
        assert result.compatibility is SchemaCompatibilityType.compatible, result.messages
    # A changed schema has a new fingerprint, and the codec must then learn to read the old one.
    assert record.versions[0].header == b"\xc3\x01" + first.fingerprint()


@every_record
def test_the_manual_lists_every_field_and_the_header(record):
    name = json.loads(record.avsc)["name"]
    page = (ROOT / "docs" / "records.md").read_text()
    section = page.split(f"### {name}\n")[1].split("\n#")[0]
    rows = [row.split("`")[1] for row in section.splitlines() if row.startswith("| `")]
    assert rows == record.arrow.names
    assert all(version.header.hex() in section for version in record.versions)


def test_decoding_keeps_no_hold_on_its_input():
    class Values(list):
        pass

    values = Values([b"junk"] * 3)
    held = weakref.ref(values)
    gc.disable()  # a worker collects seldom, so a cycle here would be a leak
    try:
        AvroCodec(Record.LABEL).decode(values)
        del values
        assert held() is None
    finally:
        gc.enable()
