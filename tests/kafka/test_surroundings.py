"""A worker whose machine, settings or producers misbehave, on real Kafka."""

import resource
import signal
import time

import pytest

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.group import Group
from pipeline.runtime import preflight
from tests.kafka.support import MPART, ids, patched, refusal, refused_by_both, run_through
from tests.support.deployment import WEAKSTREAM, eventually
from tests.support.stages import event, label

HOUR = 3_600_000


def test_a_stalled_producers_labels_join_though_another_fills_their_partition(deploy):
    pipeline = deploy(learner=MPART, join={"window": "1m"})
    pipeline.start()
    for hour in range(3):
        numbers, at = range(hour * 600, (hour + 1) * 600), (hour - 9) * HOUR
        pipeline.send("features", [event(n, at) for n in numbers])
        pipeline.send("labels", [label(n, at) for n in numbers[::2]])
        eventually(lambda n=numbers.stop: pipeline.figures("join").get("labels_joined") == n // 2)
    pipeline.send("labels", [label(n, (n // 600 - 9) * HOUR) for n in range(1, 1800, 2)])
    eventually(lambda: pipeline.figures("join")["labels_joined"] == 1800, 20)


def test_a_clock_that_reads_wrong_once_expires_nothing_and_is_not_logged(deploy, tmp_path):
    pipeline, wrong = deploy(learner=MPART, queries={"budget": "1/1"}), tmp_path / "wrong"
    code = f"""
import os, time
def time_ns(right=time.time_ns):
    if os.path.exists({str(wrong)!r}):
        os.remove({str(wrong)!r})
        return 2 * right()
    return right()
time.time_ns = time_ns"""
    pipeline.send("features", [event(0, 0)])
    pipeline.start(patched(code))
    pipeline.wait_for("queries", 1)
    wrong.touch()
    eventually(lambda: not wrong.exists())
    pipeline.send("features", [event(1, 1, [5, 5])])
    assert pipeline.wait_for("queries", 2)[1]["asked_at"] <= time.time() * 1000
    assert pipeline.read("closures") == []


def test_a_full_disk_is_one_line_that_names_the_folder_and_loses_nothing(deploy, tmp_path):
    pipeline = deploy(learner=MPART)
    worker = pipeline.start(["env", f"SQLITE_TMPDIR={tmp_path}", *WEAKSTREAM])
    eventually(lambda: "Running" in worker.log.read_text())
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (10**6, 10**6))
    pipeline.send("features", [event(n, n, [n] * 500) for n in range(4000)])
    assert f"cannot write the disk cache in {tmp_path}" in refusal(worker)
    assert "Traceback" not in worker.log.read_text()
    pipeline.start()
    assert ids(pipeline.wait_for("predictions", 4000)) == list(range(4000))


def test_a_worker_that_is_fenced_with_requests_in_flight_never_crashes(deploy):
    code = """
from pipeline.runtime.transactions import Transaction, Transactions
write, fences = Transaction.write, []
def fenced(self, writes):
    if len(fences) < 12:
        for last in (False, True):
            for role, count in (("samples", 2), ("state", 4), ("metrics", 1), ("closures", 1)):
                for n in range(count):
                    self._producer.produce(settings.topic(role), b"aborted", "key#0", n)
            if not last:
                self._producer.flush()
                Transactions(settings, "").fence(self._worker)
                fences.append(self._worker)
    write(self, writes)
import pathlib, sys
from pipeline.settings import Settings
Transaction.write, settings = fenced, Settings.load(pathlib.Path(sys.argv[-1]))"""
    pipeline = deploy(learner=MPART)
    pipeline.send("features", [event(0, 0)])
    worker = pipeline.start(patched(code))
    assert ids(pipeline.wait_for("predictions", 1)) == [0]
    assert worker.log.read_text().count("Recovering") >= 12


STUCK = """
import ctypes, pathlib
from pipeline import process
from pipeline.runtime import runner
from pipeline.stages import local
def stick(*ignored):
    pathlib.Path({marker!r}).touch()
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
process.GRACE_SECONDS, {where} = 1, stick"""


@pytest.mark.parametrize(("where", "code"), [("runner.Runner.intake", 1), ("local.warm_up", 0)])
def test_sigterm_ends_a_worker_that_is_stuck_in_a_library(deploy, tmp_path, where, code):
    pipeline, marker = deploy(learner=MPART), tmp_path / "stuck"
    worker = pipeline.start(patched(STUCK.format(marker=str(marker), where=where)))
    eventually(marker.exists)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(20) == code


def test_a_session_timeout_past_the_brokers_limits_is_named_with_the_limit(deploy):
    pipeline = deploy(kafka={"session_timeout": "5s"})
    message = refused_by_both(pipeline)
    assert "kafka.session_timeout is 5s" in message and "min.session.timeout.ms is 6s" in message
    unchecked = "from pipeline.runtime import preflight\npreflight._session_timeout = id"
    pipeline.configure(learner=MPART)
    assert "InvalidSessionTimeout" in refusal(pipeline.start(patched(unchecked)))
    pipeline.configure(kafka={"session_timeout": "60d"})
    with pytest.raises(Refusal, match=r"max\.session\.timeout\.ms is 30m; set it to that or less"):
        preflight.prepare(Group(pipeline.settings))


def test_bootstrap_may_have_a_scheme(deploy, kafka):
    pipeline = deploy(learner=MPART, kafka={"bootstrap": f"PLAINTEXT://{kafka.bootstrap}/, "})
    assert len(run_through(pipeline, range(3))) == 3


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"web": {"host": "192.0.2.1"}}, "web.token"),
        ({"learner": {"start_from": "no-such.model"}}, "no-such.model"),
        ({"learner": {"encoder": __file__}}, "encoder"),
        ({"mapping": {"labels": {"format": "avro", "schema_file": "no.avsc"}}}, "no.avsc"),
        ({"kafka": {"replication": 2}}, "replication factor"),
        ({"kafka": {"properties": {"no.such.property": 1}}}, "kafka.properties"),
        ({"kafka": {"topic_settings": {"all": {"retention.ms": 5}}}}, "kafka.topic_settings"),
        ({"kafka": {"topic_settings": {"queries": {"no.such.key": 5}}}}, "no.such.key"),
    ],
)
def test_check_refuses_what_run_refuses(deploy, sections, cause):
    assert cause in refused_by_both(deploy(**sections))


def test_a_read_that_an_open_transaction_holds_up_names_the_partition(deploy, monkeypatch):
    pipeline = deploy()
    pipeline.create("samples")
    producer = clients.transactional_producer(pipeline.settings, pipeline.name)
    producer.begin_transaction()
    producer.produce(topic := pipeline.topic("samples"), b"open")
    producer.flush()
    monkeypatch.setattr(clients, "STALLED", 1)
    with pytest.raises(TimeoutError, match=f"{topic}, partition 0, has stalled"):
        list(clients.read(pipeline.settings, clients.spans(pipeline.settings, [(topic, 0)])))
