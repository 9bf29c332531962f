"""The manual's commands, typed as the pages give them, do what the pages say."""

import csv
import json
import re
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import learners
from pipeline.stages.dead_letters import dead_letter
from tests.docs import test_operating  # noqa: F401  # its page is followed too
from tests.docs.following import FOLLOWED, follows
from tests.docs.pages import BENCHMARKS, TO_RUN, blocks
from tests.estate.support import avro, record
from tests.support.broker import Broker
from tests.support.deployment import eventually
from tests.support.programs import BIN, ROOT
from tests.support.records import NOW
from tests.support.registry import StandInRegistry
from tests.support.stages import event, label
from tests.web.support import Client, query

ROWS = 300


def test_every_command_is_followed_by_a_test():
    assert [example for example in TO_RUN if example not in FOLLOWED + BENCHMARKS] == []


def parts(rows=ROWS, width=2):
    """Two classes that are easy to tell apart."""
    y = np.arange(rows) % 2
    X = np.random.default_rng(0).normal(8 * y[:, None], size=(rows, width))
    return X, np.array(["good", "faulty"])[y]


def write_csv(name, rows=ROWS):
    lines = (f"{a:.2f},{b:.2f},{y}\n" for (a, b), y in zip(*parts(rows), strict=True))
    Path(name).write_text("heat,force,class\n" + "".join(lines))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def summary(output):
    """The first word after each name of a printed table."""
    return dict(re.findall(r"^(\w+)  +(\S+)", output, re.M))


def is_served(url, path="/"):
    return Client(url).request(path)[0] == 200


@pytest.fixture
def quality(configured):
    """`quality.toml`, with a worker that has met labelled events and one bad record."""
    pipeline, (X, y) = configured("quality.toml", kafka={"keep_logs": "1h"}), parts()
    pipeline.send("labels", [label(n, n + 5, y[n]) for n in range(0, ROWS - 5, 3)])
    pipeline.send_raw("features", [b"junk"])
    pipeline.send("features", [event(n, n, row) for n, row in enumerate(X)])
    pipeline.start()
    pipeline.wait_for("predictions", ROWS, 600)
    return pipeline


@pytest.fixture
def own_topics(reader, configured, monkeypatch):
    """A team's `parts` and `inspections`, under names that no other test has."""
    pipeline = configured("unused.toml")
    monkeypatch.setenv("WEAKSTREAM_NAME", pipeline.name)
    reader.stand_ins["kafka:9092"] = pipeline.broker.bootstrap
    reader.stand_ins["parts"] = pipeline.topic("features")
    reader.stand_ins["inspections"] = pipeline.topic("labels")

    def fill(encode):
        X, y = parts()
        made = [{"serial": f"p{n}", "at": NOW + n, "heat": X[n, 0]} for n in range(ROWS)]
        seen = [{"serial": f"p{n}", "at": NOW + n, "verdict": y[n]} for n in range(0, ROWS, 3)]
        pipeline.send_raw("features", map(encode, made))
        pipeline.send_raw("labels", map(json.dumps, seen))
        return pipeline

    return fill


def adopt(reader, pipeline):
    """`init`, `check` and `run`, until each event has its prediction. Returns those."""
    assert "Wrote weakstream.toml" in reader.call("init")
    drafted = tomllib.loads(Path("weakstream.toml").read_text())
    assert drafted["mapping"]["labels"]["label"] == "verdict"
    assert "meet a sampled event" in reader.call("check")
    worker = reader.start("run")
    worker.wait_until(lambda: len(pipeline.messages("predictions")) == ROWS)
    assert is_served(worker.url("dashboard"))
    worker.press_ctrl_c()
    return [message.value() for message in pipeline.messages("predictions")]


def start_local_kafka(reader, needs, more=""):
    needs("kafka")
    broker = Broker("unused")
    reader.start("local-kafka", f"--port {broker.port} {more}").wait_until(broker.is_up)
    return broker


@follows("README.md", "Weakstream")
def test_the_first_screen(reader, needs, monkeypatch):
    # A clone whose environment is ours, so that `make` has nothing to install or recompile.
    needs("make")
    for folder in (".venv", "learners", "pipeline"):
        Path(folder).mkdir()
    Path(".venv/bin").symlink_to(BIN)
    Path(".venv/pyvenv.cfg").write_text(f"executable = {Path(sys.executable).resolve()}\n")
    monkeypatch.setenv("PYTHON", sys.executable)
    Path("Makefile").symlink_to(ROOT / "Makefile")
    for file in ("pyproject.toml", ".venv/.product"):
        Path(file).touch()
    figures = summary(reader.shell("make demo"))
    assert (figures["Predictions"], figures["Queries"]) == ("50,000", "100")
    assert float(figures["Accuracy"].rstrip("%")) > 80

    demo = reader.start("demo --serve")
    write_csv("my.csv")
    assert summary(reader.shell("demo --data"))["Predictions"] == str(ROWS)
    assert Client(demo.url("desk")).card()["id"].startswith("digit-")
    assert is_served(demo.url("dashboard"))
    demo.press_ctrl_c()
    reader.call("evaluate")
    assert "<svg" in Path("report.html").read_text()


@follows("README.md", "On text")
def test_tickets_are_learned_from_answers_alone(reader, text_model):
    topics = {"card": "my card has not come after {} days", "rate": "what is the rate for {} euros"}
    names = np.random.default_rng(0).choice(list(topics), 200)
    lines = (f"{topics[name].format(n)},{name}\n" for n, name in enumerate(names))
    Path("tickets.csv").write_text("text,label\n" + "".join(lines))
    reader.stand_ins["3080"] = "40"
    figures = json.loads(reader.call(text_model, "--json"))
    assert (figures["answers"], figures["accuracy"]) == (16, 1)


@follows("README.md", "On your Kafka")
def test_from_json_topics_to_the_desk(reader, own_topics):
    predictions = adopt(reader, own_topics(json.dumps))
    assert {json.loads(value)["label"] for value in predictions} >= {"good", "faulty"}
    desk = reader.start("annotate")
    assert is_served(desk.url("desk"))
    desk.press_ctrl_c()


@follows("README.md", "On a local Kafka")
def test_with_no_cluster(reader, needs, monkeypatch):
    broker = start_local_kafka(reader, needs, "--dir kafka-data")
    monkeypatch.setenv("WEAKSTREAM_KAFKA__BOOTSTRAP", broker.bootstrap)
    worker = reader.start("run")
    worker.url("dashboard")
    write_csv("my.csv")
    assert f"Sent {ROWS} features" in reader.call("send")
    tail = reader.start("tail")
    tail.wait_until(lambda: tail.output.count("\n") == ROWS)
    for terminal in (tail, worker):
        terminal.press_ctrl_c()
    assert len({prediction["id"] for prediction in json_lines(tail.output)}) == ROWS


@follows("integration.md")
def test_from_avro_topics_and_a_registry_to_predictions(reader, own_topics):
    registry = reader.stack.enter_context(closing(StandInRegistry()))
    reader.stand_ins["http://registry:8081"] = registry.url
    schema = record("Part", serial="string", at="long", heat="double")
    schema_id = registry.add("parts-value", schema)
    pipeline = own_topics(lambda part: avro(schema, part, schema_id))
    predictions = adopt(reader, pipeline)
    [registered] = registry.subjects[f"{pipeline.topic('predictions')}-value"]
    assert {value[:5] for value in predictions} == {registered.to_bytes(5)}


@follows("annotation.md")
def test_answering_at_the_desk_and_in_a_file(reader, configured):
    pipeline = configured("quality.toml")
    for role in ("closures", "answers"):
        pipeline.create(role)
    pipeline.send("queries", [query("first"), query("second")])

    terminal = reader.start("annotate")
    desk = Client(terminal.url("desk"))
    assert desk.answer(card := desk.card(), "good")[0] == 200
    assert "faulty" in json.dumps(card["classes"])
    terminal.press_ctrl_c()

    reader.call("queries export")
    [row] = csv.DictReader(Path("open.csv").read_text("utf-8-sig").splitlines())
    with Path("open.csv").open("w") as file:
        csv.writer(file).writerows([row, (row | {"label": "faulty"}).values()])
    reader.call("queries import")
    at_the_desk, in_the_file = pipeline.read("answers")
    assert (at_the_desk["id"], at_the_desk["label"]) == (card["id"], "good")
    assert [in_the_file[name] for name in ("id", "label")] == [row["id"], "faulty"]
    assert in_the_file["annotator"] == "night-shift"


@follows("monitoring.md")
def test_status(reader, quality):
    eventually(lambda: quality.figures("learn").get("predictions") == ROWS)
    assert summary(reader.call("status"))["Predictions"] == str(ROWS)


@follows("guarantees.md")
def test_export_reset_and_dead_letters(reader, quality):
    quality.stop(*quality.workers)
    reader.call("model export")
    assert learners.load("quality.model").predict([[0, 0], [8, 8]]).tolist() == ["good", "faulty"]
    reader.call("reset", keys="y\n")
    eventually(lambda: quality.topic("state") not in quality.broker.admin().list_topics().topics)
    [letter] = json_lines(reader.call("tail dead-letters"))
    assert (letter["topic"], letter["offset"]) == (quality.topic("features"), 0)


@follows("replay.md")
def test_record_replay_and_publish(reader, quality, configured):
    assert f"Recorded {ROWS + 1} features" in reader.call("record yesterday")
    compared = reader.call("replay yesterday")
    assert all(word in compared for word in ("parsnet", "mpart", "5m", "1h"))
    assert "<svg" in Path("yesterday.html").read_text()

    reader.call("--samples")
    reader.call("replay today")
    again = {p["id"]: p["label"] for p in json_lines(Path("again.jsonl").read_text())}
    assert again == {p["id"]: p["label"] for p in quality.read("predictions")}

    staging = configured("staging.toml")
    reader.call("--publish")
    for role in ("features", "labels"):
        copy, original = ([m.value() for m in p.messages(role)] for p in (staging, quality))
        assert copy == original


@follows("tables.md")
def test_a_table_as_a_spreadsheet_saves_it(reader):
    reader.shell("printf")
    assert json.loads(reader.call("evaluate", "--json"))["rows"] == 2


@follows("sending.md")
def test_sending_a_table_and_repaired_records(reader, configured):
    pipeline = configured("quality.toml")
    write_csv("parts.csv")
    reader.call("send parts.csv")
    assert len(pipeline.read("features")) == ROWS
    assert 0.15 < len(pipeline.read("labels")) / ROWS < 0.35

    pipeline.send("dead_letters", [dead_letter("features", 0, 3, NOW, "no id", b"{}")])
    reader.shell("tail dead-letters")
    assert json.loads(Path("letters.jsonl").read_text())["cause"] == "no id"
    Path("repaired.jsonl").write_text(json.dumps(event("repaired", 0)))
    reader.call("send repaired.jsonl")
    assert "repaired" in {found["id"] for found in pipeline.read("features")}


def write_orders(others):
    X, y = parts(3000)
    rows = [(x, "fraud" if name == "faulty" else others) for x, name in zip(X, y, strict=True)]
    lines = (
        f"{a:.2f},{b:.2f},{y}\n" for n, ((a, b), y) in enumerate(rows) if n % 2 == 0 or n % 20 == 1
    )
    Path("orders.csv").write_text("amount,items,class\n" + "".join(lines))


@follows("labels.md")
def test_positives_only(reader):
    write_orders(others="")
    figures = json.loads(reader.call("--silence ok", "--json"))
    assert figures["silent"] > 1000 and figures["classes"]["fraud"]["precision"] > 0.95


@follows("rare.md")
def test_a_rare_class(reader):
    write_orders(others="ok")
    assert "The class 'fraud' is rare" in reader.call("--precision")
    assert "Precision against recall" in Path("orders.html").read_text()


@follows("evaluation.md")
def test_evaluating(reader):
    exec(*blocks("evaluation.md", "python"), {})
    compared = reader.call("evaluate parts.npz")
    assert all(word in compared for word in ("parsnet", "mpart", "1/500", "1/100"))
    assert "<svg" in Path("parts.html").read_text()

    def figures(words):
        return json.loads(reader.call(words, "--json"))

    X, y = parts(1500, width=8)
    for name, rows in {"sea": slice(None), "train": slice(1200), "test": slice(1200, None)}.items():
        np.savez(name, X=X[rows], y=y[rows])
    for labelling in ("--labelled 0.5", "--warm-up"):
        result = figures(labelling)
        assert (result["scored"], len(result["seeds"])) == (500, 5)
        assert result["accuracy"] > 0.9
    reader.call("fit-encoder", "--steps 50")
    result = figures("--hold-out")
    assert (result["scored"], len(result["seeds"]), result["queries"]) == (300, 10, 2)


@follows("encoders.md")
def test_fitting_an_encoder(reader):
    X, y = parts(width=64)
    pq.write_table(pa.table({"pixels": X.tolist(), "digit": y}), "images.parquet")
    assert "64 features to 4" in reader.call("fit-encoder", "--steps 50")
    assert learners.MPART(encoder="digits.encoder").fit(X, y).score(X, y) > 0.9


@follows("deployment.md")
def test_a_local_kafka_keeps_its_data_where_it_is_told(reader, needs):
    start_local_kafka(reader, needs)
    assert Path("kafka-data/data/meta.properties").exists()
