"""`send`, `record` and `replay` on real Kafka."""

import json
import time
from base64 import b64encode
from contextlib import closing
from itertools import chain

import numpy as np
import pyarrow.parquet as pq
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from pipeline.recording.file import Recording, write_recording
from tests.support.deployment import eventually


@pytest.fixture
def table(tmp_path):
    X = np.random.default_rng(0).random((1500, 2)).round(3)
    rows = "".join(f"{a},{b},{'ab'[int(a > b)]}\n" for a, b in X)
    (tmp_path / "table.csv").write_text("x,y,class\n" + rows)
    return tmp_path / "table.csv"


@pytest.fixture
def on(weakstream):
    """Runs a command with a deployment's settings."""
    return lambda pipeline, *words, **more: weakstream(*words, "--config", pipeline.config, **more)


def in_order(records):
    return sorted(records, key=lambda record: record["timestamp"])


def seen(pipeline, role):
    return sorted(
        (m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers() or [])
        for m in pipeline.messages(role)
    )


def test_a_sent_table_replays_as_it_evaluates(deploy, on, weakstream, table, tmp_path):
    pipeline, path = deploy(), tmp_path / "recording.parquet"
    pipeline.create("features", 3)
    labelling = ("--target", "class", "--labelled", 0.3, "--delay", "10..90", "--seed", 4)
    sent = on(pipeline, "send", table, *labelling)
    assert sent["features"] == 1500
    assert 400 < sent["labels"] < 500
    assert on(pipeline, "record", path) == sent | {"answers": 0}

    replayed = weakstream.predictions("replay", path, "--seed", 4, "--budget", "0/1")
    evaluated = weakstream.predictions("evaluate", table, *labelling)
    assert [p["probabilities"] for p in replayed] == [p["probabilities"] for p in evaluated]


def test_features_whose_names_differ_only_in_case_are_each_sent(deploy, on, tmp_path):
    pipeline = deploy(features={"names": ["X", "t", "T"]})
    (path := tmp_path / "t.csv").write_text("T,x,t\n1,2,3\n")
    on(pipeline, "send", path)
    assert [event["features"] for event in pipeline.read("features")] == [[2, 3, 1]]


def test_a_tables_own_ids_times_and_streams_are_sent(deploy, on, tmp_path):
    pipeline = deploy(topics={"format": "json"}, features={"names": ["y", "x"]})
    path = tmp_path / "t.csv"
    path.write_text(
        "ID;at;site;x;y;class\np1;2024-01-01T00:00Z;north;1,5;2;ok\np2;2024-01-01T00:01Z;south;3;4;\n"
    )
    on(pipeline, "send", path, "--target=class", "--time=at", "--stream=site", "--delay=90s")
    assert [list(filter(None, e.values())) for e in in_order(pipeline.read("features"))] == [
        ["p1", 1704067200000, [2, 1.5], "north", {"at": 1704067200000}],
        ["p2", 1704067260000, [4, 3], "south", {"at": 1704067260000}],
    ]
    [label] = pipeline.read("labels")
    assert list(label.values()) == ["p1", 1704067290000, "ok", "north", None]


def test_two_sendings_share_no_id_and_a_rate_spaces_the_events(deploy, on, table):
    pipeline = deploy()
    for _ in range(2):
        on(pipeline, "send", table, "--ignore", "class", "--rows", 20, "--rate", 200)
    events = in_order(pipeline.read("features"))
    assert len({event["id"] for event in events}) == 40
    assert set(np.diff([event["timestamp"] for event in events[:20]])) == {5}


def test_a_fault_anywhere_in_the_file_sends_nothing(deploy, weakstream, table, tmp_path):
    pipeline = deploy()
    table.write_text(table.read_text() + "0.5,0.5,a\n" * 150_000 + "oops,1,a\n")
    refusal = weakstream.refusal("send", table, "--config", pipeline.config)
    assert "row 151502, column 'x'" in refusal

    lines = tmp_path / "labels.jsonl"
    lines.write_text('{"id": "a", "timestamp": 1, "label": "x"}\n\n{"id": "b", "timestamp": 2}\n')
    words = ("send", lines, "--config", pipeline.config)
    assert "name their topic with --to" in weakstream.refusal(*words)
    assert "line 3: field 'label' is missing" in weakstream.refusal(*words, "--to", "labels")
    assert pipeline.messages("features") == pipeline.messages("labels") == []


def test_what_tail_prints_can_be_sent_again(deploy, on, table, tmp_path):
    first, second = deploy(), deploy(topics={"format": "json"})
    on(first, "send", table, "--target", "class", "--rows", 50)
    (tmp_path / "features.jsonl").write_text("\n" + first.command("tail", "features").stdout)
    assert on(second, "send", tmp_path / "features.jsonl") == {"features": 50}
    on(second, "send", "-", "--to", "answers", input=first.command("tail", "labels").stdout)
    assert in_order(second.read("features")) == in_order(first.read("features"))
    assert in_order(second.read("answers")) == in_order(first.read("labels"))


def test_a_dead_letter_is_sent_as_the_bytes_that_it_holds(deploy, on, weakstream, tmp_path):
    pipeline, path = deploy(), tmp_path / "letters.jsonl"
    where = {"topic": "t", "partition": 0, "offset": 3, "timestamp": 1, "cause": "too many streams"}
    letter = where | {"value": b64encode(b"\x00\xff").decode(), "truncated": False}
    path.write_text(json.dumps(letter))
    on(pipeline, "send", path, "--to", "labels")
    assert [message.value() for message in pipeline.messages("labels")] == [b"\x00\xff"]
    path.write_text(json.dumps(letter | {"truncated": True}))
    words = ("send", path, "--to", "labels", "--config", pipeline.config)
    assert "only the start of its record" in weakstream.refusal(*words)


def test_a_record_that_kafka_refuses_fails_the_sending(deploy, weakstream, table):
    pipeline = deploy()
    pipeline.create("features", **{"max.message.bytes": "50"})
    words = ("send", table, "--rows", 1, "--config", pipeline.config)
    assert "Kafka did not take a record" in weakstream.refusal(*words)


def test_a_recording_keeps_records_whole_and_publishes_them_again(deploy, on, tmp_path):
    first, second, path = deploy(), deploy(), tmp_path / "recording.parquet"
    for pipeline in (first, second):
        pipeline.create("features", 2)
    stamp = int(time.time() * 1000)
    for n, value in enumerate([b"a", None, b"", b"\xff" * 300_000, b"e"]):
        headers = [("trace", b"%d" % n), ("trace", None)] if n % 2 else None
        about = {"key": b"k%d" % n if n else None, "headers": headers, "timestamp": stamp - n}
        first.send_raw("features", [value], partition=n % 2, **about)

    assert on(first, "record", path) == {"features": 5}
    rows = pq.read_table(path).to_pylist()
    assert [tuple(row.values())[1:] for row in rows] == seen(first, "features")
    on(second, "replay", path, "--publish", "--speed", "max", "--keep-timestamps")
    assert seen(second, "features") == seen(first, "features")


def test_record_takes_a_range_of_times_or_offsets(deploy, on, tmp_path):
    pipeline, path = deploy(), tmp_path / "recording.parquet"
    pipeline.create("features")
    start = int(time.time() * 1000) - 10 * 60_000
    for n in range(10):
        pipeline.send_raw("features", [b"x"], timestamp=start + n * 60_000)

    def offsets(*extent):
        on(pipeline, "record", path, *extent)
        return pq.read_table(path)["offset"].to_pylist()

    assert offsets("--since", start + 60_000, "--until", start + 180_000) == [1, 2]
    assert offsets("--since", "2.9m") == [8, 9]
    assert offsets("--from-offset", 4, "--to-offset", 6) == [4, 5]
    assert offsets("--since", "2999-01-01") == []


def test_record_ends_after_an_aborted_batch_and_moves_no_offset(deploy, on, kafka, tmp_path):
    pipeline, path = deploy(), tmp_path / "recording.parquet"
    pipeline.create("features")
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": pipeline.name})
    producer.init_transactions(60)
    for value, end in [(b"kept", producer.commit_transaction), (b"no", producer.abort_transaction)]:
        producer.begin_transaction()
        producer.produce(pipeline.topic("features"), value)
        producer.flush(30)
        end(30)
    on(pipeline, "record", path)
    assert pq.read_table(path)["value"].to_pylist() == [b"kept"]
    group = {"bootstrap.servers": kafka.bootstrap, "group.id": pipeline.name}
    with closing(Consumer(group)) as consumer:
        [committed] = consumer.committed([TopicPartition(pipeline.topic("features"), 0)], 60)
    assert committed.offset < 0


def test_a_failed_recording_leaves_the_old_file(deploy, weakstream, tmp_path):
    path = tmp_path / "recording.parquet"
    path.write_text("yesterday")
    assert "there is no topic" in weakstream.refusal("record", path, "--config", deploy().config)
    assert path.read_text() == "yesterday"


def test_the_samples_log_gives_the_live_predictions_again(deploy, on, weakstream, table, tmp_path):
    pipeline = deploy(kafka={"keep_logs": "1h"}, queries={"budget": "1/50"})
    early, late = tmp_path / "early.parquet", tmp_path / "late.parquet"
    sending = ("send", table, "--target", "class", "--labelled", 0.2, "--delay", 30)
    on(pipeline, *sending)
    worker = pipeline.start()
    before = {prediction["id"] for prediction in pipeline.wait_for("predictions", 1500)}
    asked = pipeline.read("queries")
    pipeline.send("answers", [query | {"label": "a"} for query in asked])
    eventually(lambda: len(pipeline.read("closures")) >= len(asked))
    pipeline.stop(worker)
    on(pipeline, "record", early, "--samples")

    worker = pipeline.start()
    on(pipeline, *sending)
    live = {prediction["id"]: prediction for prediction in pipeline.wait_for("predictions", 3000)}
    on(pipeline, "record", late, "--samples")

    assert {p["id"]: p for p in weakstream.predictions("replay", late)} == live
    resumed = weakstream.predictions("replay", late, "--checkpoint", early)
    assert all(prediction == live[prediction["id"]] for prediction in resumed)
    assert {prediction["id"] for prediction in resumed} == live.keys() - before

    # As a pipeline that keeps no logs would have it: a checkpoint, and only the log after it.
    old, new = Recording(early), Recording(late)

    def trimmed(gap):
        for track in old.tracks("state"):
            yield track, old.offsets[track], chain(*old.read(track))
        for track in new.tracks("samples"):
            kept = range(max(old.offsets[track].stop + gap, 0), new.offsets[track].stop)
            yield track, kept, (r for r in chain(*new.read(track)) if r.offset in kept)

    write_recording(tmp_path / "trimmed.parquet", old.settings, trimmed(gap=-1))
    assert weakstream.predictions("replay", tmp_path / "trimmed.parquet") == resumed
    write_recording(tmp_path / "trimmed.parquet", old.settings, trimmed(gap=2))
    assert "kafka.keep_logs" in weakstream.refusal("replay", tmp_path / "trimmed.parquet")
