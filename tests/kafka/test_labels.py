"""Silence and corrections on real Kafka, through a crash."""

import json
from collections import Counter

from pipeline.stages.batch import LABEL, Batch
from tests.kafka.support import MPART
from tests.support.deployment import eventually
from tests.support.stages import event, label


def order(n):
    return event(n, 10 * n, [n % 20 == 0, n % 3])


def taught(pipeline):
    rows = (Batch.from_bytes(m.value()).rows.to_pylist() for m in pipeline.messages("samples"))
    return [row for some in rows for row in some if row["kind"] == LABEL]


def test_silence_waits_for_a_stalled_producer_and_teaches_each_event_once(deploy):
    join = {"window": "1s", "grace": "0s", "max_label_lag": "20s"}
    pipeline = deploy(learner=MPART, labels={"silence": "ok"}, join=join)
    reports = [label(n, 10 * n + 900, "fraud") for n in range(0, 5000, 20)]
    pipeline.send("labels", reports[:75])
    pipeline.send("features", map(order, range(3000)))
    worker = pipeline.start()
    pipeline.wait_for("predictions", 3000)
    worker.kill()
    pipeline.send("labels", reports[75:])  # 15 s behind the events
    pipeline.send("features", map(order, range(3000, 5000)))
    pipeline.start()
    last = pipeline.wait_for("predictions", 5000)[-1000:]
    assert all((p["label"] == "fraud") == (int(p["id"]) % 20 == 0) for p in last)

    rows = taught(pipeline)
    assert Counter(row["label"] for row in rows) == {"ok": 2752, "fraud": 145}
    assert len({row["serial"] for row in rows}) == len(rows)
    eventually(lambda: pipeline.figures("scores").get("labels/rows", 0) > 2600)
    view = json.loads(pipeline.command("status", "--json").stdout)
    assert view["quality"]["rare_class"] == "fraud" and view["labels"]["silent"] == 2752


def test_corrections_reach_the_model_and_the_figures_after_a_crash(deploy):
    pipeline = deploy(learner=MPART, queries={"budget": "0/1"})
    pipeline.send("features", map(order, range(400)))
    pipeline.send("labels", [label(n, 10 * n + 5, "ok") for n in range(400)])
    worker = pipeline.start()
    eventually(lambda: pipeline.figures("learn").get("labels_scored") == 400)
    worker.kill()
    pipeline.send("labels", [label(n, 4000, "fraud") for n in range(0, 400, 20)])
    pipeline.send("features", map(order, range(401, 441)))
    pipeline.start()
    last = pipeline.wait_for("predictions", 440)[-40:]
    assert [p["id"] for p in last if p["label"] == "fraud"] == ["420", "440"]
    eventually(lambda: pipeline.figures("scores").get("labels/labelled/fraud") == 20)
    assert pipeline.figures("learn")["labels_scored"] == 400
