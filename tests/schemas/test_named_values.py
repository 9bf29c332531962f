"""The second schemas of events and queries, beside the first."""

import json
from pathlib import Path

import avro.schema
import pytest

from schemas import AvroCodec, JsonCodec, Record, as_dicts
from tests.schemas.test_codecs import reference_bytes

PLAIN = {"id": "a", "timestamp": 1, "features": [0.5], "stream": None, "fields": None}
NAMED = PLAIN | {"id": "b", "tags": {"seen": ["x"]}}
ABSENT = dict.fromkeys(Record.FEATURE.added)
FIRST = avro.schema.parse((Path(__file__).parent / "v1" / "feature.avsc").read_text())


def from_json(*objects):
    values = [json.dumps({"id": "a", "timestamp": 1} | more).encode() for more in objects]
    batch, errors = JsonCodec(Record.FEATURE).decode(values)
    return as_dicts(batch), errors


def test_a_record_with_no_named_value_is_written_as_it_always_was():
    batch = Record.FEATURE.batch([NAMED, PLAIN, PLAIN | {"texts": {}}])
    named, *plain = AvroCodec(Record.FEATURE).encode(batch)
    assert named.startswith(Record.FEATURE.header)
    assert plain == [reference_bytes(FIRST, PLAIN)] * 2
    named, *plain = map(json.loads, JsonCodec(Record.FEATURE).encode(batch))
    assert (named, plain) == (ABSENT | NAMED, [PLAIN] * 2)


def test_both_schemas_are_read_in_one_batch_and_a_damaged_record_of_either_is_refused():
    codec, old = AvroCodec(Record.FEATURE), reference_bytes(FIRST, PLAIN)
    [new] = codec.encode(Record.FEATURE.batch([NAMED]))
    assert as_dicts(codec.decode([old, new, old]).batch) == [
        ABSENT | row for row in (PLAIN, NAMED, PLAIN)
    ]
    for whole in (old, new):
        for damaged in (*(whole[:n] for n in range(10, len(whole))), whole + b"\0"):
            assert list(codec.decode([new, damaged, old]).errors) == [1]


@pytest.mark.parametrize(
    ("field", "given", "read"),
    [
        ("numbers", {"a": 2**60, "b": True, "c": None}, {"a": 2.0**60, "b": 1.0}),
        ("categories", {"a": 7, "b": False, "c": 7.0}, {"a": "7", "b": "false", "c": "7"}),
        ("texts", {"a": "é", "b": None}, {"a": "é"}),
        (
            "times",
            {"a": 5, "b": "1970-01-02", "c": "1970-01-01T01:00+01"},
            {"a": 5, "b": 86_400_000, "c": 0},
        ),
        ("tags", {"a": [7, True, None, "x"], "b": "y"}, {"a": ["7", "true", "x"], "b": ["y"]}),
    ],
)
def test_json_is_read_as_its_producer_meant_it(field, given, read):
    [row], errors = from_json({field: given})
    assert (row[field], row["features"], errors) == (read, [], {})


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"numbers": {"a": "red"}}, "field 'numbers': 'red' is not a number"),
        ({"categories": {"a": ["b"]}}, "field 'categories': ['b'] is not a single value"),
        ({"texts": "hello"}, "field 'texts' must be an object"),
        ({"times": {"a": "noon"}}, "field 'times': 'noon' is not epoch milliseconds"),
        ({"times": {"a": 2**70}}, "field 'times'"),
        ({"times": {"a": float("nan")}}, "field 'times'"),
        ({"tags": {"a": [["b"]]}}, "field 'tags': ['b'] is not a single value"),
    ],
)
def test_json_that_means_nothing_is_refused_alone(bad, cause):
    rows, errors = from_json({"features": [1]}, bad)
    assert len(rows) == 1 and errors[1].startswith(cause)


def test_a_producers_own_field_of_the_same_name_is_still_ignored():
    assert from_json({"features": [0.5], "tags": ["prod"], "times": 3}) == ([ABSENT | PLAIN], {})
