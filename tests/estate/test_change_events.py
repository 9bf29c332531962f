"""Debezium's change events, filters, and topics that are several or shared.

`real_debezium.py` has the real thing.
"""

import json
import tomllib
from base64 import b64encode
from decimal import Decimal

import pytest

from pipeline.errors import Refusal
from pipeline.onboarding.draft import Draft
from pipeline.onboarding.dry_run import admitted
from pipeline.records.mapped import FILTERED
from pipeline.settings import Settings
from pipeline.stages.intake import Intake, Read, Source
from schemas import as_dicts
from tests.estate.support import as_json, avro, logical, read, record
from tests.support.deployment import eventually
from tests.support.records import NOW, Raw

DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
ROW = record(
    "Value",
    id="int",
    amount=logical("bytes", "decimal", precision=9, scale=2),
    ratio=record("VariableScaleDecimal", scale="int", value="bytes"),
    shop="string",
    status="string",
    settled_by=["null", "string"],
)
ENVELOPE = record(
    "Envelope",
    before=["null", ROW],
    after=["null", "Value"],
    source=record("Source", ts_ms="long", lsn="long"),
    op="string",
    ts_ms="long",
)


def changes(count=300):
    """Each row is inserted, has its shop renamed now and then, is settled, and may be deleted."""
    for n in range(count):
        row = {"id": n, "amount": Decimal(n * 37 - 500) / 100, "shop": f"shop {n % 3}"}
        row |= {
            "ratio": {"scale": n % 2, "value": b"\x0f"},
            "status": "pending",
            "settled_by": None,
        }
        done = row | {"status": "fraud" if n % 3 else "paid", "settled_by": f"desk {n % 5}"}
        steps = [("c", row), *[("u", row | {"shop": "new"})] * (n % 10 == 0), ("u", done)]
        for step, (op, after) in enumerate(steps + [("d", None)] * (n % 7 == 0)):
            stamp = NOW + 10 * n + step
            source = {"ts_ms": stamp, "lsn": stamp}
            yield n, {"before": None, "after": after, "source": source, "op": op, "ts_ms": stamp}


def connect_json(value):
    def encoded(raw):
        return b64encode(
            raw if type(raw) is bytes else int(raw * 100).to_bytes(2, signed=True)
        ).decode()

    return json.dumps(value, default=encoded).encode()


def sample(form, registry=None):
    if form == "avro":
        value_id, key = registry.add("orders-value", ENVELOPE), record("Key", id="int")
        key_id = registry.add("orders-key", key)
        return [
            Raw(avro(ENVELOPE, c, value_id), avro(key, {"id": n}, key_id)) for n, c in changes()
        ]
    schema = {"fields": [{"field": "after", "fields": [DECIMAL | {"field": "amount"}]}]}
    wrap = (lambda v: {"schema": schema, "payload": v}) if form == "schemas" else (lambda v: v)
    return [Raw(connect_json(wrap(c)), connect_json(wrap({"id": n}))) for n, c in changes()]


@pytest.mark.parametrize("form", ["json", "schemas", "avro"])
def test_init_maps_an_insert_to_an_event_and_its_outcome_to_a_label(form, request):
    registry = request.getfixturevalue("registry") if form == "avro" else None
    records, topics = sample(form, registry), {"features": "orders", "labels": "orders"}
    base = Settings.of(topics=topics, registry={"url": registry and registry.url})
    samples = dict.fromkeys(topics, records)
    settings = Settings.of(**tomllib.loads(Draft(base, samples, dict.fromkeys(topics)).text()))

    (events, refused), (labels, unread) = (admitted(settings, role, records) for role in topics)
    assert not refused and not unread
    assert events["id"].to_pylist() == labels["id"].to_pylist() == list(map(str, range(300)))
    assert set(labels["label"].to_pylist()) == {"fraud", "paid"}
    event, row = as_dicts(events)[1], "payload.after." if form == "schemas" else "after."
    assert event["features"] == pytest.approx([-463 if form == "json" else -4.63, 1.5])
    assert event["categories"] == {f"{row}shop": "shop 1"}
    assert not any(event[name] for name in ("numbers", "times", "texts"))
    assert {f"{row}status", f"{row}settled_by"} <= set(settings.mapping.features.ignore)


def test_a_filter_compares_text_and_never_hides_damage():
    records = as_json(
        *({"id": n, "x": 1, "kind": k} for n, k in enumerate([7, 7.0, "a", None, True]))
    )
    records += [Raw(b"{"), *as_json({"kind": "b"}, {"kind": 7})]
    rows, errors = read(records, numbers=["x"], where={"kind": [7, "", True]}, unless={"id": 1})
    assert [row["id"] for row in rows] == ["0", "3", "4"]
    assert [index for index, cause in errors.items() if cause != FILTERED] == [5, 7]


def test_labels_among_events_are_never_behind_them_and_damage_is_one_dead_letter():
    mapping = {"features": {"numbers": ["x"]}, "labels": {"unless": {"label": ""}}}
    mapping = {role: {"format": "json"} | own for role, own in mapping.items()}
    settings = Settings.of(topics={"labels": "features"}, mapping=mapping)
    records = [*as_json(*({"id": n, "x": 1} for n in range(5))), Raw(b"{", offset=5)]
    events, labels = sources = [Source(role, 0) for role in mapping]
    reads = [Read(source, records, caught_up=False) for source in sources]
    [(_, letters)] = Intake(settings, dict.fromkeys(mapping, 1)).process(reads, NOW).records
    assert labels.watermark == events.watermark == NOW and len(letters) == 1
    assert labels.metric()["values"] == {"labels_filtered": 5}
    with pytest.raises(Refusal, match="cannot share the topic features without a mapping"):
        Intake(Settings.of(topics={"labels": "features"}), {})


@pytest.mark.parametrize("spell", [lambda n: json.dumps(f"order-{n}"), lambda n: float(10**14 + n)])
def test_init_finds_ids_that_are_json_keys_or_floats(spell):
    ids = [spell(n) for n in range(100)]
    if isinstance(ids[0], str):
        events = [Raw(b'{"x": %d.5}' % (n % 9), key.encode()) for n, key in enumerate(ids)]
    else:
        events = as_json(*({"ref": id_, "x": n % 9 + 0.5} for n, id_ in enumerate(ids)))
    twins = [json.loads(id_) if isinstance(id_, str) else int(id_) for id_ in ids]
    labels = as_json(*({"of": id_, "verdict": "ab"[n % 2]} for n, id_ in enumerate(twins)))
    samples = {"features": events, "labels": labels}
    assert "Of 100 labels that met" in Draft(Settings.of(), samples, dict.fromkeys(samples)).text()


def test_several_topics_of_which_one_has_both_run_through_a_crash_and_a_replay(deploy, tmp_path):
    pipeline = deploy(learner={"kind": "mpart"})
    orders, more, refunds = (f"{pipeline.name}-{name}" for name in ("orders", "more", "refunds"))
    pipeline.configure(topics={"features": [orders, more], "labels": [orders, refunds]})
    for role in ("features", "features#2", "labels#2"):
        pipeline.create(role, 2)

    def send(role, some):
        for key, value in some:
            pipeline.send_raw(role, [value and connect_json(value)], key=connect_json({"id": key}))

    everything = list(changes(150))
    send("features", [(n, change) for n, change in everything if n < 50] + [(0, None)])
    send("features#2", [(n, c) for n, c in everything if n >= 100 and c["op"] == "c"])
    refunded = [{"order": n, "at": NOW + 10 * n + 5, "why": "fraud"} for n in range(100, 120)]
    pipeline.send_raw("labels#2", [r.value for r in as_json(*refunded)])
    drafted = pipeline.command("init", "-o", "-")
    assert drafted.returncode == 0, drafted.stderr
    pipeline.configure(
        **{name: tomllib.loads(drafted.stdout)[name] for name in ("mapping", "topics")}
    )
    checked = pipeline.command("check")
    assert checked.returncode == 0, checked.stdout

    worker = pipeline.start()
    pipeline.wait_for("predictions", 100, 150)
    worker.kill()
    send("features", [(n, change) for n, change in everything if 50 <= n < 100])
    pipeline.send_raw("labels#2", [b"junk"], partition=1)
    pipeline.start()
    eventually(lambda: pipeline.figures("join").get("labels_joined") == 120)
    assert sorted(int(p["id"]) for p in pipeline.read("predictions")) == list(range(150))
    [letter] = pipeline.wait_for("dead_letters", 1)
    assert (letter["topic"], letter["partition"]) == (refunds, 1)
    counts = pipeline.figures("intake")
    assert (counts["features_filtered"], counts["labels_filtered"], counts["tombstones"]) == (
        125,
        125,
        1,
    )

    assert pipeline.command("record", file := tmp_path / "all.parquet").returncode == 0
    assert "120" in pipeline.command("replay", file, "--json").stdout
    again = deploy()
    first, second, third = (f"{again.name}-{n}" for n in range(3))
    again.configure(
        topics={"features": [first, second], "labels": [first, third], "format": "json"}
    )
    again.configure(
        mapping={role: own | {"by_topic": {}} for role, own in pipeline.sections["mapping"].items()}
    )
    assert again.command("replay", file, "--publish", "--speed", "max").returncode == 0
    for role in ("features", "features#2", "labels#2"):
        assert len(again.messages(role)) == len(pipeline.messages(role))
