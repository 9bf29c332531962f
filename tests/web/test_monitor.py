import json
import re
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from pipeline.cli import main
from pipeline.clock import now_ms
from pipeline.records import formats
from pipeline.runtime.reporter import Reporter
from pipeline.settings import MINUTE, Settings
from pipeline.stages.dead_letters import dead_letter
from pipeline.stages.local import LocalPipeline
from pipeline.web.monitor.dashboard import dashboard
from pipeline.web.monitor.history import History
from pipeline.web.monitor.prometheus import Exposition
from pipeline.web.monitor.terminal import status
from pipeline.web.monitor.view import view
from schemas import Record
from tests.support.deployment import eventually
from tests.web.support import Client, items, metric, publish

SETTINGS = Settings.of(join={"window": "10s"}, learner={"kind": "mpart"})


def view_of(metrics, now):
    history = History(formats.codec(SETTINGS, "metrics"))
    history.update(items(SETTINGS, "metrics", metrics), now)
    return view(SETTINGS, history, now)


@pytest.mark.parametrize(
    ("prefix", "delay", "outcome", "problems"),
    [
        ("", 1000, "joined", []),
        ("", 9000, "joined", ["window_too_short"]),
        ("", 15_000, "late", ["window_too_short"]),
        ("other-", 1000, "unmatched", ["no_label_joins"]),
    ],
)
def test_it_says_what_became_of_the_labels(prefix, delay, outcome, problems):
    now, pipeline = now_ms(), LocalPipeline(SETTINGS)
    events = [{"id": str(n), "timestamp": now + n, "features": [n % 2]} for n in range(100)]
    labels = [
        {"id": f"{prefix}{n}", "timestamp": now + n + delay, "label": "ab"[n % 2]}
        for n in range(50)
    ]
    inputs = {"features": Record.FEATURE.batch(events), "labels": Record.LABEL.batch(labels)}
    pipeline.feed(inputs, now)
    pipeline.finish()
    found = view_of([m | {"timestamp": now} for m in [*pipeline.metrics(), metric("worker")]], now)
    assert (found["predictions"], found["labels"][outcome]) == (100, 50)
    assert [problem["kind"] for problem in found["problems"]] == problems


def labels_after(*steps):
    """Read, joined and unmatched, after steps that each give a role and a time for 30 records."""
    now, pipeline = now_ms(), LocalPipeline(SETTINGS)
    for role, delay in steps:
        if role == "idle":
            pipeline.finish()
        else:
            record = {"timestamp": now + delay, "features": [1], "label": "a"}
            records = formats.RECORDS[role].batch(record | {"id": str(n)} for n in range(30))
            pipeline.feed({role: records}, now)
    found = view_of([m | {"timestamp": now} for m in pipeline.metrics()], now)["labels"]
    return found["read"], found["joined"], found["unmatched"]


def test_a_label_that_waits_its_turn_is_not_unmatched():
    assert labels_after(("features", 0), ("labels", 5000)) == (30, 0, 0)


@pytest.mark.parametrize("event_time", [-1000, 1000])
def test_an_early_label_is_unmatched_until_its_event_comes(event_time):
    early = ("labels", 0), ("idle", 0)
    assert labels_after(*early) == (30, 0, 30)
    assert labels_after(*early, ("features", event_time), ("idle", 0)) == (30, 30, 0)


def test_rates_are_the_workers_own_and_end_with_the_workers():
    now, metrics = now_ms(), []
    for second in range(30):
        at = now + (second - 29) * 1000
        metrics += [metric("intake", "features/0", at=at, features=10**6 + 500 * second)]
        metrics += [
            metric("worker", name, at=at, lag_features=3, events_per_second=250) for name in "ab"
        ]
    live, dead = view_of(metrics, now), view_of(metrics, now + 5 * MINUTE)
    assert (live["events_per_second"], live["lag"]["features"], live["problems"]) == (500, 6, [])
    assert (dead["events_per_second"], dead["problems"][0]["kind"]) == (0, "no_worker")


@pytest.mark.parametrize(
    ("phase", "silent", "statuses"),
    [
        ("starting", 200, (200, 503)),
        ("recovering", 0, (200, 503)),
        ("running", 0, (200, 200)),
        ("running", 30, (200, 503)),
        ("running", 200, (503, 503)),
    ],
)
def test_probes(group, serve, phase, silent, statuses):
    reporter = Reporter("w")
    reporter.beat(phase)
    reporter.alive_at -= silent
    site = serve(dashboard(group.settings, reporter))
    assert (site.request("/healthz")[0], site.request("/readyz")[0]) == statuses


def test_prometheus_has_the_documented_series(group, serve):
    model = metric("learn", 'a"\nb', {"x": 7}, predictions=7, recent_right=1, recent_scored=4)
    publish(group.settings, "metrics", [model])
    site = serve(dashboard(group.settings, Reporter("w")))
    text = eventually(lambda: "accuracy" in (found := site.request("/metrics")[1]) and found)
    samples = {s.name: s for family in text_string_to_metric_families(text) for s in family.samples}
    accuracy = samples["weakstream_stream_accuracy_ratio"]
    assert (accuracy.labels["stream"], accuracy.value) == ('a"\nb', 0.25)
    phases = dict(re.findall(r'_worker_phase{.*phase="(\w+)".*} (\d)', text))
    assert phases == {"starting": "1", "recovering": "0", "running": "0", "stopping": "0"}
    page = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\| `(weakstream_\w+)", page, re.MULTILINE))
    assert set(re.findall(r"# TYPE (\w+)", text)) == documented


def test_status_names_dead_letters_as_plain_text(group):
    publish(group.settings, "metrics", [metric("intake", "features/0", dead_letters=1)])
    publish(group.settings, "dead_letters", [dead_letter("f", 0, 3, 1, "[b]\x1b[2Jbad", b"")])
    env = {"WEAKSTREAM_KAFKA__BOOTSTRAP": group.settings.kafka.bootstrap}
    text = CliRunner().invoke(main, ["status"], env=env).stdout
    assert "offset 3: [b] [2Jbad" in text
    assert "No worker is reporting" in text


def test_a_taken_port_or_an_open_address_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        env = {"WEAKSTREAM_WEB__PORT": str(taken.getsockname()[1])}
        [line] = CliRunner().invoke(main, ["run"], env=env).stderr.splitlines()
        assert "web.port" in line
    env = {"WEAKSTREAM_WEB__HOST": "0.0.0.0", "WEAKSTREAM_WEB__TOKEN": ""}
    assert "web.token" in CliRunner().invoke(main, ["annotate"], env=env).stderr


def test_a_worker_and_status_agree_on_real_kafka(deploy):
    pipeline = deploy(learner={"kind": "mpart"})
    worker = pipeline.start()
    site = Client(eventually(lambda: re.search(r"http://\S+", worker.log.read_text()))[0])
    eventually(lambda: site.request("/readyz")[0] == 200, 300)
    pipeline.send("features", [{"id": id_, "timestamp": now_ms(), "features": [1]} for id_ in "ab"])
    pipeline.send_raw("features", [b"junk"])
    for name, count in ("predictions", 2), ("dead_letters", 1):
        line = f'weakstream_{name}_total{{pipeline="{pipeline.name}"}} {count}.0'
        eventually(lambda line=line: line in site.request("/metrics")[1])
    status = json.loads(pipeline.command("status", "--json").stdout)
    assert (status["predictions"], len(status["workers"])) == (2, 1)
    assert "Avro" in status["dead_letters"]["recent"][0]["cause"]
    pipeline.stop(worker)


def view_after(reported, answers=False, **sections):
    """Every 25th of 2,000 events is fraud, and nothing sets it apart."""
    settings, now = Settings.of(**sections), now_ms()
    pipeline, truth = LocalPipeline(settings), lambda n: "ok" if int(n) % 25 else "fraud"
    for start in range(0, 2000, 100):
        keys = [{"id": str(n), "timestamp": now + n} for n in range(start, start + 100)]
        given = [key | {"label": truth(key["id"])} for key in keys if truth(key["id"]) in reported]
        events = Record.FEATURE.batch(key | {"features": [1.0]} for key in keys)
        found = dict(
            pipeline.feed({"features": events, "labels": Record.LABEL.batch(given)}, now + 9000)
        )
        asked = found["queries"]["id"].to_pylist() if answers else ()
        replies = ({"id": id_, "timestamp": now, "label": truth(id_)} for id_ in asked)
        pipeline.feed({"answers": Record.LABEL.batch(replies)}, now + 9000)
    history = History(formats.codec(settings, "metrics"))
    metrics = [m | {"timestamp": now} for m in [*pipeline.metrics(), metric("worker")]]
    history.update(items(settings, "metrics", metrics), now)
    found = view(settings, history, now)
    found["dead_letters"]["recent"] = []
    console = Console(width=200, record=True)
    console.print(status(found))
    return found, console.export_text(), Exposition("p", Reporter("w"), found).text().decode()


def kinds(found):
    return [problem["kind"] for problem in found["problems"]]


def test_a_rare_class_that_is_missed_comes_before_the_accuracy_that_hides_it():
    found, text, series = view_after({"ok", "fraud"})
    assert found["accuracy"]["overall"] > 0.94 and kinds(found) == ["class_missed"]
    fraud, ok = found["quality"]["classes"]
    assert (fraud["name"], fraud["recall"], ok["name"]) == (
        "fraud",
        pytest.approx(0, abs=0.02),
        "ok",
    )
    assert fraud["average_precision"] == pytest.approx(0.04, abs=0.03)
    assert found["quality"]["log_loss"] == pytest.approx(0.17, abs=0.04)
    assert text.index("fraud: precision") < text.index("Log loss") < text.index("Accuracy")
    assert 'weakstream_class_recall_ratio{class="ok",pipeline="p"} 0.9' in series
    assert 'weakstream_quality_basis{basis="labels",pipeline="p"} 1.0' in series


def test_labels_of_one_class_give_a_warning_and_no_accuracy():
    found, text, series = view_after({"fraud"})
    assert kinds(found) == ["one_class"] and found["accuracy"]["rolling"] is None
    assert "labels.silence" in text and "rest only on events labelled 'fraud'" in text
    assert "weakstream_accuracy_ratio{" not in series


def test_figures_say_when_they_rest_on_queried_events():
    found, text, _ = view_after((), answers=True, queries={"budget": "1/10", "opening": 30})
    assert found["quality"]["rests_on"] == "answers" and "only on queried events" in text
    assert found["queries"]["opening"] == 30 and 0.95 < found["queries"]["budget_spent"] <= 1


def test_with_silence_the_figures_rest_on_all_events():
    join = {"window": "10ms", "grace": "0s", "max_label_lag": "0s"}
    found, text, _ = view_after({"fraud"}, labels={"silence": "ok"}, join=join)
    assert found["quality"]["rests_on"] == "labels" and "one_class" not in kinds(found)
    assert "1,907 events taught as ok" in text


def test_a_stuck_labeller_and_near_twins_are_named():
    now = now_ms()
    sums = {"labels/rows": 9, "labels/labelled/good": 5, "labels/labelled/good.": 4}
    metrics = [metric("learn", at=now - 30_000), metric("learn", at=now, model_doubted=30)]
    found = view_of([*metrics, metric("scores", "0", at=now, **sums), metric("worker")], now)
    assert kinds(found) == ["labeller_stuck", "near_twins"]
