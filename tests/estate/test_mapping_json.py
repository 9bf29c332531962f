import math
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.records import formats
from pipeline.settings import Settings
from tests.estate.support import as_json, read
from tests.support.records import NOW, Raw


def features(rows):
    return [[None if math.isnan(x) else x for x in row["features"]] for row in rows]


def test_named_nested_nullable_boolean_and_categorical_fields():
    mapping = {
        "numbers": ["oven.heat", "open", '"cpu.load"'],
        "arrays": {"wave": 2},
        "categories": {"line": ["a", 7]},
    }
    rows, errors = read(
        as_json(
            {
                "id": 1,
                "oven": {"heat": 1.5},
                "open": True,
                "cpu.load": 3,
                "wave": [1, 2],
                "line": 7,
            },
            {
                "id": "b",
                "oven": None,
                "open": 0,
                "cpu.load": " 2.5",
                "wave": [None, 4],
                "line": "a",
            },
            {"id": 3, "oven": 5, "cpu.load": "", "line": "never declared"},
            {"id": 2**70, "oven": {"heat": 1e300}},
        ),
        **mapping,
    )
    assert not errors
    assert [row["id"] for row in rows] == ["1", "b", "3", str(2**70)]
    assert features(rows) == [
        [1.5, 1, 3, 1, 2, 0, 1],
        [None, 0, 2.5, None, 4, 1, 0],
        [None, None, None, None, None, 0, 0],
        [math.inf, *[None] * 6],
    ]
    settings = Settings.of(mapping={"features": {"format": "json"} | mapping})
    names = ["oven.heat", "open", '"cpu.load"', "wave[0]", "wave[1]", "line=a", "line=7"]
    assert (settings.features.names, settings.features.count) == (names, 7)


@pytest.mark.parametrize(
    ("mapping", "source"),
    [
        ({"id": "$key"}, {"key": b"42"}),
        ({"id": "$key", "key_format": "long"}, {"key": struct.pack(">q", 42)}),
        ({"id": "$key", "key_format": "int"}, {"key": struct.pack(">i", 42)}),
        ({"id": "$key.order", "key_format": "json"}, {"key": b'{"order": 42}'}),
        ({"id": "$header.trace.id"}, {"headers": (("trace.id", b"1"), ("trace.id", b"42"))}),
    ],
)
def test_the_id_comes_from_the_key_or_a_header(mapping, source):
    rows, errors = read([Raw(b'{"x": 1}', **source), Raw(b'{"x": 1}')], numbers=["x"], **mapping)
    assert [(row["id"], row["timestamp"]) for row in rows] == [("42", NOW)]
    assert errors == {1: f"field {mapping['id']!r} is missing"}


@pytest.mark.parametrize(
    ("time", "options"),
    [
        (NOW + 250, {}),
        (str(NOW + 250), {}),
        (NOW / 1000 + 0.25, {"time_unit": "s"}),
        ((NOW + 250) * 1000 + 1, {"time_unit": "us"}),
        ((NOW + 250) * 10**6, {"time_unit": "ns"}),
        ("2023-11-14T22:13:20.250Z", {}),
        ("2023-11-14 23:13:20.250000001+01:00", {"time_zone": "Asia/Tokyo"}),
        ("2023-11-14T23:13:20.25+01:00[Europe/Paris]", {}),
        ("2023-11-14T17:13:20.25", {"time_zone": "America/New_York"}),
    ],
)
def test_times(time, options):
    rows, _ = read(as_json({"id": 1, "at": time}), timestamp="at", numbers=["x"], **options)
    assert rows[0]["timestamp"] == NOW + 250


def test_labels_of_any_type_are_text():
    labels = ["ok", 3, 3.0, True, None, {"a": 1}]
    rows, errors = read(as_json(*({"id": 1, "y": y} for y in labels)), "labels", label="y")
    assert [row["label"] for row in rows] == ["ok", "3", "3", "true"]
    assert errors == {4: "field 'y' is missing", 5: "field 'y': it is not a single value"}


def test_a_label_may_be_the_whole_value():
    rows, _ = read([Raw(b"fraud", b"7")], "labels", format="text", id="$key", label="$value")
    assert (rows[0]["id"], rows[0]["label"]) == ("7", "fraud")


def test_stream_and_fields_pass_through():
    objects = {"id": 1, "site": 9, "who": {"name": "=x"}, "n": 2.5}, {"id": 2, "n": False}
    rows, _ = read(as_json(*objects), numbers=["x"], stream="site", fields=["who.name", "n"])
    assert [(row["stream"], row["fields"]) for row in rows] == [
        ("9", {"who.name": "=x", "n": "2.5"}),
        (None, {"n": "false"}),
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (
            {"x": "red"},
            "field 'x': 'red' is not a number: correct it, or make the column a category",
        ),
        ({"x": [1]}, "field 'x': it is not a number"),
        ({"v": [1]}, "field 'v': 1 is its length, not 2"),
        ({"v": [1, "red"]}, "field 'v'"),
        ({"v": 4}, "field 'v': it is not a list of numbers"),
        ({"at": "01/02/2024"}, "field 'at': '01/02/2024' is not an ISO 8601 time"),
        ({"at": "2024-01-02T10:00:00"}, "set time_zone"),
        ({"at": "2024-13-45T10:00:00Z"}, "field 'at'"),
        ({"at": True}, "field 'at': it is not a time"),
        ({"id": None}, "field 'id' is missing"),
        (b"{oops", "cannot be decoded"),
        (b"[" * 500_000, "recursion limit"),
    ],
    ids=range(12),
)
def test_a_bad_record_names_its_field_and_costs_no_other(bad, cause):
    good = {"id": 1, "at": "2023-11-14T22:13:20Z", "x": 1, "v": [2, 3]}
    middle = [Raw(bad)] if isinstance(bad, bytes) else as_json(good | bad)
    records = [*as_json(good), *middle, *as_json(good)]
    rows, errors = read(records, timestamp="at", numbers=["x"], arrays={"v": 2})
    assert features(rows) == [[1, 2, 3]] * 2
    assert cause in errors[1]


def test_a_field_that_no_event_has_is_named_once_in_the_log(caplog):
    mapping = {"format": "json", "numbers": ["x", "rare", "tpyo"]}
    reader = formats.reader(Settings.of(mapping={"features": mapping}), "features")
    reader(as_json({"id": 0, "rare": 1}))
    for _ in range(3):
        reader(as_json(*[{"id": 1, "x": 1}] * 600))
    assert caplog.messages == ["No event so far has tpyo; see mapping.features"]


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1a.-:TZ", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("x"), inner),
    max_leaves=3,
)
OFTEN_GOOD = st.fixed_dictionaries(
    {"id": st.integers() | ANYTHING, "at": st.integers() | ANYTHING},
    optional=dict.fromkeys("xvc", ANYTHING),
)


@given(st.lists(OFTEN_GOOD | ANYTHING, max_size=6))
def test_a_record_reads_the_same_alone_and_in_any_batch(objects):
    mapping = {"timestamp": "at", "numbers": ["x", "c.x"], "arrays": {"v": 2}, "fields": ["c"]}
    mapping["categories"] = {"c": ["a", 1]}
    records = as_json(*objects)
    rows, errors = read(records, **mapping)
    alone = [read([one], **mapping) for one in records]
    assert repr(rows) == repr([row for found, _ in alone for row in found])
    assert errors == {n: refused[0] for n, (_, refused) in enumerate(alone) if refused}


def test_a_mapped_topic_refuses_our_own_records_and_the_desk_still_answers():
    settings = Settings.of(mapping={"labels": {"format": "json", "label": "verdict"}})
    codec = formats.codec(settings, "answers")
    ours = [
        Raw(v)
        for v in codec.encode(codec.record.batch([{"id": "a", "timestamp": 1, "label": "ok"}]))
    ]
    assert formats.reader(settings, "answers")(ours).batch["label"].to_pylist() == ["ok"]
    assert "cannot be decoded" in formats.reader(settings, "labels")(ours).errors[0]
