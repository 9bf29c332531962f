"""Challengers, renamed classes, changed features and warm starts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from learners import MPART, ParsNet
from pipeline.errors import Refusal
from pipeline.settings import Origin, Settings
from pipeline.web.monitor.comparison import comparison
from pipeline.web.monitor.history import added
from tests.support.line import CLASSES, Line
from tests.support.stages import Rig, event, label, restarted

each_kind = pytest.mark.parametrize("kind", ["parsnet", "mpart"])
NAMES = ["a", "b", "c", "d"]
BLIND = {"ignore": ["features[0]", "features[1]"]}


def compared(line):
    return comparison(added([line.model().values()]))


def test_a_challenger_publishes_nothing_and_spends_nothing():
    alone = Line(queries={"budget": "1/50"})
    beside = Line(queries={"budget": "1/50"}, challenger={"kind": "parsnet"})
    for line in (alone, beside) * 3:
        line.run(400)
    assert alone.out == beside.out and compared(alone) is None


def test_the_two_are_compared_on_the_same_labels_and_a_promotion_swaps_them():
    line = Line(challenger={"kind": "parsnet"} | BLIND)
    line.run(4000)
    figures = compared(line)
    low, high = figures["accuracy"]["interval"]
    assert (figures["kind"], figures["verdict"]) == ("parsnet", "behind")
    assert -0.4 < low < figures["accuracy"]["difference"] < high < -0.25
    assert figures["log_loss"]["interval"][0] > 0 and 1900 < figures["rows"] < 2000

    assert line.control("promote") == 1
    assert line.run(2000) < 0.75 and line.origins[-1] == "after-promote-0"
    assert (compared(line)["kind"], compared(line)["verdict"]) == ("mpart", "ahead")
    line.control("promote")
    assert line.run(500) > 0.97 and isinstance(line.model().active.model, MPART)


def test_twins_cannot_be_told_apart_and_a_changed_challenger_starts_again():
    line = Line(challenger={})
    line.run(1000)
    assert compared(line)["verdict"] == "undecided"
    assert compared(line)["accuracy"]["interval"] == [0, 0]
    line.restart(challenger={"seed": 1})
    assert compared(line) is None and line.run(300) > 0.97
    assert compared(line)["rows"] < 150
    line.restart(challenger=None)
    assert not [key for key in line.stored() if key.startswith("challenger/")]


def test_with_no_labels_the_comparison_rests_on_answers_and_says_so():
    line = Line(challenger=BLIND, queries={"budget": "1/5"})
    for _ in range(10):
        line.run(50, None)
        asked = [q["id"] for q in line.out["queries"][-10:]]
        line.feed(answers=[label(id_, 0, CLASSES[line.truth[id_][1]]) for id_ in asked])
    assert compared(line)["rests_on"] == "answers" and "found hard" in compared(line)["text"]


def test_the_learners_kind_may_become_one_that_has_challenged():
    tried = Settings.of(learner={"kind": "mpart"}, challenger={"kind": "parsnet"})
    assert restarted(tried, Settings.of())
    with pytest.raises(Refusal, match=r"try the new kind as a \[challenger\]"):
        restarted(tried, Settings.of(learner={"kind": "parsnet-published"}))


@each_kind
@pytest.mark.parametrize("new", ["Broken", "scrap"])
def test_renaming_or_merging_keeps_accuracy_and_takes_the_old_name_too(kind, new):
    line, names = Line(learner={"kind": kind}, challenger={}), ["good", new, "scrap"]
    line.run(2000)
    before = line.run(500, None)
    waiting = [(id_, CLASSES[y]) for id_, (_, y) in list(line.truth.items())[-500:]]
    assert line.control("rename", old="FAULTY", new=new) == 1
    right = line.model().counts["labels_right"]
    line.feed(labels=[label(id_, line.sent, name) for id_, name in waiting], wait=2000)
    assert line.model().counts["labels_right"] - right >= 500 * before  # as they were predicted
    for told in (None, CLASSES, [name.upper() for name in names], None):
        line.run(500, told)
        assert line.accuracy(names) >= before - 0.01
    line.run(500, stream="newcomer")
    for stream in (None, "newcomer"):
        assert set(line.model(stream).active.classes) == set(names)
    [scores] = [m["values"] for m in line.learn.stage.metrics() if m["source"] == "scores"]
    assert not [name for name in (*scores, *line.model().mix) if "faulty" in name]
    assert compared(line)["accuracy"]["interval"] == [0, 0]

    line.control("rollback", name="before-rename-0")
    assert line.run(500) >= before - 0.01


def change_features(line, after):
    before = line.settings.features.names
    ignore, use = [n for n in before if n not in after], [n for n in after if n not in before]
    line.control("features", layouts=[before, after], ignore=ignore, use=use)
    origin = Origin(layouts=[*line.settings.origin.layouts, before, after])
    line.restart(origin, features={"names": after})


@each_kind
@pytest.mark.parametrize(
    ("after", "shape"),
    [
        (["new", *NAMES], lambda x: [np.sin(99 * x[0]), *x]),
        (["a", "b", "c"], lambda x: x[:3]),
        (["d", "c", "b", "a"], lambda x: x[::-1]),
        (["c", "new", "a", "b", "newer"], lambda x: [x[2], 3e9, x[0], x[1], x[3]]),
    ],
)
def test_features_can_change_with_no_loss_of_accuracy(kind, after, shape):
    line = Line(learner={"kind": kind}, features={"names": NAMES}, queries={"budget": "1/100"})
    line.run(2000)
    before, last = line.run(1000, None), str(line.sent - 1)
    change_features(line, after)
    assert line.run(1000, None, shape=shape) >= before - 0.01
    line.feed(labels=[label(last, line.sent, CLASSES[line.truth[last][1]])], wait=2000)
    line.crash()
    assert line.run(1000, shape=shape) >= before - 0.01
    assert line.learned() == 1501 and not line.causes
    query = line.out["queries"][-1]
    np.testing.assert_allclose(query["features"], shape(line.truth[query["id"]][0]), rtol=1e-6)
    if len(after) != len(NAMES):
        assert line.run(500) >= before - 0.01  # from a producer that has yet to change


@each_kind
def test_an_added_feature_is_learned_from(kind):
    line = Line(learner={"kind": kind}, features={"names": ["d", "c"]})
    assert line.run(3000, shape=lambda x: x[[3, 2]]) < 0.7
    change_features(line, ["d", "c", "a"])
    line.run(3000, shape=lambda x: x[[3, 2, 0]])
    assert line.run(1000, shape=lambda x: x[[3, 2, 0]]) > 0.95


def test_changed_features_are_refused_until_a_control_has_declared_them():
    then, now = (Settings.of(features={"names": names}) for names in (NAMES, ["a", "e"]))
    with pytest.raises(Refusal, match="weakstream model features"):
        restarted(then, now)
    assert restarted(then, now.with_origin(Origin(layouts=[NAMES, ["a", "e"]])))


def test_a_column_can_be_ignored_by_one_stream_or_by_all_to_come():
    line = Line(features={"names": NAMES})
    for stream in ("x", "y"):
        line.run(1000, stream=stream)
    line.control("features", streams=["x"], ignore=["a", "b"])
    assert line.run(500, None, "x") < 0.75 < 0.97 < line.run(500, None, "y")
    line.control("features", use=["a", "b"], ignore=["d"])
    line.run(10, stream="z")
    assert [line.model(stream).active.model.ignored_ for stream in "xyz"] == [["d"]] * 3
    assert line.run(500, None, "x") > 0.97


@pytest.fixture
def trained(tmp_path):
    """A file whose features are in another order than a `Line` sends them."""
    y = np.arange(1500) % 3
    X = np.random.default_rng(1).normal(size=(1500, 4)) + 5.0 * (np.arange(4) == y[:, None])
    frame = pd.DataFrame(X, columns=NAMES)[["c", "a", "b"]]
    ParsNet(random_state=0).fit(frame, np.array(CLASSES)[y]).save(tmp_path / "model")
    return {"kind": "parsnet", "start_from": tmp_path / "model"}


def test_a_model_file_finds_its_features_by_name(trained):
    line = Line(learner=trained, features={"names": NAMES})
    assert line.run(300, None) > 0.97
    line.run(300, wait=10**6)
    line.checkpoint()
    line.crash()
    assert line.run(300) > 0.97 and not line.causes
    line.control("rollback", name=line.snapshots()[0].name)
    assert line.run(300) > 0.97


def test_a_model_file_finds_its_features_among_named_numbers(trained):
    rig = Rig(learner=trained, features={"count": 0})
    rig.feed(
        [event(n, n, [], numbers=dict.fromkeys("abc", 0) | {n_: 5}) for n, n_ in enumerate("abc")]
    )
    assert [p["label"] for p in rig.out["predictions"]] == CLASSES


def test_a_model_file_with_a_feature_that_events_lack_is_refused(trained):
    with pytest.raises(Refusal, match="features that the settings do not: c;"):
        Line(learner=trained, features={"names": ["a", "b", "C"]})


@pytest.mark.parametrize("section", ["learner", "challenger"])
def test_a_model_file_of_another_kind_is_refused(trained, section):
    with pytest.raises(Refusal, match=f"{section}.start_from holds a ParsNet with"):
        Line(**{section: trained | {"kind": "parsnet-published"}})


def test_a_model_file_is_read_once(trained, monkeypatch):
    reads, read = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.append(path) or read(path))
    line = Line(learner=trained, features={"names": NAMES})
    assert min(line.run(100, None, stream) for stream in "xyz") > 0.95
    assert reads.count(trained["start_from"]) == 1


def test_a_challenger_puts_a_model_file_into_a_running_pipeline(trained):
    line = Line(features={"names": NAMES})
    line.run(100, None)
    line.restart(challenger=trained)
    line.run(1, None)
    line.control("promote")
    assert line.run(300, None) > 0.97


@pytest.mark.parametrize("strategy", ["explorer", "memory"])
def test_history_is_learned_from_and_never_published(strategy):
    line = Line(queries={"budget": "1/100", "strategy": strategy, "opening": 5})
    line.restart(Origin(history={"features/0": 1095}))
    line.run(1000)
    assert not line.out["predictions"] and not line.out["queries"]
    for _ in range(2):
        line.run(200, None)
    assert [int(p["id"]) for p in line.out["predictions"]] == list(range(1095, 1400))
    assert line.learned() == 500 and line.model().counts["predictions"] == 305
    assert min(int(query["id"]) for query in line.out["queries"]) >= 1095
    assert [query["strategy"] for query in line.out["queries"]].count("opening") == 5
