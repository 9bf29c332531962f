"""`init` and `check`, as a team meets them."""

import json
import re
import struct
import time
import tomllib
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cli import main
from pipeline.errors import Refusal
from pipeline.kafka import inspection
from pipeline.onboarding import columns, content
from pipeline.onboarding.draft import Draft, toml
from pipeline.onboarding.dry_run import admitted
from pipeline.records import formats
from pipeline.settings import HOUR, Settings
from schemas import Record
from tests.estate.support import as_json, avro, logical, record
from tests.support.deployment import eventually
from tests.support.records import NOW, Raw

PART = record(
    "Part",
    serial="string",
    madeAt=logical("long", "timestamp-micros"),
    oven=["null", record("Oven", heat="double", open="boolean")],
    cost=logical("bytes", "decimal", precision=9, scale=2),
    line={"type": "enum", "name": "Line", "symbols": ["north", "south"]},
    wave={"type": "array", "items": "float"},
    gauges={"type": "map", "values": "int"},
    batch_id="long",
    note="string",
    verdict=["null", "string"],
)


def part(n):
    return {
        "serial": f"part-{n}",
        "madeAt": (NOW + 1000 * n) * 1000,
        "oven": {"heat": n % 17, "open": n % 3 == 0} if n % 10 else None,
        "cost": Decimal(n) / 4,
        "line": ["north", "south"][n % 2],
        "wave": [n, 0.5, 1],
        "gauges": {"left": n % 5},
        "batch_id": n // 3,
        "note": f"a note on part {n}",
        "verdict": "ok",
    }


def inspection_of(n):
    made, seen = (datetime.fromtimestamp(NOW / 1000 + n + late, UTC) for late in (0, 7200))
    found = {"ticket": 9000 + n, "part": {"ref": f"part-{n}", "made": made.isoformat()}}
    return found | {
        "by": "ab"[n % 2],
        "verdict": ["ok", "scrap", "rework"][n % 3],
        "seen": seen.isoformat(),
    }


def drafted(features, labels, schema_file=None):
    schemas = {"features": schema_file, "labels": None}
    samples = {"features": features, "labels": labels}
    text = Draft(Settings.of(), samples, schemas).text()
    settings = Settings.of(**tomllib.loads(text))
    for role, sample in samples.items():
        assert not formats.reader(settings, role)(sample).errors
    return settings, text


def cli(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def findings(pipeline):
    result = cli("check", "--config", pipeline.config, "--json")
    report = json.loads(result.stdout)
    assert report["ok"] == (result.exit_code == 0)
    assert all(finding["mend"] for finding in report["findings"] if finding["status"] != "ok")
    return "\n".join("{status} {check}: {found} -> {mend}".format(**f) for f in report["findings"])


def test_from_init_to_predictions_on_a_foreign_schema(deploy, registry, monkeypatch):
    pipeline, schema_id = deploy(), registry.add("parts-value", PART)
    pipeline.create("features", partitions=3)
    pipeline.create("labels")
    pipeline.send_raw("features", [avro(PART, part(n), schema_id) for n in range(300)])
    pipeline.send_raw("labels", [json.dumps(inspection_of(n)).encode() for n in range(0, 300, 5)])
    words = ["init", "--bootstrap", pipeline.broker.bootstrap, "--name", pipeline.name]
    words += ["--features", pipeline.topic("features"), "--labels", pipeline.topic("labels")]
    words += ["--output", pipeline.config]

    assert "exists" in cli(*words).stderr
    assert "name it with --registry" in cli(*words, "--force").stderr
    assert "did you mean" in cli(*words, "--force", "--labels", f"{pipeline.name}-lables").stderr
    monkeypatch.setenv("WEAKSTREAM_REGISTRY__USERNAME", "me")
    monkeypatch.setenv("WEAKSTREAM_REGISTRY__PASSWORD", "hunter2")
    assert cli(*words, "--force", "--registry", registry.url).exit_code == 0

    assert "hunter2" not in pipeline.config.read_text()
    settings = Settings.load(pipeline.config)
    features, labels = settings.mapping.features, settings.mapping.labels
    assert (features.id, features.timestamp) == ("serial", "madeAt")
    assert (labels.id, labels.timestamp, labels.label) == ("part.ref", "seen", "verdict")
    assert features.layout.names == [
        *("oven.heat", "oven.open", "cost", "wave[0]", "wave[1]", "wave[2]"),
        *("gauges.left", "batch_id"),
    ]
    assert (features.learn_unlisted, features.ignore) == (True, ["verdict"])
    read = json.loads(cli("check", "--config", pipeline.config, "--json").stdout)["columns"]
    assert read == features.layout.readings | {"verdict": "ignored"}
    assert [read[name] for name in ("madeAt", "line", "note")] == ["time", "category", "text"]
    assert " note: text\n" in cli("check", "--config", pipeline.config).stdout
    assert settings.join.window == 6 * HOUR
    report = findings(pipeline)
    assert "failed" not in report and "warning" not in report
    assert "60 of 60 sampled labels meet a sampled event, 2h after it" in report
    assert list(registry.subjects) == ["parts-value"]

    monkeypatch.setenv("WEAKSTREAM_WEB__PORT", "0")
    pipeline.start()
    eventually(lambda: len(pipeline.messages("predictions")) == 300, 150)
    assert not pipeline.messages("dead_letters")
    assert "failed" not in findings(pipeline)

    (table := pipeline.config.with_suffix(".csv")).write_text("x,y\n1,ok\n2,scrap\n")
    sent = cli("send", table, "--target", "y", "--config", pipeline.config)
    assert "mapping.features expects records of your own format" in sent.stderr


def test_check_names_each_fault_and_its_mend(deploy, monkeypatch):
    events = {"format": "json", "timestamp": "at", "numbers": ["x"]}
    verdicts = {"format": "json", "timestamp": "at", "id": "of"}
    pipeline = deploy(mapping={"features": events, "labels": verdicts})
    assert "failed topics: there is no topic" in findings(pipeline)

    pipeline.create("features", **{"retention.ms": str(HOUR)})
    pipeline.create("labels")
    pipeline.create("predictions")
    pipeline.send_raw("predictions", [b"somebody else's"])
    rows = [
        {"id": n, "at": NOW + n, "s": NOW // 1000, "x": n, "c": "abc"[n % 3]} for n in range(99)
    ]
    pipeline.send_raw("features", [b"junk", *(json.dumps(row).encode() for row in rows)])
    rows = [{"of": n, "ref": f"e{n}", "at": NOW + 2 * HOUR, "label": "ok"} for n in range(0, 99, 2)]
    pipeline.send_raw("labels", [json.dumps(row).encode() for row in rows])
    report = findings(pipeline)
    assert "holds records that are not Weakstream's predictions -> set topics.predictions" in report
    assert "keeps records for 1h" in report
    assert "warning features: 1 of 100 records" in report and "partition 0, offset 0" in report
    assert '100% of them fall outside join.window, 1h -> set join.window = "6h"' in report

    events |= {"numbers": ["x", "typo"], "categories": {"c": ["a", "b"]}}
    pipeline.configure(mapping={"features": events, "labels": verdicts | {"id": "ref"}})
    report = findings(pipeline)
    assert "failed features: no sampled event has a value for typo" in report
    assert "33% of events have a value of c that is not listed" in report
    assert "failed join: no sampled label meets an event" in report

    monkeypatch.setattr(inspection, "SAMPLED", 20)
    assert "warning join: no sampled label meets an event" in findings(pipeline)
    pipeline.configure(mapping={"features": events | {"numbers": ["c"]}})
    pipeline.configure(features={"text_model": str(pipeline.config.with_name("absent"))})
    report = findings(pipeline)
    assert "make the column a category -> correct [mapping.features]" in report
    assert "no such folder -> correct features.text_model" in report


def test_bare_avro_with_numeric_keys_and_labels_as_plain_text(tmp_path):
    schema = record("R", sent_ts="long", x="float")
    (tmp_path / "r.avsc").write_text(json.dumps(schema))
    keys = [struct.pack(">q", n) for n in range(50)]
    events = [Raw(avro(schema, {"sent_ts": NOW // 1000, "x": n}), k) for n, k in enumerate(keys)]
    labels = [Raw(b"fraud" if n % 2 else b"fine", b"%d" % n) for n in range(0, 50, 3)]
    with pytest.raises(Refusal, match="--features-schema"):
        drafted(events, labels)
    settings, text = drafted(events, labels, tmp_path / "r.avsc")
    features, verdicts = settings.mapping.features, settings.mapping.labels
    assert (features.id, features.key_format, features.layout.readings) == (
        "$key",
        "long",
        {"sent_ts": "time in epoch s", "x": "number"},
    )
    assert (verdicts.format, verdicts.id, verdicts.label) == ("text", "$key", "$value")
    assert features.timestamp == verdicts.timestamp == "$timestamp"
    assert "Of 17 labels" in text


def test_epoch_seconds_local_times_a_header_id_and_odd_names():
    def event(n):
        value = {"ts": NOW / 1000 + n, "cpu.load": n / 7, "a\nb = 1": f"t{n}", "$x": f"{n}.5"}
        return Raw(json.dumps(value).encode(), headers=(("trace", b"t-%d" % n),))

    def label(n):
        value = {"trace": f"t-{n}", "when": "2023-11-14 22:15:00", "is_bad": n % 2 == 0}
        return Raw(json.dumps(value).encode())

    settings, text = drafted([event(n) for n in range(99)], [label(n) for n in range(40)])
    features, labels = settings.mapping.features, settings.mapping.labels
    assert (features.id, features.time_unit) == ("$header.trace", "s")
    assert list(features.layout.readings) == ["ts", '"cpu.load"', "a\nb = 1", '"$x"']
    assert (labels.label, labels.time_zone, settings.topics.format) == ("is_bad", "UTC", "json")
    assert "A GUESS" in text


@pytest.mark.parametrize("form", ["avro", "json"])
def test_our_own_records_need_no_mapping(form):
    codec = formats.codec(Settings.of(topics={"format": form}), "features")
    batch = Record.FEATURE.batch([{"id": "a", "timestamp": NOW, "features": [1]}])
    settings, text = drafted([Raw(value) for value in codec.encode(batch)], [])
    assert (settings.mapping.features, settings.topics.format) == (None, form)
    assert "There were no labels to sample" in text


def test_a_change_logs_counters_and_constants_are_neither_the_id_nor_features():
    def change(n):
        source = {"txId": n + 1, "lsn": 88 * n + 10**6, "version": "2.5"}
        row = {"before": None, "source": source, "after": {"reading_id": n, "volts": n % 7}}
        return Raw(json.dumps(row).encode(), timestamp=NOW + n)

    labels = as_json(*({"readingId": n, "direction": n % 2} for n in range(3, 303, 3)))
    settings, text = drafted([change(n) for n in range(300)], labels)
    mapping = settings.mapping.features
    assert (mapping.id, mapping.columns) == ("after.reading_id", ["after.volts"])
    assert """CHECK THAT ID: labels' ids also occur in "source.txId"\n""" in text


def test_a_rare_flag_is_kept_and_a_column_that_would_refuse_most_records_is_not():
    rows = ({"id": n, "alarm": False, "price": f"${n % 50}.5", "x": n % 7} for n in range(99))
    settings, text = drafted(as_json(*rows), [])
    assert settings.mapping.features.layout.names == ["alarm", "x"]
    assert '"price",  # unreadable in too many records' in text


def refunds():
    """Events in which `refund` is filled in only after the outcome, and their labels."""
    events = (
        {"id": n, "x": n % 7, "refund": 5 if n % 3 else None, "soon": None} for n in range(200)
    )
    labels = ({"id": n, "label": "returned" if n % 3 else "kept"} for n in range(200))
    return as_json(*events), as_json(*labels)


def test_init_and_check_point_out_a_column_that_gives_the_label_away():
    settings, text = drafted(*(samples := refunds()))
    assert re.findall('CHECK "(.*)", WHICH MAY GIVE THE LABEL AWAY', text) == ["refund"]
    decoded = (
        admitted(settings, *each).batch
        for each in zip(("features", "labels"), samples, strict=True)
    )
    [finding] = content.leaks(settings, *decoded)
    assert finding.status == "warning" and finding.found.startswith("refund may give the label")


def test_a_field_that_was_empty_or_absent_in_the_sample_is_learned_when_it_comes():
    settings, _ = drafted(*refunds())
    late = admitted(settings, "features", as_json({"id": 1, "x": 2**30, "soon": 3, "shop": "a"}))
    assert columns.readings(settings, late.batch) == {
        **{"x": "number", "refund": "number"},
        **{"soon": "number (unlisted)", "shop": "category (unlisted)"},
    }


def test_our_field_names_with_times_in_seconds_still_get_a_mapping():
    now = int(time.time())
    events = as_json(*({"id": n, "timestamp": now, "features": [n, 1]} for n in range(30)))
    mapping = drafted(events, [])[0].mapping.features
    assert (mapping.time_unit, mapping.layout.names) == ("s", ["features[0]", "features[1]"])


@given(st.lists(st.text('a"\\\n\0\x7f\u2028é\U0001f600') | st.booleans() | st.integers(0, 9)))
def test_any_text_is_written_as_toml(values):
    assert tomllib.loads(f"x = {toml(values)}")["x"] == values


@given(st.integers(0, 10**7), st.integers(2, 1000))
def test_the_stretches_of_a_sample_never_overlap_and_reach_both_ends(length, size):
    span = range(5, 5 + length)
    offsets = np.concatenate([inspection._stretch(span, size, part, 5) for part in range(5)])
    assert len(set(offsets)) == len(offsets) == min(length, 5 * size)
    assert not length or (offsets.min(), offsets.max()) == (span[0], span[-1])


def orders(count=300):
    return [{"order": f"o{n}", "amount": n % 10 * 50 + n % 7, "at": NOW + n} for n in range(count)]


@pytest.mark.parametrize(
    ("more", "label", "silence"),
    [
        ({"verdict": "fraud"}, "fraud", "not fraud"),
        ({"is_fraud": True}, "true", "false"),
        ({}, "labels", "not labels"),
    ],
)
def test_a_topic_of_positives_gets_silence_drafted(more, label, silence):
    reports = [{"order": order["order"], "at": order["at"] + 9} | more for order in orders()[::9]]
    features, labels = (
        [Raw(json.dumps(row).encode()) for row in rows] for rows in (orders(), reports)
    )
    settings, text = drafted(features, labels)
    assert settings.labels.silence == silence and "CHECK THIS" in text
    sample = admitted(settings, "labels", labels).batch
    assert set(sample["label"].to_pylist()) == {label}
    assert not list(content.coverage(settings, sample))
    [finding] = content.coverage(Settings.of(), sample)
    assert finding.status == "warning" and "labels.silence" in finding.mend


def test_check_points_out_blanks_near_twins_and_a_rule_for_no_class():
    rows = ({"id": "a", "timestamp": NOW, "label": y} for y in ("good", "GOOD", "good.", "NaN"))
    settings = Settings.of(predictions={"threshold": {"bad": 0.1}})
    sample = Record.LABEL.batch(rows)
    found = [
        f.found for f in (*content.labels(settings, sample), *content.coverage(settings, sample))
    ]
    assert [text.split("'")[1] for text in found] == ["NaN", "good", "bad"]


def test_from_init_to_predictions_with_annotators_and_no_labels_topic(deploy):
    pipeline = deploy()
    pipeline.send_raw("features", [json.dumps(order).encode() for order in orders()])
    words = ["--bootstrap", pipeline.broker.bootstrap, "--features", pipeline.topic("features")]
    words += ["--name", pipeline.name, "--no-labels", "--output", pipeline.config, "--force"]
    assert "annotators alone" in cli("init", *words).stderr
    text = pipeline.config.read_text().replace("# opening = 200", "opening = 20")
    pipeline.config.write_text(f"{text}[web]\nport = 0\n")
    pipeline.settings = Settings.load(pipeline.config)
    checked = pipeline.command("check")
    assert checked.returncode == 0 and "warning" not in checked.stdout, checked.stdout

    pipeline.start()
    asked = pipeline.wait_for("queries", 20)
    assert [query["strategy"] for query in asked].count("opening") == 20
    sizes = [q | {"label": "large" if q["features"][0] > 225 else "small"} for q in asked]
    pipeline.send("answers", sizes)
    pipeline.wait_for("closures", 20)
    pipeline.send_raw("features", [json.dumps(order).encode() for order in orders(310)[300:]])
    guesses = [prediction["label"] for prediction in pipeline.wait_for("predictions", 310)]
    assert (guesses[-10], guesses[-1]) == ("small", "large")
