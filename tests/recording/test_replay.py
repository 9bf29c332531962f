"""Replay with no broker, on recordings that the tests write."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.recording import file, timeline
from pipeline.recording.file import Recorded, Recording, Track, write_recording
from pipeline.records import formats
from pipeline.sending.recording import recorded
from pipeline.settings import DAY, SECOND, Settings

START = 1_700_000_000_000
VERSION_1 = Path(__file__).with_name("version-1.parquet")


def event(n, **more):
    return {"id": f"e{n}", "timestamp": START + n * SECOND, "features": [n % 2, 1.0]} | more


def label(n, late=0, **more):
    stamp = START + (n + late) * SECOND
    return {"id": f"e{n}", "timestamp": stamp, "label": ["even", "odd"][n % 2]} | more


def in_order(records):
    return sorted(records, key=lambda record: record["timestamp"])


def versions(predictions):
    return [prediction["model_version"] for prediction in predictions]


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Writes each role's records, dealt over partitions, to be read in small pieces."""
    monkeypatch.setattr(file, "GROUP_BYTES", 30_000)
    monkeypatch.setattr(file, "READ_BYTES", 10_000)

    def record(partitions=3, sections=None, **topics):
        chosen = Settings.of(**{"learner": {"kind": "mpart"}} | (sections or {}))
        tracks = []
        for role, records in topics.items():
            codec = formats.codec(chosen, role)
            values = [
                codec.encode(codec.record.batch([r]))[0] if isinstance(r, dict) else r
                for r in records
            ]
            for number in range(partitions):
                own = [
                    Recorded(n, 0, None, v, []) for n, v in enumerate(values[number::partitions])
                ]
                tracks.append((Track(role, number), range(len(own)), own))
        write_recording(tmp_path / "recording.parquet", chosen, tracks)
        return tmp_path / "recording.parquet"

    return record


def test_each_label_arrives_as_late_as_it_did(record, weakstream):
    late = np.random.default_rng(0).integers(0, 200, 900).tolist()
    labels = in_order(label(n, late[n]) for n in range(900))
    path = record(features=map(event, range(900)), labels=labels)
    predictions = weakstream.predictions("replay", path)
    assert [prediction["id"] for prediction in predictions] == [f"e{n}" for n in range(900)]
    known = [sum(m + late[m] < n for m in range(900)) for n in range(900)]
    assert versions(predictions) == known


@pytest.mark.parametrize("form", ["avro", "json"])
def test_named_values_are_replayed_among_plain_events(record, weakstream, form):
    shops = [{"categories": {"shop": f"s{n % 4}"}} if n % 5 else {} for n in range(400)]
    events = [event(n, features=[0.0], **shop) for n, shop in enumerate(shops)]
    sections = {"topics": {"format": form}, "learner": {"kind": "parsnet"}}
    path = record(sections=sections, features=events, labels=map(label, range(400)))
    predictions = weakstream.predictions("replay", path)
    assert versions(predictions) == list(range(400))
    told = [n for n in range(300, 400) if shops[n]]
    assert [predictions[n]["label"] for n in told] == [label(n)["label"] for n in told]


def test_a_replay_of_a_table_is_its_evaluation(record, weakstream, tmp_path):
    X = np.random.default_rng(0).random((700, 2)).round(3).tolist()
    y = [str(int(a > b)) for a, b in X]
    rows = "".join(f"{a},{b},{c}\n" for (a, b), c in zip(X, y, strict=True))
    (tmp_path / "t.csv").write_text("a,b,class\n" + rows)
    path = record(
        features=[event(n, features=X[n]) for n in range(700)],
        labels=[label(n, 20, label=y[n]) for n in range(700)],
    )
    shared = ("--learner", "parsnet", "--budget", "0/1", "--seed", 3)
    table = ("evaluate", tmp_path / "t.csv", "--target", "class", "--delay", 20)
    first, again, evaluated = (
        [p["probabilities"] for p in weakstream.predictions(*words, *shared)]
        for words in (("replay", path), ("replay", path), table)
    )
    assert first == again == evaluated


def test_every_window_is_scored_on_all_the_labels(record, weakstream, tmp_path):
    labels = in_order(label(n, 10 if n % 4 == 0 else 200) for n in range(800))
    path = record(features=map(event, range(1100)), labels=labels)
    figures = weakstream("replay", path, "--window", "30s,5m", "--report", tmp_path / "r.html")
    short, long = figures["results"]
    assert [(r["labels"], r["scored"]) for r in (short, long)] == [(200, 800), (800, 800)]
    assert short["accuracy"] < 0.51 < 0.7 < long["accuracy"]
    assert figures["windows"] == {"5s": 0, "15s": 0.25, "30s": 0.25, "1m": 0.25, "5m": 1}
    assert "window 30s" in (tmp_path / "r.html").read_text()


def test_a_label_scores_the_event_of_its_own_stream_and_time(record, weakstream):
    tomorrow = START + DAY
    features = [
        event(0, stream="a"),
        event(0, stream="b"),
        event(1, stream="b"),
        event(0, stream="a", timestamp=tomorrow),
    ]
    labels = [label(1, 2), label(0, stream="a", timestamp=tomorrow + 500, label="new")]
    figures = weakstream("replay", record(1, features=features, labels=labels))
    assert {name: c["rows"] for name, c in figures["classes"].items()} == {"new": 1, "odd": 1}
    assert figures["windows"] == {"100ms": 0, "1s": 0.5, "5s": 1}


def test_recorded_answers_teach_at_their_time_and_score_apart(record, weakstream):
    sections = {"queries": {"budget": "1/1"}}
    answers = [label(3, 10), label(4, 20)]
    path = record(1, sections, features=map(event, range(40)), answers=answers)
    assert versions(weakstream.predictions("replay", path)) == [0] * 14 + [1] * 11 + [2] * 15
    figures = weakstream("replay", path)
    assert (figures["answers"], figures["scored"], figures["queried_accuracy"]) == (2, 0, 0)


def test_a_simulated_annotator_answers_in_rounds(record, weakstream):
    path = record(features=map(event, range(400)), labels=[label(n, 10**5) for n in range(400)])
    words = ("replay", path, "--budget", "1/10", "--strategy", "memory", "--answer-every", "100s")
    assert versions(weakstream.predictions(*words)) == [0] + [n // 100 * 10 for n in range(399)]


def test_bad_records_are_counted_and_hold_up_nothing(record, weakstream):
    features = list(map(event, range(600)))
    features[7:7] = [b"junk", None, event(-1, timestamp=START + 900 * DAY), event(-2, features=[1])]
    path = record(features=features, labels=[label(n) for n in range(600)])
    figures = weakstream("replay", path)
    assert (figures["rows"], figures["labels"], sum(figures["refused"].values())) == (600, 600, 3)
    assert versions(weakstream.predictions("replay", path)) == list(range(600))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.none() | st.integers(0, 50), max_size=250), st.integers(1, 4))
def test_the_timeline_keeps_every_record_and_each_partitions_order(record, seconds, partitions):
    recording = Recording(
        record(partitions, features=[event(s) if s else None for s in seconds] or [None])
    )
    stretches = list(timeline.raw(recording, recording.settings))
    rows = [row for stretch in stretches for row in stretch.rows.to_pylist()]
    assert len(rows) == max(len(seconds), 1)
    assert (np.diff(np.concatenate([stretch.times for stretch in stretches])) >= 0).all()
    for partition in range(partitions):
        offsets = [row["offset"] for row in rows if row["partition"] == partition]
        assert offsets == list(range(len(offsets)))


@pytest.mark.parametrize(("speed", "seconds"), [(1, 99), (10, 9.9), (None, 0)])
def test_publishing_follows_event_time(record, monkeypatch, speed, seconds):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("time.sleep", lambda wait: clock.insert(0, clock[0] + wait))
    recording = Recording(record(features=[b"junk", *map(event, range(100))]))
    parcels = list(recorded(recording, recording.settings, speed, False))
    assert sum(len(parcel.records) for parcel in parcels) == 101
    assert clock[0] == pytest.approx(seconds)


def test_the_first_version_of_the_format_still_replays(weakstream):
    figures = weakstream("replay", VERSION_1)
    assert (figures["rows"], figures["scored"], figures["labels"]) == (60, 30, 30)
    assert (figures["learner"], figures["window"]) == ("mpart", "5m")
    first = pq.read_table(VERSION_1).to_pylist()[0]
    assert (first["topic"], first["key"], first["headers"]) == ("features", b"e0", [("line", b"4")])


def test_a_recording_by_the_first_release_is_learned_in_the_order_that_it_was_then(weakstream):
    path = VERSION_1.with_stem("version-1-84d334f")
    found = weakstream.predictions("replay", path)
    then = json.loads(path.with_suffix(".json").read_text())
    assert [[p["id"], p["model_version"]] for p in found] == [row[:2] for row in then]
    confidences = [max(p["probabilities"].values(), default=0) for p in found]
    assert confidences == pytest.approx(
        [row[2] or 0 for row in then], abs=0.1
    )  # by today's learner


def test_a_recording_holds_no_address_or_secret(record):
    sections = {"kafka": {"bootstrap": "127.0.0.1:29199"}, "web": {"token": "sesame" * 4}}
    data = record(1, sections, features=[event(0)]).read_bytes()
    assert b"29199" not in data
    assert b"token" not in data


def test_a_file_that_is_no_sound_recording_is_refused(record, weakstream, monkeypatch):
    path = record(1, features=map(event, range(100)))
    data = path.read_bytes()
    for content, cause in [
        (b"a,b\n1,2\n", "not a whole recording"),
        (data[:-100], "not a whole recording"),
        (data[:900] + bytes(200) + data[1100:], "is damaged"),
    ]:
        path.write_bytes(content)
        assert cause in weakstream.refusal("replay", path)
    assert "holds no features" in weakstream.refusal("replay", record(labels=[label(0)]))
    assert "no event could be read" in weakstream.refusal("replay", record(features=[b"junk"]))
    with monkeypatch.context() as future:
        future.setattr(file, "VERSION", 2)
        record(features=[event(0)])
    assert "has format 2; upgrade" in weakstream.refusal("replay", path)


def test_an_option_that_would_do_nothing_is_refused(record, weakstream):
    path = record(features=[event(0)])
    assert "--speed does not apply" in weakstream.refusal("replay", path, "--speed", 2)


def test_a_recording_is_read_through_its_own_mapping(record, weakstream):
    mapping = {"format": "json", "id": "n", "timestamp": "at", "numbers": ["heat"]}
    values = [json.dumps({"n": f"e{n}", "at": START + n, "heat": n}).encode() for n in range(9)]
    path = record(1, {"mapping": {"features": mapping}}, features=values, labels=[label(0)])
    figures = weakstream("replay", path)
    assert (figures["rows"], figures["labels"]) == (9, 1)


def test_the_truth_is_the_latest_label_in_any_spelling(record, weakstream):
    firsts = [label(n) | {"label": "EVEN"} for n in range(600)]
    later = [label(n, 3) for n in range(1, 600, 2)] + [label(8, 9) | {"label": "?"}]
    path = record(features=map(event, range(600)), labels=in_order(firsts + later))
    figures = weakstream("replay", path)
    assert {name: own["rows"] for name, own in figures["classes"].items()} == {
        "EVEN": 300,
        "odd": 300,
    }
    assert figures["accuracy"] > 0.95 and sum(figures["refused"].values()) == 1


def test_silence_teaches_and_scores_the_events_with_no_label(record, weakstream):
    reports = [label(n, 20) for n in range(1, 980, 2)]
    path = record(features=map(event, range(1000)), labels=reports)
    assert weakstream("replay", path)["accuracy"] == 0
    figures = weakstream("replay", path, "--window", "30s", "--silence", "even")
    assert figures["scored"] == 980 and figures["accuracy"] > 0.9
    assert figures["silent"] == pytest.approx(figures["labels"] / 2, abs=1)
