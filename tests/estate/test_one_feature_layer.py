"""A table means the same to the library, to `evaluate` and to a pipeline."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from learners import ActiveLearner, Features, Op, ParsNet
from pipeline.cli import main
from pipeline.records import formats
from pipeline.settings import Settings
from tests.estate.support import as_json
from tests.support.records import NOW

ROWS = 600


def parts():
    """With all that the readers could differ on: order, padding, "NA" and the count of values."""
    random = np.random.default_rng(0)
    for n in range(ROWS):
        shop, heat = int(random.integers(60)), round(random.normal(180, 9), 1)
        yield {
            "id": f"part-{n}",
            "region": ["EU", " EU", "NA", "cafe\u0301", "caf\xe9 ", ""][n % 6],
            "heat": "NA" if n % 11 == 5 else heat,
            "shop": f"s{shop}",
            "door_open": n % 7 == 0,
            "note": f"a remark on part {n}",
            "weight": f" {n % 13}.5",
            "class": "scrap" if heat + 9 * (shop % 2) > 187 else "good",
        }


def through_the_library(table):
    frame = pd.read_csv(table, dtype=str, keep_default_na=False)
    labels = frame.pop("class").tolist()
    features, rows = Features.infer(frame), np.arange(ROWS).repeat(2)
    active = ActiveLearner(ParsNet(random_state=0))
    step = active.step(features.encode(frame.iloc[rows]), [Op.EVENT, Op.LABEL] * ROWS, labels, rows)
    return features, [
        dict(zip(active.classes[:known], proba.tolist(), strict=False))
        for proba, known in zip(step.proba[::2], step.known[::2], strict=True)
    ]


def probabilities(predictions):
    return [{c: np.float32(p) for c, p in each["probabilities"].items()} for each in predictions]


def test_one_table_gives_the_same_predictions_everywhere(deploy, weakstream, tmp_path, monkeypatch):
    table = tmp_path / "parts.csv"
    pd.DataFrame(parts()).replace({"door_open": {True: "true", False: "false"}}).to_csv(
        table, index=False
    )
    features, expected = through_the_library(table)
    assert list(map(str, features.columns)) == [
        *("region (category)", "heat", "shop (category)", "door_open", "note (text)", "weight"),
    ]
    assert probabilities(weakstream.predictions("evaluate", table, "--target", "class")) == expected

    pipeline = deploy()
    for role in ("features", "labels"):
        pipeline.create(role, **{"retention.ms": "-1"})  # its records are stamped years ago
    for n, part in enumerate(parts()):
        label = {"id": part["id"], "label": part.pop("class")}
        for role, record, late in (("features", part, 0), ("labels", label, 1)):
            value = json.dumps(record).encode()
            pipeline.producer.produce(pipeline.topic(role), value, timestamp=NOW + 2 * n + late)
    pipeline.producer.flush()
    words = ["init", "--bootstrap", pipeline.broker.bootstrap, "--name", pipeline.name, "--force"]
    words += ["--features", pipeline.topic("features"), "--labels", pipeline.topic("labels")]
    assert CliRunner().invoke(main, [*words, "--output", str(pipeline.config)]).exit_code == 0
    pipeline.settings = Settings.load(pipeline.config)
    assert pipeline.settings.mapping.features.layout.columns == features.columns
    monkeypatch.setenv("WEAKSTREAM_WEB__PORT", "0")
    pipeline.start()
    live = sorted(pipeline.wait_for("predictions", ROWS), key=lambda each: each["timestamp"])
    assert probabilities(live) == expected


@pytest.mark.parametrize(
    ("line", "hot"), [("a", [1, 0]), (" a", [0, 1]), ("a ", [0, 0]), ("", [0, 0])]
)
def test_a_mapping_by_kinds_keeps_its_order_and_its_exact_values(line, hot):
    mapping = {"categories": {"line": ["a", " a"]}, "arrays": {"v": 1}, "numbers": ["x"]}
    settings = Settings.of(mapping={"features": {"format": "json"} | mapping})
    assert settings.features.names == ["x", "v[0]", "line=a", "line= a"]
    records = as_json({"id": 1, "line": line, "v": [5], "x": 7})
    batch, _ = formats.reader(settings, "features")(records)
    assert batch["features"].to_pylist() == [[7, 5, *hot]]
