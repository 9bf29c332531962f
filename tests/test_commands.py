"""The demo, and how commands fail and stop."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.broker import free_port
from tests.support.deployment import WEAKSTREAM


def weakstream(*words, **variables):
    options = {"capture_output": True, "text": True, "env": os.environ | variables}
    return subprocess.run([*WEAKSTREAM, *map(str, words)], timeout=600, **options)


@pytest.mark.parametrize(("learner", "floor"), [("parsnet", 0.74), ("mpart", 0.6)])
def test_the_demo_on_electricity(data_dir, learner, floor):
    table = ["--data", data_dir / "electricity.csv", "--target", "class"]
    result = json.loads(weakstream("demo", *table, "--learner", learner, "--json").stdout)
    assert result["events"] == result["predictions"] == 45_312
    assert 0.24 < result["labels_joined"] / 45_312 < 0.26
    assert 90 <= result["answers"] == result["queries"] <= 91
    assert result["accuracy"] > floor


def test_the_default_demo_finds_its_rare_class():
    result = json.loads(weakstream("demo", "--events", 20_000, "--json").stdout)
    kinds = {column["kind"] for column in result["columns"].values()}
    assert (result["predictions"], kinds) == (20_000, {"number", "category", "text", "time"})
    rare = result["rare_class"]
    assert (rare["name"], rare["events"]) == ("fraud", pytest.approx(400, abs=60))
    assert min(rare["recall"], rare["precision"]) > 0.7  # the numbers alone give about 0.4


def test_the_demo_learns_from_reports_and_silence():
    result = json.loads(weakstream("demo", "--events", 10_000, "--silence", "ok", "--json").stdout)
    assert result["labels_joined"] == pytest.approx(2000, abs=150)  # all but the commonest class
    assert result["accuracy"] > 0.9 and result["rare_class"]["precision"] > 0.7


def test_the_demo_takes_the_options_that_a_tables_messages_ask_for(tmp_path):
    rows = "".join(f"{n}.204;{n};{'süß' if n % 2 else 'sauer'}\n" for n in range(1, 101))
    (path := tmp_path / "t.csv").write_text(f"weight;batch;class\n{rows}", "cp1252")
    table = ["demo", "--data", path, "--target", "class", "--json"]
    assert "--encoding" in weakstream(*table).stderr
    done = weakstream(*table, "--encoding", "cp1252", "--decimal", ",", "--ignore", "batch")
    assert json.loads(done.stdout)["predictions"] == 100


def test_ctrl_c_stops_the_demo_cleanly():
    command = [*WEAKSTREAM, "demo", "--events", "100000000", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}, **pipes
    ) as demo:
        shown = b""
        while b"accuracy" not in shown:
            shown += (more := demo.stderr.read1())
            assert more, shown
        demo.send_signal(signal.SIGINT)
        summary, rest = demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert b"Traceback" not in rest
    assert 0 < json.loads(summary)["predictions"] < 100_000_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[join]\nwindow = "soon"', "join.window: 'soon' is not a duration"),
        ('[join]\nwindw = "1h"', "join.windw: there is no such setting"),
        ('[queries]\nbudget = "5/2"', "queries.budget"),
        ('[learner]\nkind = "tree"', "learner.kind"),
        ('[topics]\nlabels = "features"', "cannot share the topic features"),
        ("name = ", "is not TOML"),
    ],
)
def test_a_wrong_setting_is_one_line(tmp_path, text, cause):
    (config := tmp_path / "wrong.toml").write_text(text)
    result = weakstream("run", "--config", config)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert cause in line


def test_an_unreachable_broker_is_one_line():
    nobody = f"127.0.0.1:{free_port()}"
    result = weakstream("run", WEAKSTREAM_KAFKA__BOOTSTRAP=nobody, WEAKSTREAM_WEB__PORT="0")
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"cannot reach Kafka at {nobody}" in line


def test_fit_encoder_takes_the_options_that_a_table_needs(tmp_path):
    pytest.importorskip("torch")
    rows = "".join(f"{n},{100 + n};{n % 3}\n" for n in range(1, 150))
    (table := tmp_path / "t.csv").write_text("größe;line\n" + rows, "cp1252")
    reading = ("--encoding", "cp1252", "--decimal", ",", "--category", "line")
    words = ("--out", tmp_path / "encoder", "--steps", 10, "--dimensions", 1, "--json")
    result = weakstream("fit-encoder", table, *reading, *words)
    figures = json.loads(result.stdout)
    assert (figures["features"], figures["columns"]["line"]["kind"]) == (1, "category")
