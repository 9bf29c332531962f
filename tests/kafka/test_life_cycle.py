"""Where a pipeline starts, whose its records are, and controls while it is stopped."""

import json
import time
from datetime import UTC, datetime

import pytest

import learners
from pipeline.errors import Refusal
from pipeline.kafka import control_topic
from pipeline.kafka.group import Group
from pipeline.runtime import preflight
from tests.kafka.support import MPART, ids, refused_by_both, run_through
from tests.support.stages import event, label


def send(pipeline, numbers, **options):
    codec = pipeline.codec("features")
    values = codec.encode(codec.record.batch(event(n, n, [n % 2, 1]) for n in numbers))
    pipeline.send_raw("features", values, **options)


def test_latest_is_fixed_once_so_that_a_crash_loses_no_event(deploy):
    pipeline = deploy(learner=MPART, start={"at": "latest"})
    send(pipeline, range(50))
    preflight.prepare(Group(pipeline.settings))  # as a worker that died before any commit
    send(pipeline, range(50, 60))
    pipeline.start()
    assert ids(pipeline.wait_for("predictions", 10)) == list(range(50, 60))


def test_history_from_a_time_teaches_and_is_not_published(deploy):
    hour_ago = time.time() - 3600
    start = {"at": datetime.fromtimestamp(hour_ago, UTC).isoformat(), "publish_history": False}
    pipeline = deploy(learner=MPART, start=start, queries={"budget": "1/10"})
    send(pipeline, range(30), timestamp=int(hour_ago - 60) * 1000)
    send(pipeline, range(30, 100))
    pipeline.send("labels", [label(n, n, str(n % 2)) for n in range(100)])
    preflight.prepare(Group(pipeline.settings))
    send(pipeline, range(100, 120))
    pipeline.start()
    predictions = pipeline.wait_for("predictions", 20)
    assert ids(predictions) == list(range(100, 120))
    assert {(p["model_version"], p["label"] == str(int(p["id"]) % 2)) for p in predictions} == {
        (70, True)
    }
    assert min(ids(pipeline.wait_for("queries", 2))) >= 100


def test_a_trial_cannot_write_into_another_pipelines_topics_by_accident(deploy):
    production = deploy()
    preflight.prepare(Group(production.settings))
    trial = deploy(topics=production.sections["topics"])
    message = refused_by_both(trial)
    assert f"the pipeline {production.name} writes to the topic {production.name}-" in message
    assert not Group(trial.settings).partition_counts().keys() & {"state", "control"}

    trial.configure(topics={"shared": True})
    preflight.prepare(Group(trial.settings))
    preflight.prepare(Group(production.settings))  # which must not be locked out in its turn
    other = deploy()
    preflight.prepare(Group(other.settings))
    other.configure(topics={"queries": production.topic("queries")})
    with pytest.raises(Refusal, match="writes to the topic"):
        preflight.prepare(Group(other.settings), new_topics=True)


def test_a_control_waits_for_a_worker_and_records_say_where_they_come_from(deploy, tmp_path):
    pipeline = deploy(learner=MPART, features={"names": ["odd", "one"]})
    run_through(pipeline, range(40), stream="north")
    assert "No worker is running" in pipeline.command("model", "snapshot", "kept").stdout
    declined = pipeline.command("forget", "--stream", "north", input="n\n")
    assert declined.returncode == 1 and "erases the model of 'north'" in declined.stdout
    learners.MPART().fit([[0, 1], [1, 1]], ["0", "1"]).save(file := tmp_path / "model")
    pipeline.configure(learner={"start_from": str(file)})
    worker = pipeline.start()
    assert control_topic.outcome(pipeline.settings, 0, 90) == 1
    assert "start_from is only for new streams" in worker.log.read_text()

    pipeline.send("features", [event(n, n, stream=s) for n, s in ((40, "north"), (41, "south"))])
    pipeline.wait_for("predictions", 42)
    origins = {
        m.key(): dict(m.headers())["weakstream"].decode() for m in pipeline.messages("predictions")
    }
    assert (origins[b"0"], origins[b"41"]) == (pipeline.name, pipeline.name)
    assert origins[b"40"] == f"{pipeline.name}/kept"
    assert all(m.headers() for m in pipeline.messages("metrics"))
    trail = [json.loads(message.value()) for message in pipeline.messages("control")]
    assert [entry["action"] for entry in trail] == ["snapshot", "receipt", "receipt"]
