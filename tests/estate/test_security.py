import json
import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer

from pipeline.errors import Refusal
from pipeline.kafka import clients
from pipeline.kafka.connection import aiokafka_options
from pipeline.records import formats
from pipeline.settings import INPUTS, Settings
from pipeline.web.address import listen
from pipeline.web.desk.server import Desk
from pipeline.web.site import serving
from schemas import Record
from tests.estate.secured import KEY_PASSWORD, PASSWORD, USER, SecuredBroker, certify
from tests.support.deployment import Deployment
from tests.support.records import NOW
from tests.support.registry import StandInRegistry
from tests.web.support import Client, query

SECURITY_PAGE = Path(__file__).parents[2] / "docs" / "security.md"
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


@pytest.fixture(scope="module")
def secured(needs, tmp_path_factory):
    needs("kafka")
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        (broker.folder / "password").write_text(PASSWORD + "\n")
        yield broker


def access(broker, way, **changes):
    files = {"ca_file": "ca.crt"}
    if way == "mutual":
        files |= {"cert_file": f"{USER}.crt", "key_file": f"{USER}.pem"}
        rest = {"bootstrap": broker.mutual, "key_password": KEY_PASSWORD}
    else:
        files |= {"password_file": "password"}
        rest = {"bootstrap": broker.sasl, "username": USER, "mechanism": way}
    return {
        name: str(broker.folder / value) if name.endswith("_file") else value
        for name, value in (files | rest | changes).items()
        if value is not None
    }


def documented_grants(pipeline):
    """The worker's table of ACLs in the manual, for this pipeline's names."""
    table = SECURITY_PAGE.read_text().split("## ACLs")[1].split("\n\n")[2]
    for row in table.splitlines()[2:]:
        kind, names, operations = (cell.strip() for cell in row.split("|")[1:4])
        for name in re.findall("`(.+?)`", names):
            full = name.replace("NAME", pipeline.name) if "NAME" in name else pipeline.topic(name)
            pattern = "PREFIXED" if full.endswith("*") else "LITERAL"
            for operation in operations.split(", "):
                words = (re.sub("(?<=[a-z]) ?(?=[A-Z])", "_", w).upper() for w in (kind, operation))
                yield next(words), full.rstrip("*"), pattern, next(words)


def separate(secured, folder, way):
    """A pipeline whose public topics do not start with its name, so no prefix covers them."""
    pipeline = Deployment(secured, folder, kafka=access(secured, way), learner={"kind": "mpart"})
    roles = (*INPUTS, "predictions", "queries")
    pipeline.configure(topics={role: f"{role}-{pipeline.name}" for role in roles})
    for role in ("features", "labels"):
        pipeline.create(role)
    return pipeline


@pytest.mark.parametrize("way", ["mutual", "PLAIN", "SCRAM-SHA-512"])
def test_a_worker_runs_with_just_the_documented_acls_on_every_codec(secured, tmp_path, way):
    with closing(separate(secured, tmp_path, way)) as pipeline:
        secured.allow(documented_grants(pipeline))
        for codec in CODECS:
            pipeline.producer = Producer(
                {"bootstrap.servers": secured.bootstrap, "compression.type": codec, "linger.ms": 50}
            )
            events = [{"id": f"{codec}{n}", "timestamp": NOW + n} for n in range(40)]
            pipeline.send("features", [event | {"features": [1.0] * 20} for event in events])
            pipeline.send("labels", [event | {"label": "ok"} for event in events])
        worker = pipeline.start()
        assert len(pipeline.wait_for("predictions", 200, seconds=150)) == 200
        pipeline.stop(worker)
        assert "WARNING" not in worker.log.read_text() and "s3cret" not in worker.log.read_text()
        if way == "mutual":  # a second worker fences the first, and finds its log trimmed
            worker = pipeline.start()
            pipeline.send("features", [{"id": "last", "timestamp": NOW, "features": [2.0] * 20}])
            assert len(pipeline.wait_for("predictions", 201)) == 201
            assert pipeline.messages("arrivals")[0].offset() > 0
            checked = pipeline.command("check")
            assert checked.returncode == 0, checked.stdout


def test_the_desk_works_over_tls(secured, tmp_path):
    pipeline = separate(secured, tmp_path, "mutual")
    for role in ("queries", "closures", "answers"):
        pipeline.create(role)
    pipeline.send("queries", [query("q")])
    desk = [("queries", "READ"), ("answers", "WRITE")]
    grants = [("TOPIC", pipeline.topic(role), "LITERAL", right) for role, right in desk]
    secured.allow([*documented_grants(pipeline), *grants])
    with serving(Desk(pipeline.settings).app, listen(pipeline.settings.web, "port")) as url:
        assert Client(url).answer(Client(url).card(), "dog")[0] == 200
    assert [answer["label"] for answer in pipeline.read("answers")] == ["dog"]


def test_the_other_scram_and_an_unverified_name_connect(secured):
    misnamed = secured.sasl.replace("127.0.0.1", "localhost")
    kafka = access(secured, "SCRAM-SHA-256", bootstrap=misnamed, verify_hostname=False)
    settings = Settings.of(kafka=kafka)
    assert clients.admin(settings).list_topics(timeout=5).brokers
    assert not aiokafka_options(settings.kafka)["ssl_context"].check_hostname


def test_each_wrong_credential_gets_one_line_that_holds_no_secret(secured):
    wrong = {"password": "s3cret-but-wrong", "password_file": None}
    stranger = {"cert_file": "stranger.crt", "key_file": "stranger.pem"}
    misnamed = secured.sasl.replace("127.0.0.1", "localhost")
    cases = [
        (access(secured, "PLAIN", **wrong), "check kafka.username, its password"),
        (access(secured, "SCRAM-SHA-512", **wrong), "check kafka.username, its password"),
        (access(secured, "PLAIN", ca_file="other-ca.crt"), "certificate verify failed.*ca_file"),
        (access(secured, "PLAIN", ca_file=None), "certificate verify failed"),
        (access(secured, "PLAIN", bootstrap=misnamed), "broker's name"),
        (access(secured, "mutual", **stranger), "kafka.cert_file"),
        (access(secured, "mutual", cert_file=None, key_file=None), "kafka.cert_file"),
        (access(secured, "mutual", key_password="s3cret-but-wrong"), "key_password"),
        (access(secured, "mutual", key_password=None), "key_password"),
        (access(secured, "mutual", ca_file="password"), "PEM certificates from kafka.ca_file"),
        (access(secured, "PLAIN", password_file="s3cret"), "cannot read kafka.password_file"),
        (access(secured, "PLAIN", password_file=None), "WEAKSTREAM_KAFKA__PASSWORD"),
        ({"bootstrap": secured.sasl}, "kafka.tls"),
    ]

    def refused(case):
        with pytest.raises(Refusal, match=case[1]) as refusal:
            clients.admin(Settings.of(kafka=case[0]))
        return str(refusal.value)

    with ThreadPoolExecutor(len(cases)) as pool:
        for message in pool.map(refused, cases):
            assert "\n" not in message and "s3cret" not in message


def test_check_names_the_rights_that_are_missing(secured, tmp_path):
    with closing(separate(secured, tmp_path, "PLAIN")) as pipeline:
        lacking = {"TRANSACTIONAL_ID", "GROUP"}
        secured.allow(grant for grant in documented_grants(pipeline) if grant[0] not in lacking)
        pipeline.send("features", [{"id": "a", "timestamp": NOW, "features": [1.0]}])
        assert json.loads(pipeline.command("tail", "features").stdout)["id"] == "a"
        with closing(
            clients.follow(pipeline.settings, {(pipeline.topic("features"), 0): 0})
        ) as feed:
            assert (
                sum(len(next(feed)) for _ in range(30)) == 1
            )  # readers need no right to the group
        checked = pipeline.command("check", "--json")
        assert checked.returncode == 1
        assert f"transactional ids that start with {pipeline.name}-" in checked.stdout
        assert f"the group {pipeline.name}" in checked.stdout


def test_a_registry_behind_mutual_tls_is_verified(tmp_path):
    authority = certify(tmp_path, "ca")
    certify(tmp_path, "server", authority)
    certify(tmp_path, "me", authority, KEY_PASSWORD)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.crt")
    context.load_cert_chain(tmp_path / "server.pem")
    context.verify_mode, context.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    me = dict.fromkeys(("cert_file", "key_file"), tmp_path / "me.pem")
    with closing(StandInRegistry(tls=context)) as registry:
        me |= {"url": registry.url, "key_password": KEY_PASSWORD}
        with pytest.raises(Refusal, match="certificate verify failed"):
            formats.codec(Settings.of(registry=me), "answers")
        codec = formats.codec(
            Settings.of(registry=me | {"ca_file": tmp_path / "ca.crt"}), "answers"
        )
    [value] = codec.encode(Record.LABEL.batch([{"id": "a", "timestamp": 1, "label": "ok"}]))
    assert value.startswith(b"\0\0\0\0\1")
