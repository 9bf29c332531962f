"""What managed services refuse, leave out and ask for, on real Kafka that is set up like them."""

import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from pipeline.errors import ERRORS, Outage, Refusal
from pipeline.kafka import clients, requests, topics
from pipeline.kafka.group import Group
from pipeline.onboarding.checkup import findings
from pipeline.runtime import preflight
from pipeline.settings import INTERNAL, ROLES, Settings
from tests.estate.managed import LIFE, Issuer, ManagedBroker
from tests.estate.secured import PASSWORD, USER
from tests.kafka.support import MPART, ids, run_through
from tests.support.deployment import Deployment
from tests.support.stages import event


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def managed(needs, issuer, tmp_path_factory):
    needs("kafka", "javac")
    with ManagedBroker(tmp_path_factory.mktemp("managed"), issuer) as broker:
        yield broker


@pytest.fixture
def login(managed, issuer):
    return {
        "bootstrap": f"SASL_SSL://{managed.sasl}",
        "ca_file": str(managed.folder / "ca.crt"),
        "mechanism": "OAUTHBEARER",
        "token_url": f"{issuer.url}/token",
        "token_scope": "kafka",
        "token_extensions": {"logicalCluster": "lkc-1"},
        "username": USER,
        "password": PASSWORD,
    }


def failures(settings):
    return [finding.found for finding in findings(settings) if finding.status == "failed"]


def settings_of(pipeline, role):
    return topics.configuration(pipeline.broker.admin(), pipeline.topic(role))


@pytest.mark.parametrize("service", ["confluent", "serverless"])
def test_a_worker_starts_where_a_policy_refuses_settings(managed, tmp_path, service):
    with closing(Deployment(managed, tmp_path, service, learner=MPART)) as pipeline:
        assert not failures(pipeline.settings)
        preflight.prepare(Group(pipeline.settings))
        assert len(run_through(pipeline, range(5))) == 5
        assert settings_of(pipeline, "samples")["retention.ms"] == "-1"
        assert settings_of(pipeline, "metrics")["cleanup.policy"] == "compact"


def test_topics_that_an_administrator_made_are_accepted(managed, tmp_path):
    pipeline = Deployment(managed, tmp_path, "closed")
    [failure] = failures(pipeline.settings)
    assert "Only administrators make topics" in failure
    for role in ROLES:
        needed = {"cleanup.policy": "compact"} if role == "state" else {"retention.ms": "-1"}
        pipeline.create(role, 3, preallocate="false", **needed if role in INTERNAL else {})
    assert not failures(pipeline.settings)
    preflight.prepare(Group(pipeline.settings))


def test_a_service_may_describe_few_of_kafkas_keys(managed, tmp_path, monkeypatch):
    pipeline, whole = Deployment(managed, tmp_path), topics._values
    monkeypatch.setattr(
        topics, "_values", lambda *what: {"cleanup.policy": whole(*what)["cleanup.policy"]}
    )
    preflight.prepare(group := Group(pipeline.settings))
    assert not failures(pipeline.settings) and group.size_limits() == {}


def test_users_topic_settings_reach_the_topics(managed, tmp_path):
    given = {"all": {"segment": {"bytes": 10**8}}, "queries": {"retention.ms": 10**9}}
    pipeline = Deployment(managed, tmp_path, "confluent", kafka={"topic_settings": given})
    preflight.prepare(Group(pipeline.settings))
    assert settings_of(pipeline, "state")["segment.bytes"] == str(10**8)
    assert settings_of(pipeline, "queries")["retention.ms"] == str(10**9)


def test_a_worker_outlives_its_tokens_and_an_outage_of_their_issuer(
    managed, issuer, login, tmp_path
):
    properties = {"client.rack": "a", "connections.max.idle.ms": 180_000}
    kafka = login | {"properties": properties}
    with closing(Deployment(managed, tmp_path, learner=MPART, kafka=kafka)) as pipeline:
        worker, before = pipeline.start(), issuer.granted
        pipeline.wait_for("metrics", 1)
        began, sent = time.monotonic(), 0
        while (age := time.monotonic() - began) < 3.5 * LIFE:
            issuer.down = 1.5 * LIFE < age < 3 * LIFE
            pipeline.send("features", [event(sent, sent)])
            sent += 1
            if age < 1.5 * LIFE:
                pipeline.wait_for("predictions", sent, LIFE)
            time.sleep(0.5)
        issuer.down = False
        assert ids(pipeline.wait_for("predictions", sent)) == list(range(sent))
        assert issuer.granted - before < time.monotonic() - began  # its many clients share them
        pipeline.stop(worker)
        log = worker.log.read_text()
        assert "s3cret" not in log and "Traceback" not in log


def test_an_issuer_that_is_down_is_an_outage_which_a_worker_waits_out(issuer, login, monkeypatch):
    monkeypatch.setattr(issuer, "down", True)
    with pytest.raises(Outage, match="status 503"):
        clients.admin(Settings.of(kafka=login | {"token_scope": "never asked for"}))


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_function_may_give_the_tokens(issuer, login, monkeypatch, unit):
    def token():
        return issuer.token("kafka", life=60), (time.time() + 60) * unit

    monkeypatch.setitem(sys.modules, f"signer{unit}", SimpleNamespace(token=token))
    kept = {name: login[name] for name in ("bootstrap", "ca_file", "mechanism")}
    settings = Settings.of(kafka=kept | {"token_provider": f"signer{unit}:token"})
    assert clients.admin(settings).list_topics(timeout=5).brokers
    assert requests.members(settings) == set()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"password": "s3cret-but-wrong"}, "status 401; check that address, kafka.username"),
        ({"token_scope": "another audience"}, "kafka.token_scope"),
        ({"token_url": None, "token_provider": "no_such_module:token"}, "cannot import"),
        ({"token_url": None, "token_provider": "time:time"}, "gave no token and expiry"),
    ],
)
def test_a_token_that_cannot_be_had_or_used_is_one_line(login, changes, cause):
    with pytest.raises(ERRORS, match=cause) as refusal:
        clients.admin(Settings.of(kafka=login | changes))
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kafka", "protocol"),
    [
        ({"bootstrap": "SASL_SSL://a:9092,sasl_ssl://b:9092", "username": "me"}, "SASL_SSL"),
        ({"bootstrap": "SASL_PLAINTEXT://a:9092, b:9092", "username": "me"}, "SASL_PLAINTEXT"),
        ({"bootstrap": "SSL://a:9092 b:9092"}, "SSL"),
        ({"bootstrap": "kafka://a:9092/,b:9092,", "tls": True}, "SSL"),
    ],
)
def test_a_scheme_in_bootstrap_chooses_the_protocol(kafka, protocol):
    found = Settings.of(kafka=kafka).kafka
    assert (found.servers, found.protocol) == (["a:9092", "b:9092"], protocol)


@pytest.mark.parametrize(
    ("kafka", "cause"),
    [
        ({"bootstrap": "SASL_SSL://a:9092"}, "needs a username"),
        ({"bootstrap": "PLAINTEXT://a:9092", "username": "me"}, "is not SASL_PLAINTEXT"),
        ({"bootstrap": "SSL://a:9092", "tls": False}, "is not PLAINTEXT"),
        ({"bootstrap": "https://a:443"}, "HOST:PORT"),
        ({"bootstrap": "kafka://me:s3cret@a:9092"}, "HOST:PORT"),
        ({"bootstrap": " , "}, "HOST:PORT"),
        ({"mechanism": "OAUTHBEARER"}, "one of token_url and token_provider"),
        ({"token_url": "https://a/token", "username": "me"}, "OAUTHBEARER"),
        ({"token_url": "http://a/token"}, "must start with https://"),
        ({"token_url": "https://me:s3cret@a/token"}, "would show in logs"),
        ({"properties": {"acks": 1}}, "acks cannot be passed: the guarantees"),
        ({"properties": {"topic.request.required.acks": 1}}, "the guarantees"),
        ({"properties": {"enable": {"idempotence": False}}}, "the guarantees"),
        ({"properties": {"isolation.level": "read_uncommitted"}}, "the guarantees"),
        ({"properties": {"sasl.password": "s3cret"}}, "has settings for it"),
        ({"properties": {"enable.ssl.certificate.verification": False}}, "has settings for it"),
        ({"topic_settings": {"prediction": {}}}, "is not one of all, features"),
    ],
)
def test_settings_that_contradict_or_break_a_guarantee_are_refused(kafka, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        Settings.of(kafka=kafka)
    assert "s3cret" not in str(refusal.value)
