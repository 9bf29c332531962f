"""A worker on real Kafka, seen through plain clients."""

import base64
import csv
import io
import json
import signal
import time
from collections import Counter

import avro.io
import avro.schema
import numpy as np
import pytest
from confluent_kafka import TopicPartition

import learners
from pipeline.kafka.group import Group
from schemas import Record
from tests.kafka.support import MPART, ids, patched, refusal, refused_by_both, run_through
from tests.support.deployment import eventually
from tests.support.stages import event, label


def reference_codec(record):
    schema = avro.schema.parse(record.avsc)
    header = b"\xc3\x01" + schema.fingerprint()

    def write(datum):
        buffer = io.BytesIO()
        avro.io.DatumWriter(schema).write(datum, avro.io.BinaryEncoder(buffer))
        return header + buffer.getvalue()

    def read(value):
        assert value.startswith(header)
        return avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(io.BytesIO(value[10:])))

    return write, read


def test_electricity_passes_through_and_a_restart_resumes_the_same_model(deploy, data_dir):
    with (data_dir / "electricity.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    write_event, write_label = (reference_codec(r)[0] for r in (Record.FEATURE, Record.LABEL))
    events = [write_event(event(n, n, map(float, row[:-1]))) for n, row in enumerate(rows)]
    labels = [write_label(label(n, n + 100, rows[n][-1])) for n in range(0, len(rows), 4)]
    half = len(rows) // 2 // 4 * 4

    steady, restarted = deploy(), deploy()
    steady.send_raw("labels", labels)
    steady.send_raw("features", events)
    steady.start()
    restarted.send_raw("labels", labels[: (half - 100) // 4])
    restarted.send_raw("features", events[:half])
    worker = restarted.start()
    restarted.wait_for("predictions", half)
    worker.kill()
    restarted.send_raw("labels", labels[(half - 100) // 4 :])
    restarted.send_raw("features", events[half:])
    restarted.start()

    for pipeline in (steady, restarted):
        pipeline.wait_for("predictions", len(rows))
    values = [message.value() for message in restarted.messages("predictions")]
    assert values == [message.value() for message in steady.messages("predictions")]
    predictions = list(map(reference_codec(Record.PREDICTION)[1], values))
    assert ids(predictions) == list(range(len(rows)))
    assert np.mean([p["label"] == rows[int(p["id"])][-1] for p in predictions]) > 0.74


def test_a_backlog_of_text_is_embedded_and_learned_across_a_kill(deploy, text_model):
    pipeline = deploy(features={"text_model": text_model}, queries={"budget": "1/100"})
    pipeline.configure(kafka={"keep_logs": "1h"})
    topics, numbers = ("my card is late", "what is the exchange rate"), range(900)
    events = [event(n, n, [], texts={"body": f"{topics[n % 2]}, case {n}"}) for n in numbers]
    pipeline.create("features", 2)
    pipeline.send("labels", [label(n, n + 1, str(n % 2)) for n in numbers[::5]])
    pipeline.send("features", events)
    worker = pipeline.start()
    pipeline.wait_for("predictions", 1)
    worker.kill()
    pipeline.start()
    predictions = pipeline.wait_for("predictions", len(events))
    assert ids(predictions) == list(numbers)
    asked = pipeline.read("queries")
    assert asked and all(query["texts"] == events[int(query["id"])]["texts"] for query in asked)
    assert json.loads(pipeline.command("tail", "samples", "--limit", 1).stdout)["texts"]
    last = [p["label"] == str(int(p["id"]) % 2) for p in predictions if int(p["id"]) > 600]
    assert np.mean(last) > 0.95


def test_any_partitioning_joins_and_bad_records_cost_nothing_else(deploy):
    pipeline = deploy(learner=MPART, topics={"format": "json"}, queries={"budget": "1/10"})
    pipeline.create("features", 3)
    pipeline.create("labels", 5)
    huge = b"\xff" * (2**20 - 200)
    pipeline.send_raw("features", [b"junk", None, huge], partition=1)
    for n in range(300):
        pipeline.send_raw("features", [json.dumps(event(n, n, [n]))], key=str(n % 7))
        if n % 2:
            pipeline.send_raw("labels", [json.dumps(label(n, n + 5))], partition=n % 5)
    worker = pipeline.start()

    assert ids(pipeline.wait_for("predictions", 300)) == list(range(300))
    eventually(lambda: pipeline.figures("join").get("labels_joined") == 150)
    assert pipeline.figures("intake")["tombstones"] == 1
    junk, cut = pipeline.read("dead_letters")
    assert (junk["partition"], junk["offset"], base64.b64decode(junk["value"])) == (1, 0, b"junk")
    assert (cut["topic"], cut["offset"], cut["truncated"]) == (pipeline.topic("features"), 2, True)

    unlabelled = [q["id"] for q in pipeline.wait_for("queries", 30) if int(q["id"]) % 2 == 0]
    pipeline.send("answers", [label(id_, 400) for id_ in unlabelled])
    eventually(lambda: pipeline.figures("learn")["model_labels"] == 150 + len(unlabelled))
    tail = pipeline.command("tail", "dead-letters", "--limit", 1)
    assert json.loads(tail.stdout) == junk
    kinds = pipeline.command("tail", pipeline.topic("predictions")).stdout.splitlines()
    assert ids(map(json.loads, kinds)) == list(range(300))
    pipeline.stop(worker)


def test_a_stage_that_raises_stops_the_worker_and_its_batch_is_not_skipped(deploy):
    pipeline = deploy(learner=MPART)
    pipeline.send("features", [event(n, n, stream="boom") for n in range(10)])
    code = """
from pipeline.stages.learn import Learn
process = Learn.process
def fail(self, batch, journal=None):
    output = process(self, batch, journal)
    assert "boom" not in batch.rows["stream"].to_pylist(), "a bug"
    return output
Learn.process = fail"""
    assert refusal(pipeline.start(patched(code))) == "AssertionError: a bug"
    assert pipeline.read("predictions") == []
    pipeline.start()
    assert ids(pipeline.wait_for("predictions", 10)) == list(range(10))


def test_a_lone_worker_predicts_in_the_transaction_that_reads_the_event(deploy, tmp_path):
    pipeline = deploy(learner=MPART)
    run_through(pipeline, range(10))  # so that its logs do not start empty
    code = f"""
from pipeline.runtime.transactions import Transaction
append, commit, rows = Transaction.append, Transaction.commit, []
def note(self, log, entry):
    rows.extend([log[0].split("-")[1]] * (b"needle" in entry.value))
    append(self, log, entry)
def tell(self, *arguments):
    print(*rows, file=open({str(tmp_path / "commits")!r}, "a"))
    rows.clear()
    commit(self, *arguments)
Transaction.append, Transaction.commit = note, tell"""
    pipeline.start(patched(code))
    for n, id_ in enumerate(("10", "11", "needle"), 10):
        pipeline.send("features", [event(id_, n)])
        pipeline.wait_for("predictions", n + 1)
    assert "arrivals samples" in (tmp_path / "commits").read_text().splitlines()


def test_a_rebalance_during_recovery_restarts_it(deploy, tmp_path):
    pipeline = deploy(learner=MPART)
    run_through(pipeline, range(20))
    code = f"""
import pathlib, time
from pipeline.runtime import recovery
read_state = recovery._read_state
def stall(settings, sources, stages, check):
    recovery._read_state = read_state
    pathlib.Path({str(tmp_path / "recovering")!r}).touch()
    while True:
        check()
        time.sleep(0.05)
recovery._read_state = stall"""
    first = pipeline.start(patched(code))
    eventually((tmp_path / "recovering").exists)
    second = pipeline.start()
    pipeline.send("features", [event(n, n) for n in range(20, 40)])
    assert ids(pipeline.wait_for("predictions", 40)) == list(range(40))
    assert (first.poll(), second.poll()) == (None, None)


def test_a_thousand_streams_run_in_one_worker_and_spread_over_two(deploy):
    pipeline = deploy(learner=MPART, kafka={"partitions": 4})

    def round_(number):
        numbers = range(number * 1000, number * 1000 + 1000)
        pipeline.send("features", [event(n, n, stream=f"s{n % 1000}") for n in numbers])
        return pipeline.wait_for("predictions", numbers.stop)

    pipeline.start()
    pipeline.send("labels", [label(n, n, f"class of s{n}", stream=f"s{n}") for n in range(1000)])
    round_(0)
    second = pipeline.start()
    eventually(lambda: "Running" in second.log.read_text())
    later = [p for p in round_(1) if int(p["id"]) >= 1000]
    assert all(list(p["probabilities"]) == [f"class of {p['stream']}"] for p in later)
    samples = [(pipeline.topic("samples"), n) for n in range(4)]
    assert sorted(Counter(Group(pipeline.settings).last_writers(samples).values()).values()) == [
        2,
        2,
    ]


def test_changed_settings_export_reset_and_starting_from_a_file(deploy, tmp_path):
    pipeline = deploy(learner=MPART, queries={"budget": "1/10"}, features={"names": ["a", "b"]})
    run_through(pipeline, range(100))
    pipeline.configure(join={"window": "5m"}, queries={"budget": "1/50", "strategy": "random"})
    assert run_through(pipeline, range(100, 300))[-1]["model_version"] == 299
    asked = Counter(
        query["strategy"] for query in pipeline.read("queries") if int(query["id"]) >= 100
    )
    assert asked == {"random": 4}

    pipeline.configure(features={"names": ["b", "a"]})
    assert "features.names was ['a', 'b']" in refused_by_both(pipeline)
    pipeline.configure(features={"names": ["a", "b"]}, learner={"kind": "parsnet"})
    assert "weakstream reset" in refusal(pipeline.start())
    pipeline.configure(learner=MPART)

    file = tmp_path / "model"
    assert "no --stream" in pipeline.command("model", "export", file, "--stream", "x").stderr
    assert pipeline.command("model", "export", file).returncode == 0
    assert learners.load(file).predict([[0, 1], [1, 1]]).tolist() == ["0", "1"]

    assert pipeline.command("reset", input="n\n").returncode == 1
    assert pipeline.messages("state")
    assert pipeline.command("reset", input="y\n").returncode == 0
    pipeline.configure(learner={"start_from": str(file)})
    pipeline.start()
    first_again = [p for p in pipeline.wait_for("predictions", 600) if p["id"] == "0"][1]
    assert first_again["label"] == "0"
    assert "running worker" in pipeline.command("reset", "--yes").stderr


def test_logs_are_trimmed_and_old_checkpoints_compacted_away(deploy):
    pipeline = deploy(learner=MPART)
    state = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    pipeline.create("state", 4, **state)
    for start in (0, 50):
        run_through(pipeline, range(start, start + 50))
    assert pipeline.messages("samples") == []
    worker = pipeline.start()

    def copies_of_the_model():
        return sum(b"model/" in m.key() for m in pipeline.messages("state") if m.value())

    for n in range(100, 140):  # new records close the segment, which lets Kafka compact it
        pipeline.send("features", [event(n, n)])
        pipeline.wait_for("predictions", n + 1)
        if copies_of_the_model() == 1:
            break
        time.sleep(0.5)
    assert copies_of_the_model() == 1
    worker.send_signal(signal.SIGKILL)
    assert run_through(pipeline, range(n + 1, n + 2))[-1]["model_version"] == 100


def test_lost_input_logs_and_checkpoints_are_named(deploy):
    pipeline = deploy(learner=MPART)
    run_through(pipeline, range(10))
    admin, features, state = pipeline.broker.admin(), *map(pipeline.topic, ("features", "state"))

    def delete_records(topic):
        [deleted] = admin.delete_records([TopicPartition(topic, 0, -1)]).values()
        deleted.result()

    pipeline.send("features", [event("lost", 10)])
    delete_records(features)
    message = refused_by_both(pipeline)
    assert features in message and "topics.skip_lost" in message
    pipeline.configure(topics={"skip_lost": True})
    assert len(run_through(pipeline, range(10, 20))) == 20

    worker = pipeline.start()
    pipeline.send("features", [event(20, 20)])
    pipeline.wait_for("predictions", 21)
    worker.kill()
    delete_records(pipeline.topic("samples"))
    message = refusal(pipeline.start())
    assert pipeline.topic("samples") in message and "weakstream reset" in message

    admin.delete_topics([state])[state].result()
    message = refusal(pipeline.start())
    assert state in message and "weakstream reset" in message


def test_a_checkpoint_with_a_part_missing_is_never_taken_for_a_fresh_model(deploy):
    pipeline = deploy(learner=MPART)
    run_through(pipeline, range(10))
    [*_, key] = (m.key() for m in pipeline.messages("state") if b"model/" in m.key() and m.value())
    pipeline.send_raw("state", [None], key=key, partition=2)
    assert f"checkpoint is missing from {pipeline.topic('state')}" in refusal(pipeline.start())


@pytest.mark.parametrize(
    ("role", "config", "cause"),
    [
        ("samples", {}, "retention.ms"),
        ("arrivals", {"cleanup.policy": "compact"}, "cleanup.policy=compact"),
        ("state", {"cleanup.policy": "compact,delete"}, "cleanup.policy"),
        ("state", {"cleanup.policy": "compact", "max.message.bytes": "9999"}, "max.message.bytes"),
    ],
)
def test_an_internal_topic_that_would_lose_data_is_refused(deploy, role, config, cause):
    pipeline = deploy()
    pipeline.create(role, 4, **config)
    message = refused_by_both(pipeline)
    assert pipeline.topic(role) in message and cause in message
