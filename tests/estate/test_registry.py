"""Against a real registry, or for its faults a stand-in, with Confluent's own serializers."""

import json
import math
import subprocess
import sys
import time
from contextlib import closing
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext

from pipeline.errors import Outage, Refusal
from pipeline.records import formats
from pipeline.settings import Settings
from schemas import AvroCodec, Record, as_dicts
from tests.estate.support import avro, logical, read, record
from tests.support.deployment import eventually
from tests.support.records import Raw
from tests.support.registry import StandInRegistry

OLD = record("Part", serial="string", heat="float")
NEW = record("Part", note="bytes", heat="double", serial="long", wear=["null", "int"])
PARTS = {"format": "avro", "id": "serial", "numbers": ["heat", "wear"]}
ANSWER = {"id": "a", "timestamp": 1, "label": "ok", "stream": None, "annotator": None}


def serializer(registry, schema, topic):
    encode = AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(schema))
    return lambda datum: encode(datum, SerializationContext(topic, MessageField.VALUE))


def deserializer(registry, topic):
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    return lambda value: decode(value, SerializationContext(topic, MessageField.VALUE))


def test_several_writer_versions_in_one_batch_keep_their_order(registry):
    old, new = (serializer(registry, schema, "parts") for schema in (OLD, NEW))
    protobuf = registry.add("other", 'syntax = "proto3"; message A {}', schemaType="PROTOBUF")
    values = [
        old({"serial": "a", "heat": 1}),
        avro(OLD, {"serial": "lost", "heat": 0}, schema_id=99999),
        new({"note": b"\xff", "heat": 2, "serial": 7, "wear": 3}),
        old({"serial": "cut", "heat": 1})[:-1],
        b"{}",
        avro("int", 1, protobuf),
        avro("int", 1, 2**32 - 1),
        old({"serial": "c", "heat": 4}),
    ]
    rows, errors = read([Raw(value) for value in values], url=registry.url, **PARTS)
    assert [(row["id"], row["features"][0]) for row in rows] == [("a", 1), ("7", 2), ("c", 4)]
    assert rows[1]["features"][1] == 3 and math.isnan(rows[2]["features"][1])
    causes = "no schema with id 99999", "damaged Avro", "not framed", "PROTOBUF", "no schema"
    assert list(errors) == [1, 3, 4, 5, 6]
    assert all(cause in error for cause, error in zip(causes, errors.values(), strict=True))


def test_references_avro_keys_and_framed_json(registry):
    registry.add("id", record("Id", n="long"))
    registry.add("holder", record("Holder", id="Id"), references=[_reference("Id", "id")])
    references = [_reference("Holder", "holder"), _reference("Id", "id")]
    key = registry.add("parts-key", record("Key", of="Holder", also="Id"), references=references)
    records = [Raw(b'\0\0\0\0\x09{"heat": 2}', b"\0" + key.to_bytes(4) + b"\x0e\x02")]
    mapping = {"id": "$key.of.id.n", "key_format": "avro", "numbers": ["heat"]}
    rows, _ = read(records, url=registry.url, **mapping)
    assert (rows[0]["id"], rows[0]["features"]) == ("7", [2])


def _reference(name, subject):
    return {"name": name, "subject": subject, "version": 1}


@pytest.mark.parametrize("status", [500, 503, 429, 401, 403, 404, 200, "closed"])
def test_a_failing_registry_is_an_outage_and_never_a_dead_letter(stand_in, status):
    records = [Raw(avro(OLD, {"serial": "a", "heat": 1}, stand_in.add("parts-value", OLD)))]
    if status == "closed":
        stand_in.close()
    stand_in.failing = status
    with pytest.raises(Outage, match="cannot use the Schema Registry"):
        read(records, url=stand_in.url, **PARTS)
    if status != "closed":
        stand_in.failing = None
        assert read(records, url=stand_in.url, **PARTS)[0][0]["id"] == "a"
        stand_in.failing = 503  # a schema that was seen needs the registry no more
        assert read(records, url=stand_in.url, **PARTS)[0][0]["id"] == "a"


def test_an_unknown_id_is_asked_about_once_a_while_and_may_turn_up(stand_in, monkeypatch):
    records = [Raw(avro(OLD, {"serial": "a", "heat": 1}, 1))]
    for _ in range(3):
        assert read(records, url=stand_in.url, **PARTS)[1]
    assert len(stand_in.requests) == 1
    stand_in.add("parts-value", OLD)
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert not read(records, url=stand_in.url, **PARTS)[1]


def test_our_schemas_are_registered_once_and_encoding_needs_no_registry(stand_in):
    settings = Settings.of(name="q", registry={"url": stand_in.url})
    formats.codec(settings, "predictions")
    topics = "answers", "predictions", "queries", "q-closures", "q-dead-letters", "q-metrics"
    assert list(stand_in.subjects) == [f"{topic}-value" for topic in topics]
    stand_in.failing = 503
    [framed] = formats.codec(settings, "answers").encode(Record.LABEL.batch([ANSWER]))
    [single] = formats.codec(settings, "labels").encode(Record.LABEL.batch([ANSWER]))
    assert as_dicts(formats.reader(settings, "labels")([Raw(single)]).batch) == [ANSWER]
    stand_in.failing = None
    assert deserializer(stand_in, "answers")(framed) == ANSWER


def test_schemas_that_are_already_registered_are_only_looked_up(stand_in):
    settings = Settings.of(registry={"url": stand_in.url})
    for role in formats.REGISTERED:
        stand_in.add(f"{settings.topic(role)}-value", formats.RECORDS[role].avsc)
    formats.codec(settings, "queries")
    assert not [path for _, path in stand_in.requests if path.endswith("versions")]


def test_a_subject_in_use_for_something_else_is_refused(registry):
    settings = Settings.of(registry={"url": registry.url})
    formats.check_subjects(settings)
    assert not registry.subjects
    registry.add("predictions-value", OLD)
    registry.require_compatibility("predictions-value")
    for step in (formats.check_subjects, lambda settings: formats.codec(settings, "queries")):
        with pytest.raises(Refusal, match="predictions-value holds a schema that ours is not"):
            step(settings)


def test_other_versions_of_our_own_records_are_read(registry):
    moment, doubles = logical("long", "timestamp-micros"), {"type": "array", "items": "double"}
    theirs = record(
        "Feature", extra="bytes", id=["null", "string"], timestamp=moment, features=doubles
    )
    ours = serializer(registry, json.loads(Record.FEATURE.avsc), "features")
    other, foreign = serializer(registry, theirs, "features"), serializer(registry, OLD, "features")
    event = {"id": "a", "timestamp": 5, "features": [0.5], "stream": "s", "fields": {"k": "v"}}
    short = {"extra": b"\xff", "id": "b", "timestamp": 6000, "features": [0.25]}
    values = [
        other(short),
        ours(event),
        foreign({"serial": "a", "heat": 1}),
        other(short | {"id": None}),
        *AvroCodec(Record.FEATURE).encode(Record.FEATURE.batch([event])),
        other(short).replace(b"\x02b", b"\x02\xff"),
        other(short),
    ]
    reader = formats.reader(Settings.of(registry={"url": registry.url}), "features")
    batch, errors = reader([Raw(value) for value in values])
    plain = {"id": "b", "timestamp": 6, "features": [0.25], "stream": None, "fields": None}
    absent = dict.fromkeys(Record.FEATURE.added)
    assert as_dicts(batch) == [row | absent for row in (plain, event, event, plain)]
    assert "weakstream init" in errors[2] and errors[3] == "field 'id' is missing" and errors[5]
    assert len(reader([]).batch) == 0


def test_a_login_is_sent_and_a_wrong_one_is_not_repeated_in_the_message():
    with closing(StandInRegistry(login=b"me:right")) as registry:
        access = {"url": registry.url, "username": "me"}
        formats.codec(Settings.of(registry=access | {"password": "right"}), "queries")
        with pytest.raises(Refusal, match=r"401.*registry\.username") as refusal:
            formats.codec(Settings.of(registry=access | {"password": "hunter2"}), "queries")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("way", ["token", "token_file", "token_url"])
def test_a_bearer_token_is_sent(way, tmp_path):
    (file := tmp_path / "token").write_text("issued\n")
    with closing(StandInRegistry(login="issued")) as server:
        login = {
            "token": {"token": "issued\n"},
            "token_file": {"token_file": file},
            "token_url": {
                "token_url": f"{server.url}/token",
                "username": "app",
                "password": "right",
            },
        }[way]
        client = formats.registry(Settings.of(registry={"url": server.url} | login).registry)
        client.reach()
        server.login = "renewed"
        with pytest.raises(Refusal, match="401") as refusal:
            client.reach()
        assert "issued" not in str(refusal.value)
        if way == "token_file":
            file.write_text("renewed")
            client.reach()


def test_a_secret_from_a_variable_may_end_in_a_newline(monkeypatch):
    for name in ("REGISTRY__PASSWORD", "KAFKA__PASSWORD", "KAFKA__KEY_PASSWORD"):
        monkeypatch.setenv(f"WEAKSTREAM_{name}", " right\r\n")
    for name in ("REGISTRY", "KAFKA"):
        monkeypatch.setenv(f"WEAKSTREAM_{name}__USERNAME", "me")
    found = Settings.load()
    assert found.registry.secret() == found.kafka.secret() == found.kafka.key_secret() == " right"


def test_a_context_holds_the_writers_ids_and_our_subjects(stand_in):
    stand_in.add(":.eu:id", record("Id", n="long"))
    schema = record("Part", serial="Id", heat="float")
    number = stand_in.add(":.eu:parts-value", schema, references=[_reference("Id", "id")])
    records = [Raw(b"\0" + number.to_bytes(4) + b"\x0e" + avro("float", 2))]
    mapping = {"features": PARTS | {"id": "serial.n"}}
    for context, ids in (("eu", ["7"]), (None, [])):
        settings = Settings.of(registry={"url": stand_in.url, "context": context}, mapping=mapping)
        assert formats.reader(settings, "features")(records).batch["id"].to_pylist() == ids
    formats.codec(Settings.of(registry={"url": stand_in.url, "context": "eu"}), "queries")
    assert all(subject.startswith(":.eu:") for subject in stand_in.subjects)


def test_a_schemas_id_may_be_in_a_header(stand_in):
    """A GUID, as Confluent's serializers put there, or a number."""
    number, ours = stand_in.add("parts-value", OLD), stand_in.add("l", Record.LABEL.avsc)
    guid = SchemaId("AVRO", guid=str(UUID(int=number))).guid_to_bytes()
    key = ("__key_schema_id", b"\0" + stand_in.add("parts-key", '"long"').to_bytes(4))
    body = avro(OLD, {"serial": "", "heat": 1})  # which starts as a framed record would
    records = [
        Raw(body, b"\x02", [("__value_schema_id", guid), key]),
        Raw(body, b"\x04", [key, ("__value_schema_id", b"\0" + number.to_bytes(4))]),
        Raw(avro(OLD, {"serial": "", "heat": 1}, number), b"\x06", [key]),
    ]
    rows, errors = read(records, url=stand_in.url, **PARTS | {"id": "$key", "key_format": "avro"})
    assert ([row["id"] for row in rows], errors) == (["1", "2", "3"], {})
    label = Raw(
        avro(json.loads(Record.LABEL.avsc), ANSWER),
        None,
        [("__value_schema_id", b"\1" + ours.to_bytes(16))],
    )
    reader = formats.reader(Settings.of(registry={"url": stand_in.url}), "labels")
    assert as_dicts(reader([label]).batch) == [ANSWER]


def test_the_newest_schemas_aliases_and_defaults_apply_to_older_records(registry):
    renamed = {"name": "celsius", "type": "double", "aliases": ["heat"]}
    added = {"name": "wear", "type": ["int", "null"], "default": 5}
    later = record("Part", serial="string")
    later["fields"] += [renamed, added]
    records = [
        Raw(serializer(registry, OLD, "features")({"serial": "a", "heat": 1})),
        Raw(serializer(registry, later, "features")({"serial": "b", "celsius": 2, "wear": 3})),
    ]
    for name in ("heat", "celsius"):
        mapping = PARTS | {"numbers": [name, "wear"], "learn_unlisted": True}
        rows, _ = read(records, url=registry.url, **mapping)
        assert [(row["features"], row["numbers"]) for row in rows] == [
            ([1, 5], None),
            ([2, 3], None),
        ]


def test_our_schemas_are_read_by_confluents_deserializer(registry):
    settings = Settings.of(registry={"url": registry.url})
    formats.check_subjects(settings)
    [value] = formats.codec(settings, "answers").encode(Record.LABEL.batch([ANSWER]))
    assert deserializer(registry, "answers")(value) == ANSWER
    assert len(registry.subjects) == len(formats.REGISTERED)
    formats.check_subjects(settings)


def test_the_stages_load_no_kafka_client_without_a_registry():
    program = """
import sys
from pipeline.settings import INPUTS, Settings
from pipeline.stages.intake import Intake
Intake(Settings.of(mapping={"labels": {"format": "json"}}), dict.fromkeys(INPUTS, 1))
assert not {"confluent_kafka", "aiokafka", "faust"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_worker_waits_out_an_outage_and_loses_nothing(deploy, stand_in):
    pipeline = deploy(
        registry={"url": stand_in.url},
        mapping={"features": PARTS | {"fields": ["serial"]}},
        learner={"kind": "mpart"},
    )
    pipeline.create("features")
    old, new = (serializer(stand_in, schema, "parts") for schema in (OLD, NEW))
    later = [new({"note": b"", "heat": n, "serial": n, "wear": None}) for n in range(20, 40)]
    pipeline.send_raw("features", [old({"serial": str(n), "heat": n}) for n in range(20)])
    worker = pipeline.start()
    eventually(lambda: len(pipeline.messages("predictions")) == 20, 150)

    stand_in.failing = 503
    pipeline.send_raw("features", [*later, avro("int", 1, schema_id=999)])
    eventually(lambda: worker.log.read_text().count("Input waits") >= 2)
    assert not pipeline.messages("dead_letters")
    stand_in.failing = None

    eventually(lambda: len(pipeline.messages("predictions")) >= 40)
    decode = deserializer(stand_in, "any")
    predictions = [decode(message.value()) for message in pipeline.messages("predictions")]
    assert sorted(int(p["fields"]["serial"]) for p in predictions) == list(range(40))
    [letter] = (decode(message.value()) for message in pipeline.messages("dead_letters"))
    assert (letter["offset"], letter["cause"]) == (40, "the registry has no schema with id 999")
    assert len(pipeline.command("tail", "predictions").stdout.splitlines()) == 40
