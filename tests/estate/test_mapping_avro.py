import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import Refusal
from pipeline.records.avro.writer import Writer
from tests.estate.support import avro, logical, read, record
from tests.support.records import NOW, Raw

MOMENT = datetime.fromtimestamp(NOW / 1000, UTC)
ID = UUID("7f800001-ffff-4fff-8000-0000000000ff")  # whose first word is a signalling NaN


def fixed(size, **more):
    return {"type": "fixed", "name": f"F{size}", "size": size, **more}


def decimal(kind, precision):
    return kind | {"logicalType": "decimal", "precision": precision, "scale": 2}


@pytest.fixture
def through(tmp_path):
    """Maps bare records of a schema."""

    def run(schema, data, role="features", **mapping):
        (tmp_path / "schema.avsc").write_text(json.dumps(schema))
        records = [Raw(d if isinstance(d, bytes) else avro(schema, d), b"key") for d in data]
        given = {"format": "avro", "schema_file": tmp_path / "schema.avsc", "id": "$key"}
        return read(records, role, **given | mapping)

    return run


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float", -2.5),
        (["double", "null"], -2.5),
        (["null", "long", "double", "string"], "-2.5"),
        (decimal({"type": "bytes"}, 9), Decimal("-2.50")),
        (["null", "string", decimal({"type": "bytes"}, 9)], Decimal("-2.50")),
        (decimal(fixed(8), 18), Decimal("-2.50")),
        (["null", decimal(fixed(5), 11)], Decimal("-2.50")),
        (decimal(fixed(20), 45), Decimal("-2.50")),
    ],
)
def test_numbers(through, kind, value):
    schema = record("R", deep=["null", record("S", x=kind)], by={"type": "map", "values": "int"})
    data = [{"deep": None, "by": {}}, {"deep": {"x": value}, "by": {"a": 1, "b": 7}}]
    rows, errors = through(schema, data, numbers=["deep.x", "by.b"])
    assert not errors
    assert str([row["features"] for row in rows]) == "[[nan, nan], [-2.5, 7.0]]"


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("int", 7, "7"),
        ("boolean", True, "true"),
        ({"type": "enum", "name": "E", "symbols": ["OK", "SCRAP"]}, "SCRAP", "SCRAP"),
        (logical("string", "uuid"), ID, str(ID)),
        (fixed(16, logicalType="uuid"), ID.bytes, str(ID)),
        (["null", fixed(4)], b"\x01\x00\x80\x7f", "0100807f"),
        ("bytes", b"\xff\xfe", "fffe"),
        (fixed(3), b"\xff\xfe\0", "fffe00"),
        (decimal({"type": "bytes"}, 30), Decimal("12345678901234567890.12"), None),
    ],
)
def test_labels(through, kind, value, text):
    rows, _ = through(record("R", label=kind), [{"label": value}], "labels")
    assert rows[0]["label"] == (text or str(value))


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (logical("long", "timestamp-millis"), MOMENT, NOW),
        (["null", logical("long", "timestamp-micros")], MOMENT, NOW),
        (logical("long", "timestamp-nanos"), NOW * 10**6, NOW),
        (logical("long", "local-timestamp-millis"), NOW + 3_600_000, NOW),
        (logical("int", "date"), date(1970, 1, 2), 23 * 3_600_000),
        ("string", MOMENT.isoformat(), NOW),
    ],
)
def test_times(through, kind, value, expected):
    mapping = {"timestamp": "at", "time_zone": "Europe/Paris", "numbers": ["x"]}
    rows, _ = through(record("R", at=kind), [{"at": value}], **mapping)
    assert rows[0]["timestamp"] == expected


def awkward(size):
    """Every type that the batch decoder cannot read as it stands, before the field in use."""
    schema = record(
        "Link",
        blob="bytes",
        digest=["null", "bytes", fixed(size), record("Empty")],
        clock=logical("long", "time-micros"),
        tags={"type": "array", "items": record("Tag", raw="bytes", nothing="null")},
        previous=["null", "Link"],
        wave={"type": "array", "items": ["null", "double"]},
    )
    datum = {"blob": b"\xff", "digest": (f"F{size}", b"\xfe" * size), "clock": 5, "previous": None}
    return schema, datum | {"tags": [{"raw": b"\x80", "nothing": None}], "wave": [1.0, 2.0]}


@pytest.mark.parametrize("size", [16, 7])
def test_types_that_the_batch_decoder_lacks(through, size):
    schema, datum = awkward(size)
    chain = [datum]
    for _ in range(4):
        chain.append(datum | {"previous": chain[-1], "digest": ("Empty", {})})
    whole = avro(schema, datum)
    data = [*chain, whole[:-3], whole + b"\0", b"", datum]
    rows, errors = through(schema, data, arrays={"wave": 2}, fields=["previous.clock"])
    assert [row["features"] for row in rows] == [[1, 2]] * 6
    assert rows[1]["fields"] == {"previous.clock": "5"}
    assert list(errors) == [5, 6, 7]


@given(st.sampled_from([16, 7]), st.integers(0, 45), st.binary(max_size=12))
def test_damage_is_refused_or_read_but_never_raises(size, at, junk):
    schema, datum = awkward(size)
    writer, whole = Writer(json.dumps(schema)), avro(schema, datum)
    batch, errors = writer.decode([whole, whole[:at] + junk + whole[at + 1 :], whole], 0)
    assert set(errors) <= {1}
    [wave] = writer.tree(batch).find(["wave"])
    assert wave[0].as_py() == wave[-1].as_py() == [1, 2]


WRAPPERS = {
    "record": lambda kind, n: record(f"R{n}", other="string", x=kind),
    "nullable": lambda kind, n: [record(f"R{n}", other="string", x=kind), "null"],
    "union": lambda kind, n: ["string", "null", record(f"R{n}", other="string", x=kind)],
    "map": lambda kind, n: ["null", {"type": "map", "values": kind}],
}


@given(
    st.lists(st.sampled_from(list(WRAPPERS)), min_size=1, max_size=3),
    st.sampled_from(["long", ["null", "long"], ["long", "string"], ["null", "string", "long"]]),
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 99)), min_size=1, max_size=5),
)
def test_a_field_is_found_through_any_nest_of_records_unions_and_maps(layers, schema, rows):
    """Each row stops short at one layer, if that can be empty."""
    data, expected = [n for _, n in rows], [n for _, n in rows]
    for depth, layer in enumerate(layers):
        schema = WRAPPERS[layer](schema, depth)
        for row, (stop, n) in enumerate(rows):
            data[row] = {"x": data[row]} | ({} if layer == "map" else {"other": "o"})
            if stop == depth and layer != "record":
                empty = {"union": "text", "map": {}}.get(layer) if n % 2 else None
                data[row], expected[row] = empty, None
    writer = Writer(json.dumps(schema))
    batch, _ = writer.decode([avro(schema, datum) for datum in data], 0)
    columns = [column.to_pylist() for column in writer.tree(batch).find("x" * len(layers))]
    found = [[v for v in values if v is not None] for values in zip(*columns, strict=True)]
    assert found == [[] if n is None else [n] for n in expected]


@given(st.lists(st.none() | st.integers(-(10**37), 10**37), max_size=5))
def test_decimals_are_exact(integers):
    schema = record("R", x=["null", decimal({"type": "bytes"}, 38)])
    values = [n if n is None else Decimal(f"{n}E-2") for n in integers]
    writer = Writer(json.dumps(schema))
    batch, _ = writer.decode([avro(schema, {"x": value}) for value in values], 0)
    assert next(writer.tree(batch).find(["x"])).to_pylist() == values


def test_single_objects_are_read_beside_bare_records(through):
    schema = record("R", x="int")
    header = b"\xc3\x01" + Writer(json.dumps(schema)).schema.fingerprint()
    rows, _ = through(schema, [{"x": 1}, header + avro(schema, {"x": 2}), {"x": 3}], numbers=["x"])
    assert [row["features"] for row in rows] == [[1], [2], [3]]


def test_text_that_is_not_utf8_is_refused(through):
    rows, errors = through(record("R", label="string"), [b"\x02a", b"\x02\xff", b"\x02b"], "labels")
    assert [row["label"] for row in rows] == ["a", "b"]
    assert errors == {1: "field 'label': it is not UTF-8 text"}


def test_avro_needs_a_schema_from_somewhere():
    with pytest.raises(Refusal, match=r"needs registry\.url, or for values a schema_file"):
        read([], "labels", format="avro")


def nested(depth, width=1):
    schema = "int"
    for n in range(depth):
        again = dict.fromkeys("bc"[: width - 1], f"R{n - 1}" if n else "int")
        schema = record(f"R{n}", a=["null", schema], **again)
    return schema


@pytest.mark.parametrize("schema", [nested(24), nested(40), nested(20, width=3)])
def test_a_deep_or_wide_schema_is_read(schema):
    assert Writer(json.dumps(record("Top", x=["null", schema]))).decode([b"\0"], 0).errors == {}


def test_a_record_that_would_fill_the_memory_or_the_stack_is_refused(through):
    schema = record("R", x="int", nulls={"type": "array", "items": "null"}, next=["null", "R"])
    endless, deep = b"\2" + avro("long", 2**60), b"\2\0\2" * 10_000 + b"\2\0\0"
    rows, errors = through(schema, [endless, deep, b"\2\6\0\0"], numbers=["x"])
    assert len(rows) == 1 and list(errors) == [0, 1]
    assert "zero-byte collection" in errors[0] and "over 200 levels" in errors[1]


def test_a_schema_that_names_an_unknown_type_is_refused(through):
    with pytest.raises(Refusal, match="Undefined"):
        through(record("R", x="Undefined"), [], numbers=["x"])


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ({"type": "enum", "name": "E", "symbols": ["ok", "défaut"]}, b"\2", "défaut"),
        ({"type": "Named"}, b"\0", "A"),
        (record("other.In", label="Named"), b"\0", None),
    ],
)
def test_names_as_javas_reader_takes_them(through, kind, body, text):
    schema = record("R", first={"type": "enum", "name": "Named", "symbols": ["A"]}, label=kind)
    rows, _ = through(schema, [b"\0" + body], "labels", label="label" if text else "label.label")
    assert rows[0]["label"] == (text or "A")


def test_a_map_gives_the_last_value_of_a_key_and_none_for_an_absent_one(through):
    schema = record("R", by={"type": "map", "values": "int"})
    twice = b"\x06" + b"\x02a\x02" + b"\x02b\x04" + b"\x02a\x06" + b"\x00"  # a: 1, b: 2, a: 3
    for data, features in (
        ([{"by": {}}, twice, {"by": {"b": 5}}], "[[nan, nan], [3.0, nan], [nan, nan]]"),
        ([{"by": {}}], "[[nan, nan]]"),
    ):
        rows, errors = through(schema, data, numbers=["by.a", "by.c"])
        assert not errors
        assert str([row["features"] for row in rows]) == features


@pytest.mark.parametrize("others", [[], ["string"]])
def test_an_array_in_a_record_that_is_absent_is_missing_and_not_empty(through, others):
    inner = record("In", wave={"type": "array", "items": "double"})
    data = [{"in": None}, {"in": {"wave": [1, 2]}}]
    rows, errors = through(
        record("R", **{"in": ["null", inner, *others]}), data, arrays={"in.wave": 2}
    )
    assert (errors, str([row["features"] for row in rows])) == ({}, "[[nan, nan], [1.0, 2.0]]")
