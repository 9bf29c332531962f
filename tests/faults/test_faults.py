import re
from contextlib import closing, nullcontext

import pytest
from click.testing import CliRunner

from pipeline.kafka import clients
from pipeline.kafka.group import Group
from pipeline.runtime import preflight
from pipeline.settings import ROLES
from tests.docs.pages import documented
from tests.faults import harness
from tests.kafka.support import MPART, patched
from tests.support.cluster import Cluster
from tests.support.deployment import Deployment, eventually
from tests.support.programs import ROOT
from tests.support.stages import event


@pytest.fixture(scope="module")
def cluster(needs, tmp_path_factory):
    needs("kafka")
    with Cluster(tmp_path_factory.mktemp("cluster")) as three:
        yield three


def test_topics_that_are_made_while_a_broker_is_down_get_all_their_replicas(cluster, tmp_path):
    pipeline = Deployment(cluster, tmp_path)
    cluster.stop(3)  # before there is any topic from which to tell that it exists
    try:
        eventually(lambda: len(cluster.admin().list_topics(timeout=30).brokers) == 2)
        preflight.prepare(Group(pipeline.settings))
    finally:
        cluster.nodes[3].launch()
    cluster.heal()
    ours = set(map(pipeline.topic, ROLES))
    assert {len(p.replicas) for (topic, _), p in cluster.partitions().items() if topic in ours} == {
        3
    }


def test_trimming_goes_on_when_leaders_move(cluster, tmp_path):
    code = """
from pipeline.runtime import housekeeping, tasks
housekeeping.INTERVAL, tasks.MAX_UNSAVED_SECONDS = 0.2, 0"""
    with closing(Deployment(cluster, tmp_path, learner=MPART)) as pipeline:
        pipeline.start(patched(code))
        pipeline.wait_for("metrics", 1)
        logs = [(pipeline.topic(role), 0) for role in ("arrivals", "samples")]

        def is_trimmed_past(before):
            now = clients.spans(pipeline.settings, logs)
            return all(now[log].start > before[log].stop for log in logs)

        for n in range(2):
            before = clients.spans(pipeline.settings, logs)
            pipeline.send("features", [event(n, n)])
            eventually(lambda before=before: is_trimmed_past(before), 60)
            cluster.move_leaders(dict(logs))


def test_every_guarantee_holds_through_one_fault_of_each_kind(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(harness, "Cluster", lambda folder: nullcontext(cluster))
    target = documented("make soak").split()[1]
    [words] = re.findall(rf"\n{target}:.*\n.*harness (.*)", (ROOT / "Makefile").read_text())
    faults = (f"--fault={fault}" for fault in harness.FAULTS)
    words = [*words.split(), "--events=60000", "--seed=0", *faults]
    result = CliRunner().invoke(harness.main, words, catch_exceptions=False)
    assert result.output.endswith("Every guarantee held.\n"), result.output


def test_the_harness_fails_with_transactions_off(kafka, tmp_path):
    unsafe = harness.Harness(kafka, tmp_path, seed=0, transactions=False)
    broken = unsafe.run(["kill_in_transaction"], events=10_000)
    assert any("several" in violation for violation in broken), broken
