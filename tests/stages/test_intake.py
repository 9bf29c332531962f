import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import limits
from pipeline.errors import Refusal
from pipeline.records import formats
from pipeline.stages.batch import Batch
from schemas import AvroCodec, Record
from tests.support.records import Raw
from tests.support.stages import Rig, event, label

KAFKA_LIMIT = 1_000_000


def avro(*events):
    return AvroCodec(Record.FEATURE).encode(Record.FEATURE.batch(events))


def raw(*values):
    return [Raw(value, offset=offset + 10) for offset, value in enumerate(values)]


def test_a_bad_record_is_dead_lettered_a_tombstone_counted_and_the_rest_go_on():
    first, second = avro(event("a", 0), event("b", 1))
    rig = Rig(learn=False)
    rig.feed(raw(first, b"junk", None, first[:-3], first + b"x", second))
    assert rig.new_events == ["a", "b"]
    assert [row["offset"] for row in rig.samples] == [10, 15]
    letters = [
        (x["topic"], x["offset"], base64.b64decode(x["value"])) for x in rig.out["dead_letters"]
    ]
    assert letters == [
        ("features", 11, b"junk"),
        ("features", 13, first[:-3]),
        ("features", 14, first + b"x"),
    ]
    counts = rig.sources["features", 0].metric()["values"]
    assert counts == {"features": 2, "dead_letters": 3, "tombstones": 1}


@given(st.lists(st.binary(max_size=40), max_size=8), st.sampled_from(["avro", "json"]))
def test_every_record_is_either_passed_on_or_dead_lettered(bodies, wire):
    rig = Rig(learn=False, topics={"format": wire})
    start = Record.FEATURE.header if wire == "avro" else b'{"id": "a", "timestamp": 1, "features": '
    rig.feed(raw(*(start + body for body in bodies)))
    offsets = [found["offset"] for found in rig.samples + rig.out["dead_letters"]]
    assert sorted(offsets) == list(range(10, 10 + len(bodies)))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (event("", 0), "field 'id' is empty"),
        (event("x" * 2000, 0), "field 'id' is over the limit"),
        (event("a", 0, stream="s" * 300), "field 'stream' is over the limit"),
        (event("a", 0, []), "there are no features"),
        (event("a", 0, [0] * 20_000), "more features than the limit"),
        (event("a", 0, fields={"text": "x" * 40_000}), "field 'fields' is over the limit"),
        (event("a", 0, [], tags={"a": []}, texts={}), "no features and no named values"),
        (event("a", 0, tags={"a": ["b"] * 5000}), "more named values than the limit"),
        (event("a", 0, tags={"a" * 1000: ["b"] * 99}), "named values are over the limit"),
        (event("a", 0, texts={"a": "é" * 50_000}), "named values are over the limit"),
        (event("a", 0, [1, "red"]), "field 'features'"),
        (event("a", 0, fields=[None]), "field 'fields' must be an object"),
        (event("a", 0, [[1]]), "field 'features'"),
        (event("a", 0) | {"timestamp": None}, "field 'timestamp' is missing"),
        (event("a", 0, pad="x" * 2**20), "the record is over the limit"),
        ("[" * 100_000, "recursion limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_limits_are_named(record, cause):
    rig = Rig(learn=False, topics={"format": "json"})
    text = record if isinstance(record, str) else json.dumps(record)
    rig.feed(raw(text.encode(), json.dumps(event("fine", 0)).encode()))
    assert rig.new_events == ["fine"]
    assert [cause in found for found in rig.causes] == [True]


def test_a_record_that_claims_a_billion_features_is_refused_without_reading_them():
    rig = Rig(learn=False)
    rig.feed(raw(Record.FEATURE.header + b"\x02a\x00\x80\xa8\xd6\xb9\x07"))
    assert ["damaged Avro" in cause for cause in rig.causes] == [True]


def test_a_long_label_is_refused():
    rig = Rig(learn=False)
    rig.feed([event("a", 0)], [label("a", 0, "free text " * 30)])
    assert (rig.joined, rig.causes) == ([], ["field 'label' is over the limit of 200 bytes"])


@pytest.mark.parametrize("wire", ["avro", "json"])
def test_the_largest_input_gives_output_that_fits_the_broker(wire):
    rig = Rig(topics={"format": wire}, queries={"budget": "1/1"}, learner={"max_classes": 256})
    worst = "\x01"  # six bytes in JSON
    widest = event(
        worst * limits.MAX_ID_BYTES,
        500,
        [-1.2345678e-30] * limits.MAX_FEATURES,
        fields={"k": worst * (limits.MAX_FIELDS_BYTES - 9)},
    )
    events = [event(n, n, widest["features"]) for n in range(40)]
    filler = worst * (limits.MAX_EVENT_BYTES // limits.MAX_NAMED_VALUES - 4)
    texts = {f"{n:04}": filler for n in range(limits.MAX_NAMED_VALUES)}
    wordiest = event(widest["id"], 501, [], texts=texts, stream="words")
    rig.feed([*events, widest, wordiest], [label(n, n, f"{n:03}" + worst * 197) for n in range(40)])
    rig.feed(raw(b"\xff" * 1_048_000))
    rig.out["queries"][-1]["probabilities"] = rig.out["queries"][-2]["probabilities"]
    assert len(rig.out["predictions"]) == 42
    assert rig.out["dead_letters"][0]["truncated"]
    for role in ("predictions", "queries", "dead_letters"):
        codec = formats.codec(rig.settings, role)
        assert max(map(len, codec.encode(codec.record.batch(rig.out[role][-2:])))) < KAFKA_LIMIT
    rig.checkpoint()
    for host in rig.hosts:
        assert max(map(len, [*host.log, *filter(None, host.topic.values())])) < KAFKA_LIMIT


@pytest.mark.parametrize(
    ("data", "cause"), [(b"junk", "did not write"), (b"WSBA\x09" + bytes(7), "upgrade")]
)
def test_a_strange_internal_record_is_refused(data, cause):
    with pytest.raises(Refusal, match=cause):
        Batch.from_bytes(data)


def test_hostile_sizes_are_refused_under_a_cap_on_memory_and_time():
    script = """
import resource
from pipeline.settings import INPUTS, Settings
from pipeline.stages.intake import Intake, Read, Source
from schemas import Record
from tests.support.records import NOW
from tests.support.records import Raw

billion, start = b"\\x80\\xa8\\xd6\\xb9\\x07", b'{"id": "a", "timestamp": 1, "features": '
hostile = {
    "avro": [Record.FEATURE.header + body for body in (billion, b"\\x02a\\x00" + billion)],
    "json": [start + body for body in (b"[" * 10**6, b"[" + b"0," * 10**5 + b"0]}", bytes(10**7))],
}
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for wire, values in hostile.items():
    intake = Intake(Settings.of(topics={"format": wire}), dict.fromkeys(INPUTS, 1))
    records = [Raw(value, offset=offset) for offset, value in enumerate(values)]
    [(_, letters)] = intake.process([Read(Source("features", 0), records, True)], NOW).records
    assert len(letters) == len(values)
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize("role", ["features", "labels"])
def test_a_large_fetch_of_one_topic_is_cut_to_fit_the_broker(role):
    rig, make = Rig(learn=False), event if role == "features" else label
    rig.feed(**{role: [make(n, n) for n in range(120_000)]}, behind=["features", "labels"])
    assert sum(len(Batch.from_bytes(record).rows) for record in rig.join.log) == 120_000
    assert max(map(len, rig.join.log)) < KAFKA_LIMIT * 0.85
