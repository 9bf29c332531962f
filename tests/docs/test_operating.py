"""The page on operating a model, followed from top to bottom on real Kafka."""

import json
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import learners
from tests.docs.following import follows
from tests.support.deployment import eventually
from tests.support.stages import event, label

NAMES = ["heat", "force", "speed"]
CLASSES = np.array(["good", "faulty", "scrap"])


def parts(count, seed):
    y = (random := np.random.default_rng(seed)).integers(3, size=count)
    X = random.normal(size=(count, 3)) + 5.0 * (np.arange(3) == y[:, None])
    return pd.DataFrame(X, columns=NAMES).assign(noise=random.random(count)), y


class Plant:
    def __init__(self, pipeline):
        self.pipeline, self.sent = pipeline, 0

    def make(self, count, told=None, columns=NAMES, truths=CLASSES):
        """Returns the accuracy. `told` is what each class is reported as."""
        frame, y = parts(count, self.sent)
        numbers, self.sent = range(self.sent, self.sent + count), self.sent + count
        if told is not None:
            labels = (label(n, n, told[c]) for n, c in zip(numbers[:-1], y, strict=False))
            self.pipeline.send("labels", labels)
        rows = zip(numbers, frame[columns].to_numpy(), strict=True)
        self.pipeline.send("features", [event(n, n, row) for n, row in rows])
        found = {p["id"]: p for p in self.pipeline.wait_for("predictions", self.sent, 600)}
        self.last = [found[str(n)] for n in numbers]
        return np.mean([p["label"] == truths[c] for p, c in zip(self.last, y, strict=True)])


@follows("operating.md")
def test_a_warm_start_a_bad_day_and_a_planned_change(reader, configured):
    frame, y = parts(1500, seed=10**6)
    frame[NAMES[::-1]].assign(verdict=CLASSES[y]).to_csv("parts.csv", index=False)
    reader.call("train")
    start_from = {"start_from": str(Path("quality.model").absolute())}
    pipeline = configured("quality.toml", learner=start_from, features={"names": NAMES})
    worker, plant = pipeline.start(), Plant(pipeline)
    assert plant.make(1000, CLASSES) > 0.98

    reader.call("model snapshot")
    plant.make(3000, np.roll(CLASSES, 1))
    assert plant.make(200) < 0.1
    reader.call("model pause")
    assert "good-week" in reader.call("model list")
    assert "To undo it: weakstream model rollback before-" in reader.call("rollback", keys="y\n")
    assert plant.make(500, np.roll(CLASSES, 1)) > 0.98
    reader.call("model resume")
    assert plant.make(500, CLASSES) > 0.98

    pipeline.configure(challenger={"kind": "mpart"}, features={"names": [*NAMES, "noise"]})
    assert "This adds noise" in reader.call("model features", keys="y\n")
    pipeline.stop(worker)
    pipeline.start()
    columns = [*NAMES, "noise"]
    assert plant.make(1000, CLASSES, columns) > 0.98
    eventually(lambda: pipeline.figures("learn").get("compared/labels/rows", 0) > 800)
    assert "(95%: " in reader.call("status")
    reader.call("model promote", keys="y\n")
    reader.call("--ignore", keys="y\n")
    assert "merges the class 'scrap' into 'faulty'" in reader.call("model rename", keys="y\n")
    assert plant.make(500, CLASSES, columns, ["good", "faulty", "faulty"]) > 0.98

    server = reader.start("serve --config")
    url = server.url("endpoint")
    pipeline.command("model", "pause")
    plant.make(1, columns=columns)
    body = {"features": parts(1, plant.sent - 1)[0].to_numpy(np.float32)[0].tolist()}
    shared = {name: plant.last[0][name] for name in ("label", "probabilities", "model_version")}

    def served(query=""):
        return httpx.post(url + query, json=body, timeout=600, trust_env=False).json()

    eventually(lambda: served().items() >= shared.items(), 30)
    assert served("?explain=1")["explanation"][0]["column"] in NAMES
    pipeline.command("model", "rollback", "good-week", "--yes")
    eventually(lambda: served()["snapshot"] == "good-week", 30)
    server.press_ctrl_c()

    reader.call("model export")
    assert learners.load("today.model").score(frame[NAMES], CLASSES[y]) > 0.98
    from_file = reader.start("serve --model")
    url, body = from_file.url("endpoint"), {"heat": 0.1, "force": 5.2, "speed": 0.3}
    assert served()["label"] == "faulty"
    from_file.press_ctrl_c()

    reader.stand_ins["part-1041"] = "7"
    assert "has changed 1 model" in reader.call("forget --id", keys="y\n")
    reader.call("forget --stream", keys="y\n")
    trail = [json.loads(line)["action"] for line in reader.call("tail control").splitlines()]
    assert [action for action in trail if action != "receipt"][:3] == [
        "snapshot",
        "pause",
        "rollback",
    ]
    assert len(pipeline.messages("predictions")) == plant.sent
