"""Is it working, and if not, where and since when? The last two tests ask a browser."""

import re
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from pipeline.clock import now_ms
from pipeline.records import formats
from pipeline.runtime.reporter import Reporter
from pipeline.runtime.timeline import Rate, Timeline
from pipeline.settings import DAY, HOUR, MINUTE, SECOND, Settings
from pipeline.stages.join import Join
from pipeline.stages.local import LocalPipeline
from pipeline.web.monitor.dashboard import dashboard
from pipeline.web.monitor.history import History
from pipeline.web.monitor.inputs import compared
from pipeline.web.monitor.past import Past
from pipeline.web.monitor.view import view
from schemas import Record
from tests.support.broker import Broker
from tests.support.deployment import Deployment, eventually
from tests.web.support import items, metric, publish

SETTINGS = Settings.of(
    join={"window": "10s", "grace": "0s", "max_label_lag": "0s"}, learner={"kind": "mpart"}
)
CODEC = formats.codec(SETTINGS, "metrics")


def problems(metrics, now):
    history = History(CODEC)
    history.update(items(SETTINGS, "metrics", [{"timestamp": now} | m for m in metrics]), now)
    found = view(SETTINGS, history, now)
    return found, {problem["kind"]: problem for problem in found["problems"]}


@given(st.sampled_from([0.05, 0.5, 3, 5000]), st.sampled_from([1, 5, 15]))
def test_steady_traffic_has_its_rate_however_slow_it_or_the_reports_are(rate, every):
    meter = Rate()
    heard = [meter.hear({"f": 10**6 + int(rate * s)}, s * SECOND) for s in range(0, 600, every)]
    assert heard[len(heard) // 2 :] == pytest.approx([rate] * (len(heard) // 2), rel=0.35)
    stopped = [
        meter.hear({"f": 10**6 + int(rate * (600 - every))}, s * SECOND) for s in range(600, 920, 5)
    ]
    assert stopped[5] < 1 and stopped[-1] == 0


def a_week(now):
    """Accuracy falls two days ago, and a rollback mends it. The worker restarts every few hours."""
    fell, mended, compacted = now - 2 * DAY, now - 30 * HOUR, {}
    for step, time in enumerate(range(now - 9 * DAY, now + 1, 5 * MINUTE)):
        if step % 31 == 0:
            timeline = Timeline(f"worker-{step % 16:x}")
        right = 30 if fell <= time < mended else 90
        values = {
            "lately_right": right,
            "lately_scored": 100,
            "recent_right": right,
            "recent_scored": 100,
        }
        model = metric(
            "learn", "shop", scored_at=time, rollback_at=mended * (time >= mended), **values
        )
        for record in timeline.add([model], {"events_per_second": 40}, "features/0", time, False):
            compacted[record["name"]] = record | {"timestamp": time}
    return list(compacted.values())


def test_a_week_outlasts_restarts_and_compaction():
    now, past = now_ms(), Past(CODEC)
    assert past.hear(items(SETTINGS, "metrics", a_week(now))) == []
    week = past.curves("week", now, ["shop"])
    assert set(week["events_per_second"]) == {40} and len(week["time"]) == 84
    low = [time for time, value in zip(week["time"], week["accuracy"], strict=True) if value < 0.6]
    assert low[0] == pytest.approx(now - 2 * DAY, abs=2 * HOUR)
    assert week["streams"]["shop"] == pytest.approx(week["accuracy"])
    assert week["marks"] == [
        {"time": now - 30 * HOUR, "kind": "rollback", "models": 1, "streams": ["shop"]}
    ]
    assert past.fell_at(0.85, now - 40 * HOUR, "shop") == pytest.approx(now - 2 * DAY, abs=2 * HOUR)


def test_a_stream_whose_concept_flips_is_named_among_two_hundred():
    now, pipeline, rng = now_ms(), LocalPipeline(SETTINGS), np.random.default_rng(0)
    for part in range(6):
        rows = [(str(n % 200), float(rng.random() < 0.5)) for n in range(200 * 40)]
        keys = [
            {"id": f"{part}-{n}", "timestamp": now + part, "stream": s}
            for n, (s, _) in enumerate(rows)
        ]
        events = [key | {"features": [x]} for key, (_, x) in zip(keys, rows, strict=True)]
        wrong = [(part == 5 and s == "137") != (rng.random() < 0.05) for s, _ in rows]
        labels = [
            k | {"label": "ab"[int(x) ^ w]} for k, (_, x), w in zip(keys, rows, wrong, strict=True)
        ]
        pipeline.feed(
            {"features": Record.FEATURE.batch(events), "labels": Record.LABEL.batch(labels)},
            now + 9,
        )
    found, named = problems(pipeline.metrics(), now)
    assert found["streams"][0]["name"] == "137"
    assert re.findall(r"'(\d+)'", named["stream_fell"]["advice"]) == ["137"]


def test_a_label_is_still_late_after_a_restart():
    now, pipeline = now_ms() - HOUR, LocalPipeline(SETTINGS)
    for start in (0, 600):
        events = (
            {"id": str(start + n), "timestamp": now + 100 * start, "features": [1]}
            for n in range(600)
        )
        pipeline.feed({"features": Record.FEATURE.batch(events)}, now + HOUR)
    pipeline.join.checkpoint()
    pipeline.join = Join(pipeline.join._store, SETTINGS, 1)
    labels = [{"id": id_, "timestamp": now + MINUTE, "label": "a"} for id_ in ("3", "300", "stray")]
    pipeline.feed({"labels": Record.LABEL.batch(labels)}, now + HOUR)
    found, _ = problems(pipeline.metrics(), now)
    assert (found["labels"]["late"], found["labels"]["unmatched"]) == (2, 1)


def test_a_few_strays_after_many_joins_and_labels_that_stop_are_named():
    now = now_ms()
    join = metric("join", labels_joined=9000, labels_early=3, stray_run=3)
    model = metric("learn", scored_at=now - HOUR, labels_scored=9000, labels_right=9000)
    _, named = problems([join, model, metric("worker", events_per_second=5)], now)
    assert named.keys() == {"no_label_joins", "labels_stopped"}
    assert named["labels_stopped"]["since"] == now - HOUR


@given(st.integers(0, 50))
def test_only_the_columns_that_changed_are_listed(seed):
    rng = np.random.default_rng(seed)

    def events(scale, shops, notes):
        return Record.FEATURE.batch(
            {"id": "", "timestamp": 0, "features": rng.normal(5, 1, 30) * ([1] * 29 + [scale])}
            | {"categories": {"shop": rng.choice(shops), "user": str(rng.integers(10**6))}}
            | {"texts": {"note": "a note"} if n % notes == 0 else None, "times": {"at": n * scale}}
            for n in range(300)
        )

    found = {
        c["column"]: c for c in compared(events(1, list("abc"), 1), events(100, ["?"], 10), None)
    }
    assert {name: change["broken"] for name, change in found.items()} == {
        "features[29]": False,
        "shop": True,
        "note (length)": True,
    }


def test_an_operator_finds_the_stream_its_history_and_the_broken_column(deploy, serve, visit):
    pipeline, now = deploy(features={"names": ["heat", "weight"]}), now_ms()
    for role in ("metrics", "dead_letters"):
        pipeline.create(role)
    rows = [[n % 7, n % 5 if n < 600 else float("nan")] for n in range(1200)]
    pipeline.send(
        "features",
        [{"id": f"order-{n}", "timestamp": now, "features": x} for n, x in enumerate(rows)],
    )
    pipeline.send("labels", [{"id": str(n), "timestamp": now, "label": "ok"} for n in range(3)])
    scores = {
        "labels_right": 900,
        "labels_scored": 1000,
        "lately_scored": 100,
        "usual": 0.9,
        "scored_at": now - HOUR,
    }
    models = [metric("learn", f"s{n}", lately_right=88, **scores) for n in range(199)]
    models.append(metric("learn", "shop", lately_right=30, **scores))
    sources = [
        metric("intake", "features/0", features=1200),
        metric("intake", "labels/0", labels=3, labels_unread=1),
    ]
    publish(
        pipeline.settings,
        "metrics",
        [*a_week(now), *models, *sources, metric("join", labels_early=3, stray_run=3)],
    )

    page = visit(serve(dashboard(pipeline.settings, Reporter("w"))).url)
    for said in (
        "'shop' (30%, down from 90%)",
        "'weight' has gone missing",
        "id '2', and a recent event 'order-1199'",
    ):
        expect(page.locator("#problems")).to_contain_text(said)
    expect(page.locator("#input")).to_contain_text("0% → 100%")
    expect(page.locator("#tiles")).to_contain_text("The last label was 1 hour ago")
    expect(page.locator(".row", has_text="Refused")).to_contain_text("25.0%")
    expect(page.locator(".stream").first).to_contain_text("shop")
    page.get_by_label("Week").check()
    expect(page.locator(".stream line.rollback")).to_have_count(1)
    page.locator("#tiles svg").first.hover()
    expect(page.locator("#tiles .reading").first).to_have_text(
        re.compile(r"\d+ \w+, \d\d:\d\d: 90%")
    )

    page.locator("#input td").first.select_text()
    expect(page.locator("#input.held")).to_be_visible()
    page.evaluate("document.getElementById('search').value = 's13'")
    expect(page.locator(".stream")).to_have_count(11)
    assert page.evaluate("String(getSelection())") == "weight"


def test_a_frozen_worker_and_a_stopped_broker_are_named_within_30_s(
    needs, serve, stack, visit, tmp_path
):
    needs("kafka")
    broker = stack.enter_context(Broker(tmp_path / "kafka"))
    pipeline = Deployment(broker, tmp_path, learner={"kind": "mpart"})
    stack.callback(pipeline.close)
    worker = pipeline.start()
    own = visit(eventually(lambda: re.search(r"http://\S+", worker.log.read_text()))[0])
    other = visit(serve(dashboard(pipeline.settings, Reporter("w"))).url)
    expect(other.locator("#workers")).to_have_text("1 worker", timeout=180_000)
    worker.send_signal(signal.SIGSTOP)
    expect(other.locator("#problems")).to_contain_text(f"process {worker.pid}", timeout=30_000)
    expect(own.locator("#problems")).to_contain_text("is down or frozen", timeout=5000)
    broker.kill()
    expect(other.locator("#problems")).to_contain_text(broker.bootstrap, timeout=30_000)
