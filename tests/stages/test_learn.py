import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learners import MPART
from pipeline.errors import Refusal
from pipeline.settings import Settings
from tests.support.stages import Rig, event, label

HOUR, DAY = 3_600_000, 86_400_000
ASK_ALL = {"budget": "1/1"}


def reasons(rig):
    return [(closure["id"], closure["reason"]) for closure in rig.out["closures"]]


def blobs(count, streams=(None,), seed=0, spacing=1):
    """Events of two classes, and a label for each third one, ten events late."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    X = rng.normal(size=(count, 3)) + 4 * y[:, None]
    owners = [streams[n] for n in rng.integers(len(streams), size=count)]
    events = [event(n, n * spacing, X[n], stream=owners[n]) for n in range(count)]
    labels = [label(n, (n + 10) * spacing, str(y[n]), stream=owners[n]) for n in range(0, count, 3)]
    return events, labels, y


def test_it_abstains_until_two_classes_are_known_and_shows_no_class_early():
    rig = Rig()
    events = [event(n, n * 10, [n], fields={"n": str(n)}) for n in range(3)]
    rig.feed(events, [label(0, 5, "x"), label(1, 15, "y")])
    first, second, third = rig.out["predictions"]
    assert (first["label"], first["confidence"], first["probabilities"]) == (None, None, {})
    assert (second["label"], second["probabilities"]) == (None, {"x": 1.0})
    assert set(third["probabilities"]) == {"x", "y"}
    assert [p["model_version"] for p in (first, second, third)] == [0, 1, 2]
    assert third["fields"] == {"n": "2"}


def test_each_stream_has_its_own_model_and_budget():
    rig = Rig(queries={"budget": "1/10"})
    events = [event(n, n, [n] * len(s), stream=s) for n in range(30) for s in ("a", "bb")]
    rig.feed(events, [label(0, 1, f"only {s}", stream=s) for s in ("a", "bb")])
    last = {p["stream"]: p["probabilities"] for p in rig.out["predictions"]}
    assert last == {"a": {"only a": 1.0}, "bb": {"only bb": 1.0}}
    assert Counter(query["stream"] for query in rig.out["queries"]) == {"a": 3, "bb": 3}


def test_an_answer_is_learned_after_the_window_until_the_query_expires():
    rig = Rig(queries=ASK_ALL, join={"window": "1s", "max_label_lag": "1s"})
    rig.feed([event("a", 0, stream="s"), event("b", 0, stream="s")])
    rig.feed([event(n, DAY) for n in range(600)], wait=DAY)
    rig.checkpoint()
    rig.crash()
    rig.feed(answers=[label("a", 6 * DAY)], wait=5 * DAY)  # it names no stream
    rig.feed(answers=[label("b", 8 * DAY, stream="s")], wait=DAY + HOUR)
    assert rig.learned("s") == 1
    assert reasons(rig) == [("a", "answered"), ("b", "expired")]


def test_a_query_expires_while_nothing_arrives():
    rig = Rig(queries=ASK_ALL | {"expiry": "10s"})
    rig.feed([event("a", 0)])
    rig.idle(wait=11_000)
    assert reasons(rig) == [("a", "expired")]


@pytest.mark.parametrize("order", ["answer first", "label first", "together"])
def test_only_the_first_label_or_answer_is_learned(order):
    rig = Rig(queries=ASK_ALL)
    rig.feed([event("a", 0)])
    rig.idle()
    answers, labels = {"answers": [label("a", 1)] * 2}, {"labels": [label("a", 1)]}
    steps = {"answer first": [answers, labels], "label first": [labels, answers]}
    for step in steps.get(order, [answers | labels]):
        rig.feed(**step)
        rig.checkpoint()
        rig.crash()
    assert rig.learned() == 1
    assert reasons(rig) == [("a", "labelled" if order == "label first" else "answered")]


def test_an_answer_that_nobody_asked_for_is_counted_and_not_learned():
    rig = Rig(queries={"budget": "0/1"})
    rig.feed([event("a", 0)])
    rig.feed(answers=[label("a", 1)])
    assert (rig.learned(), rig.counts["answers_unasked"]) == (0, 1)


def test_an_answer_with_no_stream_is_refused_if_several_asked():
    rig = Rig(queries=ASK_ALL)
    rig.feed([event("a", 0, stream="s"), event("a", 0, stream="t")])
    rig.feed(answers=[label("a", 1), label("a", 1, stream="t")])
    assert (rig.learned("s"), rig.learned("t"), len(rig.causes)) == (0, 1, 1)


def test_open_queries_are_capped_oldest_out_first():
    rig = Rig(queries=ASK_ALL | {"max_open": 2})
    rig.feed([event(n, n) for n in range(4)])
    assert reasons(rig) == [("0", "withdrawn"), ("1", "withdrawn")]


def test_memory_asks_about_an_event_from_before_a_restart():
    rig = Rig(queries={"budget": "1/20", "strategy": "memory"})
    for n in range(60):
        rig.feed([event(n, n, [n * 37 % 11], fields={"n": str(n)})])
        rig.checkpoint()
        rig.crash()
    asked = [(int(q["id"]), q["features"], q["fields"]) for q in rig.out["queries"]]
    assert [n // 20 for n, _, _ in asked] == [0, 1, 2]
    assert asked == [(n, [n * 37 % 11], {"n": str(n)}) for n, _, _ in asked]


def test_a_wrong_first_record_does_not_condemn_a_slow_stream():
    rig = Rig(queries=ASK_ALL)
    rig.feed([event("bad", 0, [1, 2, 3])])
    for n in range(1, 4):
        rig.feed([event(n, n * 10)], [label(n, n * 10 + 1)])
    assert [list(p["probabilities"]) for p in rig.out["predictions"]] == [[], [], ["yes"], ["yes"]]
    assert reasons(rig)[0] == ("bad", "withdrawn")


def test_a_wrong_first_record_in_a_backlog_is_refused():
    rig = Rig()
    rig.feed([event("bad", 0, [1, 2, 3])], behind=["features"])
    rig.feed([event(n, n) for n in range(1, 4)])
    assert (len(rig.out["predictions"]), rig.causes) == (3, ["it has 3 features, not 2"])


def test_live_accuracy_scores_what_was_published():
    events, labels, y = blobs(900)
    rig = Rig()
    for start in range(0, 900, 100):
        rig.feed(events[start : start + 100])
        rig.feed(labels=labels[max(start - 100, 0) // 3 : start // 3])
        rig.checkpoint() if start % 200 else rig.crash()
    scored = {id_ for _, id_, _, _ in rig.joined}
    right = sum(
        p["label"] == str(y[int(p["id"])]) for p in rig.out["predictions"] if p["id"] in scored
    )
    values = rig.model().values()
    assert (values["labels_right"], values["labels_scored"]) == (right, len(scored))
    assert 0 < right < len(scored)


def test_a_week_of_backlog_predicts_as_the_live_run_did():
    spacing = 7 * DAY // 1500
    events, labels, _ = blobs(1500, spacing=spacing)
    live, backlog = (Rig(join={"window": "2h"}, learner={"kind": "parsnet"}) for _ in range(2))
    for start in range(0, 1500, 30):
        times = range(events[start]["timestamp"], events[start]["timestamp"] + 30 * spacing)
        live.feed(events[start : start + 30], [x for x in labels if x["timestamp"] in times])
    backlog.feed(labels=labels, behind=["features"])
    backlog.checkpoint()
    for start in range(0, 1500, 500):
        backlog.feed(events[start : start + 500], behind=["features"] * (start < 1000))
    assert backlog.out["predictions"] == live.out["predictions"]


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["mpart", "parsnet"]),
    strategy=st.sampled_from(["explorer", "memory", "random"]),
)
def test_restarts_change_nothing(seed, kind, strategy):
    events, labels, y = blobs(600, streams=("a", "b"), seed=seed)
    queries = {"budget": "2/25", "strategy": strategy}
    calm, troubled = (Rig(learner={"kind": kind}, queries=queries) for _ in range(2))
    rng = random.Random(seed)
    for start in range(0, 600, 60):
        for rig in (calm, troubled):
            asked = rig.out["queries"][-6:-3]
            answers = [label(q["id"], start, str(y[int(q["id"])])) for q in asked]
            rig.feed(events[start : start + 60], labels[start // 3 : start // 3 + 20], answers)
        rng.choice([troubled.checkpoint, troubled.crash])()
    assert troubled.out == calm.out
    for stream in "ab":
        assert troubled.model(stream).active.to_bytes() == calm.model(stream).active.to_bytes()


def test_a_replay_that_would_ask_differently_keeps_to_the_committed_queries():
    queries = {"budget": "1/50", "strategy": "random"}
    for seed in range(1, 6):
        rig = Rig(queries=queries)
        for start in range(0, 125, 25):
            rig.feed([event(n, n, [n]) for n in range(start, start + 25)])
        # Another seed stands for another CPU, whose scores differ in their last bits.
        rig.settings = Settings.of(queries=queries, learner={"kind": "mpart", "seed": seed})
        rig.crash()
        rig.feed([event(n, n, [n]) for n in range(125, 200)])
        assert max(Counter(int(q["id"]) // 50 for q in rig.out["queries"]).values()) == 1
        rig.feed(answers=[label(q["id"], 200) for q in rig.out["queries"]])
        assert rig.learned() == len(rig.out["queries"])


def test_an_idle_model_costs_no_checkpoint_traffic():
    rig = Rig()
    rig.feed([event(0, 0, stream="busy"), event(0, 0, stream="idle")])
    rig.checkpoint()
    rig.idle(wait=HOUR)
    assert rig.learn.checkpoint() == []
    rig.feed([event(1, 1, stream="busy")])
    written = [key for key, _ in rig.learn.checkpoint()]
    assert any("busy" in key for key in written)
    assert not any("idle" in key for key in written)


def test_a_model_file_with_numbered_classes_goes_on_learning_from_text_labels(tmp_path):
    MPART().partial_fit([[0, 0], [9, 9]], [0, 1]).save(file := tmp_path / "model")
    rig = Rig(learner={"start_from": file})
    rig.feed(
        [event("a", 0, [9, 9]), event("b", 2, [0, 0]), event("c", 3, [1])], [label("a", 1, "1")]
    )
    assert [p["label"] for p in rig.out["predictions"]] == ["1", "0"]
    assert rig.model().active.classes == ["0", "1"]
    assert rig.causes == ["it has 1 features, not 2"]


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"learner": {"kind": "parsnet"}}, "holds a MPART"),
        ({"learner": {"keep_rows": False}}, "keep_rows=True"),
        ({"learner": {}, "features": {"count": 5}}, "features.count has 5"),
    ],
)
def test_a_model_file_that_contradicts_the_settings_is_refused(tmp_path, sections, cause):
    MPART().partial_fit([[0, 0]], [0]).save(file := tmp_path / "model")
    with pytest.raises(Refusal, match=cause):
        Rig(**sections | {"learner": sections["learner"] | {"start_from": file}})


def test_a_model_files_mark_for_no_label_is_an_ordinary_class(tmp_path):
    MPART(missing_label="unknown").partial_fit([[0, 0]], ["x"]).save(file := tmp_path / "model")
    rig = Rig(learner={"start_from": file})
    rig.feed([event("a", 0)], [label("a", 0, "unknown")])
    assert rig.model().active.classes == ["x", "unknown"]


def test_a_reused_id_is_not_asked_about_while_its_query_is_open():
    rig = Rig(queries=ASK_ALL)
    rig.feed([event("a", 0, [1, 1])])
    rig.feed([event("a", 2 * HOUR, [9, 9])])
    assert [query["features"] for query in rig.out["queries"]] == [[1, 1]]


def test_a_model_that_starts_again_does_not_get_its_budget_again():
    rig = Rig(queries={"budget": "1/3", "strategy": "memory"})
    for n, width in enumerate([2] * 3 + [3] * 5):
        rig.feed([event(n, n, [n] * width)])
    assert len(rig.out["queries"]) == 1
