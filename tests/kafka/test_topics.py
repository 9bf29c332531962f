"""Topics that are not as a worker would have made or left them, on real Kafka."""

import base64
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from aiokafka.record.memory_records import MemoryRecords
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from pipeline.errors import Refusal
from pipeline.kafka import claim, creation
from pipeline.kafka.connection import QUIET
from pipeline.kafka.group import Group
from tests.kafka.support import MPART, ids, refusal, refused_by_both, run_through
from tests.support.deployment import WEAKSTREAM, Deployment, eventually
from tests.support.programs import ROOT
from tests.support.stages import event, label


def remake(pipeline, role, **config):
    admin, topic = pipeline.broker.admin(), pipeline.topic(role)
    admin.delete_topics([topic])[topic].result()
    with suppress(KafkaException):  # a running worker's request may have made it first
        pipeline.create(role, **config)
    pipeline.reconnect()


def alter(pipeline, role, key, value):
    change = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("TOPIC", pipeline.topic(role), incremental_configs=[change])
    admin = pipeline.broker.admin()
    admin.incremental_alter_configs([resource])[resource].result()


def test_a_topic_that_was_made_again_is_named_whether_a_worker_ran_or_not(deploy):
    pipeline = deploy(learner=MPART)
    run_through(pipeline, range(10))
    remake(pipeline, "features")
    pipeline.send("features", [event(n, n) for n in range(10, 40)])
    message = refused_by_both(pipeline)
    assert f"{pipeline.topic('features')}, partition 0, was deleted and made again" in message

    pipeline.configure(topics={"skip_lost": True})
    worker = pipeline.start()
    assert ids(pipeline.wait_for("predictions", 40)) == list(range(40))
    remake(pipeline, "labels")
    pipeline.send("labels", [label(n, n) for n in range(10, 40)])
    eventually(lambda: pipeline.figures("join")["labels_joined"] == 40)
    remake(pipeline, "samples", **{"retention.ms": "-1"})
    assert pipeline.topic("samples") in refusal(worker)


def twin(pipeline, tmp_path):
    """Another pipeline with the same name, and topics of its own."""
    other = Deployment(pipeline.broker, tempfile.mkdtemp(dir=tmp_path), learner=MPART)
    other.name = pipeline.name
    other.configure()
    return other


def test_a_second_pipeline_cannot_take_a_name_and_the_first_can_change_topics(deploy, tmp_path):
    first = deploy(learner=MPART)
    run_through(first, range(10))
    second, worker = twin(first, tmp_path), first.start()
    eventually(lambda: "Running" in worker.log.read_text())
    assert first.topic("features") in refused_by_both(second)
    assert "running worker" in refusal(second.start(WEAKSTREAM, "--new-topics"))
    assert second.topic("features") not in first.broker.admin().list_topics().topics
    first.stop(worker)
    assert worker.log.read_text().count("Running") == 1  # it saw no rebalance
    assert "belongs to" in second.command("reset", "--yes").stderr

    try:
        second.start(WEAKSTREAM, "--new-topics")
        second.send("features", [event("moved", 10)])
        assert second.wait_for("predictions", 1)[0]["model_version"] == 10
    finally:
        second.close()
    with pytest.raises(Refusal, match="belongs to"):
        claim.check(Group(first.settings).admin, first.settings)


def test_of_two_claims_at_once_the_earlier_stands_as_does_progress_from_before_claims(
    deploy, tmp_path
):
    first = deploy()
    admin, second = Group(first.settings).admin, twin(first, tmp_path)
    creation.create(admin, first.settings)
    for role in ("features", "labels", "answers"):
        first.send_raw("state", [b"{}"], key=f"{first.topic(role)}/0", partition=0)
    with pytest.raises(Refusal, match=first.topic("features")):
        claim.check(admin, second.settings)
    assert not claim.check(admin, first.settings)
    claim.make(admin, first.settings)
    with pytest.raises(Refusal, match="belongs to"):
        claim.make(admin, second.settings)
    claim.make(admin, first.settings)  # as a second worker that started with the first would
    assert claim.check(admin, first.settings)


def test_a_claim_of_the_first_format_is_read(deploy):
    pipeline = deploy()
    creation.create(admin := Group(pipeline.settings).admin, pipeline.settings)
    stored = (ROOT / "tests/formats/claim-1.json").read_bytes()
    pipeline.send_raw("state", [stored], key="#claim/0", partition=0)
    with pytest.raises(Refusal, match="which has features for its features"):
        claim.check(admin, pipeline.settings)


def test_a_compacted_topic_that_transactions_wrote_is_read(deploy):
    pipeline = deploy(learner=MPART)
    eagerly = {"segment.ms": "50", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    pipeline.create("labels", **{"cleanup.policy": "compact"} | eagerly)
    topic, codec = pipeline.topic("labels"), pipeline.codec("labels")

    def begin(name):
        options = {"bootstrap.servers": pipeline.broker.bootstrap, "transactional.id": name}
        producer = Producer(options | QUIET)
        producer.init_transactions(30)  # which aborts what that name had left open
        producer.begin_transaction()
        return producer

    def write(producer, value):
        producer.produce(topic, *codec.encode(codec.record.batch([label(0, 0, value)])), "0")
        producer.flush()
        return producer

    def has_an_empty_marker():
        write(begin(f"{pipeline.name}-later"), "kept").commit_transaction()
        with suppress(FileNotFoundError):  # the cleaner swaps them
            logs = sorted(pipeline.broker.folder.glob(f"data/{topic}-0/*.log"))
            batches = iter(MemoryRecords(b"".join(map(Path.read_bytes, logs))).next_batch, None)
            return any(batch.is_control_batch and not list(batch) for batch in batches)

    write(begin(pipeline.name), "cut off")
    begin(pipeline.name)
    eventually(has_an_empty_marker, 30)
    write(begin(f"{pipeline.name}-last"), "aborted").abort_transaction()
    pipeline.send("features", [event(0, 0), event(1, 1)])
    pipeline.start()
    assert pipeline.wait_for("predictions", 2)[1]["probabilities"].keys() == {"kept"}


def test_batches_fit_each_topics_limit_even_as_it_is_lowered(deploy):
    pipeline = deploy(learner=MPART, kafka={"properties": {"compression.type": "none"}})
    for role in ("predictions", "dead_letters"):
        pipeline.create(role, **{"max.message.bytes": "100000"})
    pipeline.send_raw("features", [b"\xff" * 500_000])
    pipeline.send("features", [event(n, n) for n in range(30_000)])
    worker = pipeline.start()
    pipeline.wait_for("predictions", 30_000)
    [letter] = pipeline.read("dead_letters")
    assert letter["truncated"] and set(base64.b64decode(letter["value"])) == {255}
    assert "WARNING" not in worker.log.read_text()

    alter(pipeline, "predictions", "max.message.bytes", 5000)
    pipeline.send("features", [event(n, n) for n in range(30_000, 33_000)])
    assert ids(pipeline.wait_for("predictions", 33_000)) == list(range(33_000))
    pipeline.send("features", [event("large", 33_000, fields={"note": "x" * 9000})])
    message = refusal(worker)
    assert pipeline.topic("predictions") in message and "max.message.bytes" in message


def test_send_fits_a_topics_limit_and_compresses(deploy, tmp_path):
    pipeline = deploy(topics={"format": "json"})
    pipeline.create("features", **{"max.message.bytes": "3000"})
    lines = "".join(json.dumps(event(n, n)) + "\n" for n in range(5000))
    (tmp_path / "events.jsonl").write_text(lines)
    sent = pipeline.command("send", tmp_path / "events.jsonl")
    assert sent.returncode == 0, sent.stderr
    assert ids(pipeline.read("features")) == list(range(5000))
    [log] = pipeline.broker.folder.glob(f"data/{pipeline.topic('features')}-0/*.log")
    assert log.stat().st_size < len(lines) / 2
