"""Snapshots, rollbacks and pauses."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.kafka.clients import Raw
from pipeline.settings import DAY, HOUR, MINUTE
from pipeline.stages.learn.snapshots import time_name
from tests.support.line import CLASSES, Line
from tests.support.stages import event, label

WRONG = [*CLASSES[1:], CLASSES[0]]
each_kind = pytest.mark.parametrize("kind", ["parsnet", "mpart"])


@each_kind
def test_a_rollback_undoes_bad_labels_and_can_itself_be_undone(kind):
    line = Line(learner={"kind": kind})
    line.run(2000)
    line.control("snapshot", name="good")
    before = line.run(500, None)
    line.run(3000, WRONG)
    assert line.run(500, None) < 0.2 < 0.97 < before
    assert line.control("rollback", name="good") == 1
    assert line.run(500, None) > before - 0.01
    line.control("rollback", name="before-rollback-1")
    assert line.run(500, None) < 0.2

    predictions = line.out["predictions"]
    assert [p["id"] for p in predictions] == list(map(str, range(line.sent)))
    assert (versions := [p["model_version"] for p in predictions]) == sorted(versions)
    assert line.origins == [None, *["good"] * 4, "before-rollback-1"]


@each_kind
def test_there_is_a_way_back_when_nobody_planned_for_it(kind):
    line = Line(learner={"kind": kind})
    for _ in range(10):
        line.run(200, wait=MINUTE)
    noon = time_name(line.wall + 1000)
    line.idle(HOUR)
    for _ in range(30):
        line.run(200, WRONG)
    assert line.run(300, None) < 0.2
    assert line.control("rollback", name=noon) == 1
    assert line.run(300, None) > 0.97


def test_going_back_to_a_time_leaves_the_models_that_have_learned_nothing_since():
    line = Line()
    for stream in ("quiet", "spoilt") * 3:
        line.run(200, stream=stream, wait=HOUR)
    noon, quiet = time_name(line.wall + 1000), line.model("quiet").active.to_bytes()
    line.run(2000, WRONG, "spoilt", wait=HOUR)
    assert line.control("rollback", name=noon) == 1
    assert line.model("quiet").active.to_bytes() == quiet
    assert line.run(200, None, "spoilt") > 0.95


def test_a_few_recent_and_a_few_older_snapshots_are_kept_and_none_too_long():
    line = Line()
    line.run(10)
    line.control("snapshot", name="first")
    for _ in range(400):
        line.run(4, wait=10 * MINUTE)
    ages = [line.wall - own.taken_at for own in line.snapshots()[1:]]
    assert len(ages) == 8 and sum(age < HOUR for age in ages) >= 3
    assert any(HOUR < age < 12 * HOUR for age in ages) and max(ages) > 2 * DAY
    line.idle(8 * DAY)
    assert [own.name for own in line.snapshots()] == ["first"]
    line.control("delete", name="first")
    assert not [key for key in line.stored() if key.startswith(("snapshot/", "history/"))]


def test_automatic_snapshots_keep_to_their_size_and_share_it():
    line = Line(learner={"kind": "parsnet"}, history={"max_mb": 1})
    streams = ["a", "b", "c", "d"]
    for stream in streams * 10:
        line.run(1000, stream=stream, wait=HOUR)
    stored = sum(len(value) for key, value in line.stored().items() if key.startswith("snapshot/"))
    counts = [len(line.snapshots(stream)) for stream in streams]
    assert 500_000 < stored <= 1_000_000 and 0 < min(counts) >= max(counts) - 1


def test_a_paused_model_predicts_and_is_scored_but_neither_learns_nor_asks():
    line = Line(queries={"budget": "1/50"})
    line.run(1000)
    line.control("pause")
    model, asked = line.model().active.model.to_bytes(), len(line.out["queries"])
    assert line.run(1000, WRONG) > 0.97 and line.run(100, stream="new") == 0
    assert line.model().active.model.to_bytes() == model and len(line.out["queries"]) == asked
    assert line.model().accuracy < 0.5 and line.model().counts["labels_paused"] == 500
    assert line.control("resume") == 2
    line.run(500)
    assert line.learned() == 750 and len(line.out["queries"]) == asked + 10


def test_a_control_for_one_stream_leaves_the_others():
    line = Line()
    for stream in ("a", "b", None):
        line.run(100, stream=stream)
    assert line.control("pause", streams=[None]) == line.control("pause", streams=["a"]) == 1
    assert line.control("pause", streams=["unknown"]) == 0
    for stream in ("a", "b", None, "c"):
        line.run(100, stream=stream)
    assert [line.learned(stream) for stream in ("a", "b", None, "c")] == [50, 100, 50, 50]


def test_a_control_for_many_streams_comes_in_pieces_that_add_up():
    line = Line()
    line.feed([event(n, n, stream=f"s{n}") for n in range(100)])
    assert line.control("snapshot", name="all") == 100
    assert [receipt.piece for receipt in line.receipts] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "value", [b"junk", b'{"action": "explode"}', b'{"version": 2, "action": "pause"}', None]
)
def test_a_record_that_is_no_control_is_a_dead_letter(value):
    line = Line()
    line.feed(control=[Raw(0, 7, 0, None, value, ())])
    [letter] = line.out["dead_letters"]
    assert (letter["topic"], letter["offset"]) == ("weakstream-control", 7)
    assert "not a control record" in letter["cause"]


STEPS = st.sampled_from(
    [
        *(("run", n) for n in (7, 60, 130)),
        *((name, {}) for name in ("pause", "resume", "promote")),
        *((name, {"name": "x"}) for name in ("snapshot", "rollback", "delete")),
        ("rename", {"old": "scrap", "new": "faulty"}),
        ("features", {"ignore": ["features[3]"]}),
        ("forget", {"ids": ["3", "70"]}),
        ("answer", None),
    ]
)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(STEPS, st.sampled_from(["", "", "crash", "checkpoint"])), max_size=14),
    st.sampled_from(["explorer", "memory"]),
)
def test_controls_keep_the_budget_and_crashes_change_nothing(steps, strategy):
    def play(faults):
        queries = {"budget": "2/40", "strategy": strategy}
        line = Line(queries=queries, challenger={"kind": "parsnet"})
        line.run(50)
        for (action, detail), fault in [*steps, (("run", 100), "")]:
            if action == "run":
                line.run(detail, wait=HOUR)
            elif action == "answer":
                line.feed(answers=[label(q["id"], 0, "good") for q in line.out["queries"][-3:]])
            else:
                line.control(action, **detail)
            if faults and fault:
                getattr(line, fault)()
        return line

    calm, rough = play(faults=False), play(faults=True)
    assert calm.out == rough.out and calm.receipts == rough.receipts
    assert calm.model().active.to_bytes() == rough.model().active.to_bytes()
    assert calm.snapshots() == rough.snapshots() and calm.model().life == rough.model().life
    assert max(Counter(int(q["id"]) // 40 for q in calm.out["queries"]).values()) <= 2
