"""A labels topic that reports only positives, with `labels.silence` and without."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.settings import Settings
from pipeline.stages.batch import EVENT, LABEL
from pipeline.stages.join import deferral, ledger
from tests.support.records import NOW
from tests.support.stages import Rig, event, label

JOIN = {"window": "50ms", "grace": "0ms", "max_label_lag": "1s"}
SILENCE = {"silence": "ok"}


def taught(rig):
    """Each label that the join gave, with its event's first feature."""
    return [(value, features[0]) for _, _, value, features in rig.joined]


def pass_time(rig, time):
    rig.feed([event(f"later{time}-{n}", time, [-1]) for n in range(3)])


def test_a_stalled_producer_turns_no_positive_into_a_negative():
    rig = Rig(learn=False, join=JOIN, labels=SILENCE)
    rig.feed([event(n, n, [n]) for n in range(3)])
    pass_time(rig, 1040)
    rig.feed(labels=[label("another producer's", 1040, "fraud")] * 3, wait=60_000)
    rig.feed(labels=[label(1, 51, "fraud")])
    assert not taught(rig)
    pass_time(rig, 1060)
    assert taught(rig) == [("ok", 0), ("fraud", 1), ("ok", 2)]
    assert (rig.counts["events_silent"], rig.counts["labels_joined"]) == (2, 1)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_each_event_is_taught_once_with_its_last_label_whatever_crashes(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "PAGE", 4)
        patch.setattr(ledger, "_EDGES_BYTES", 20)
        patch.setattr(deferral, "MAX_RELEASE_BYTES", 300)
        rng, rig = random.Random(seed), Rig(learn=False, join=JOIN, labels=SILENCE)
        expected, labels, time = {}, [], 0
        for step in range(12):
            events, time = [], time + rng.choice([200, 200, 900])
            for id_ in rng.sample(range(10), rng.randrange(10)):  # ids are used again
                stamp, number = time + rng.choice([0, 0, 7, 30]), 10 * step + id_
                events += [event(id_, stamp, [number], stream="ab"[id_ % 2])] * rng.randint(1, 2)
                values = rng.choices(["fraud", "ok", "chargeback"], k=rng.choice([0, 0, 1, 2]))
                labels += [label(id_, stamp + 25 * n, y) for n, y in enumerate(values, 1)]
                expected[number] = values[-1] if values else "ok"
            rig.feed(events, labels)
            labels = []
            rig.idle()
            rng.choice([rig.checkpoint, rig.crash, int])()
        pass_time(rig, time + 2000)
        assert Counter(taught(rig)) == Counter((y, number) for number, y in expected.items())
        assert len(rig.join.store.names("entries/")) <= 12  # of some 40


@pytest.mark.parametrize("size", [1, 7, 400])
def test_a_backlog_closes_windows_where_a_live_run_does(size):
    rig = Rig(learn=False, join=JOIN | {"max_label_lag": "0s"}, labels=SILENCE)
    for start in range(0, 400, size):
        rig.feed([event(n, n, [n]) for n in range(start, min(start + size, 400))])
    seen = np.cumsum([row["kind"] == EVENT for row in rig.samples])
    assert seen[[row["kind"] == LABEL for row in rig.samples]].tolist() == list(range(54, 401))


def test_switching_silence_on_or_off_loses_no_label_and_teaches_none_twice():
    rig = Rig(learn=False, join=JOIN)
    for start, labels in ((0, {}), (10, SILENCE), (20, {})):
        rig.checkpoint()
        rig.settings = Settings.of(join=JOIN, labels=labels, learner={"kind": "mpart"})
        rig.crash()
        rig.feed([event(n, n, [n]) for n in (start, start + 1)], [label(start, start, "fraud")])
    pass_time(rig, 2000)
    assert sorted(taught(rig)) == [("fraud", 0), ("fraud", 10), ("fraud", 20)]


def test_silence_does_not_replace_an_answer():
    rig = Rig(join=JOIN, labels=SILENCE, queries={"budget": "1/1"})
    rig.feed([event("a", 0, [0]), event("b", 0, [9])])
    rig.feed(answers=[label("a", 5, "fraud")])
    pass_time(rig, 2000)
    assert rig.model().active.model.predict([[0], [9]]).tolist() == ["fraud", "ok"]
    assert rig.learned() == 2


def with_reports(rig, answers_from):
    """3% fraud, all of it reported. Returns the last events' flags, and their truth."""
    rng = np.random.default_rng(0)
    fraud = rng.random(16_000) < 0.03
    X = rng.normal(size=(len(fraud), 4)) + 2.5 * fraud[:, None]
    for start in range(0, len(fraud), 200):
        rows, asked = range(start, start + 200), rig.out.pop("queries", [])
        answers = [label(q["id"], start, ["ok", "fraud"][int(fraud[int(q["id"])])]) for q in asked]
        reports = [label(n, n + 1, "fraud") for n in rows if fraud[n]]
        rig.feed([event(n, n, X[n]) for n in rows], reports, answers * (start >= answers_from))
    flagged = np.array([p["label"] == "fraud" for p in rig.out["predictions"]])
    return flagged[-4000:], fraud[-4000:]


def test_a_model_that_knows_one_class_publishes_none():
    rig = Rig()
    with_reports(rig, answers_from=NOW)
    assert {(p["label"], p["confidence"]) for p in rig.out["predictions"]} == {(None, None)}
    assert rig.learned() > 400 and not rig.model().counts["labels_right"]


@pytest.mark.parametrize("kind", ["parsnet", "mpart"])
@pytest.mark.parametrize("answers_from", [0, 6000])
def test_reports_do_not_swamp_the_answers(kind, answers_from):
    rig = Rig(learner={"kind": kind}, queries={"budget": "1/100"})
    flagged, fraud = with_reports(rig, answers_from)
    assert flagged.mean() < 0.06 and flagged[fraud].mean() > 0.7
    assert rig.model().counts["labels_withheld"] > 100
    versions = [p["model_version"] for p in rig.out["predictions"]]
    assert versions == sorted(versions)


def test_labels_are_all_taught_again_once_they_name_a_second_class():
    rig = Rig(queries={"budget": "1/100"})
    with_reports(rig, answers_from=0)
    rig.checkpoint()
    rig.crash()
    before, rows = rig.learned(), range(20_000, 20_030)
    labels = [label(n, n, ["ok", "fraud"][n % 2]) for n in rows]
    rig.feed([event(n, n, [3.0 * (n % 2)] * 4) for n in rows], labels)
    assert rig.learned() == before + 30
