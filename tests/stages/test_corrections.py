"""The later label or answer wins, and a class has one spelling."""

import random
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.settings import DAY
from pipeline.stages.batch import LABEL, RETRACT
from pipeline.stages.packing import unpack
from tests.support.records import NOW
from tests.support.stages import Rig, event, label

ASK_ALL = {"budget": "1/1"}


def taught(rig):
    kinds = {LABEL: "+", RETRACT: "-"}
    return [kinds[row["kind"]] + row["label"] for row in rig.samples if row["kind"] in kinds]


def scores(rig):
    return next(m["values"] for m in rig.learn.stage.metrics() if m["source"] == "scores")


@pytest.mark.parametrize("first", [-1, 1])
def test_a_later_label_retracts_the_first_with_its_events_features(first):
    rig = Rig(learn=False)
    rig.feed([event("a", 0, [7])], [label("a", first, "ok")])
    rig.idle()
    rig.checkpoint()
    rig.crash()
    rig.feed(labels=[label("a", 5, "fraud")], wait=2000)
    rig.feed(labels=[label("a", first, "ok")])  # sent again
    assert taught(rig) == ["+ok", "-ok", "+fraud"]
    assert rig.joined[-1] == (None, "a", "fraud", [7])
    names = "labels_joined", "labels_conflicting", "labels_corrected"
    assert [rig.counts[name] for name in names] == [1, 2, 1]


def test_a_correction_that_is_refused_leaves_the_label_before_it():
    rig = Rig(learn=False, learner={"max_classes": 2})
    rig.feed([event("a", 0), event("b", 0)], [label("a", 1, "x"), label("b", 1, "y")], wait=1)
    rig.feed(labels=[label("a", 2, "z"), label("b", 2, "z"), label("b", 3, "x")], wait=2000)
    rig.feed(labels=[label("a", 4, "y")])
    assert taught(rig) == ["+x", "+y", "-y", "+x", "-x", "+y"]
    assert len(rig.causes) == 2 and rig.counts["labels_corrected"] == 2


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_in_any_order_what_stands_is_the_latest_label(seed):
    rng, rig = random.Random(seed), Rig(learn=False, learner={"max_classes": 3})
    rig.feed([event(n, -9) for n in "xyz"], [label(n, -8, n) for n in "xyz"])
    times = rng.sample(range(-5, 500), 24)
    labels = [label(rng.randrange(5), time, rng.choice("xyzXY?")) for time in times]
    arrivals = [("labels", one) for one in labels + labels[:6]]
    arrivals += [("features", event(n, 0, [n, n])) for n in range(5)]
    for role, record in rng.sample(arrivals, len(arrivals)):
        rig.feed(**{role: [record]}, wait=rng.choice([0, 1500]))
        rng.choice([rig.checkpoint, rig.crash, *[int] * 6])()
    rig.idle()

    standing = {}
    for row in rig.samples:
        if row["kind"] == RETRACT:
            assert standing.pop(row["id"]) == row["label"]
        elif row["kind"] == LABEL:
            assert row["id"] not in standing
            standing[row["id"]] = row["label"]
    in_time = sorted((one for one in labels if one["label"] != "?"), key=lambda y: y["timestamp"])
    assert standing == {n: n for n in "xyz"} | {one["id"]: one["label"].lower() for one in in_time}


@pytest.mark.parametrize("kind", ["parsnet", "mpart"])
def test_ok_then_fraud_teaches_fraud_and_is_scored_as_fraud(kind):
    rng, rig = random.Random(0), Rig(learner={"kind": kind})
    truth = [rng.choice(["ok", "fraud"]) for _ in range(3000)]
    events = [
        event(n, n, [rng.gauss(5 * (y == "ok"), 1), rng.random()]) for n, y in enumerate(truth)
    ]
    labels = [label(n, n + 2, "ok") for n in range(3000)]
    labels += [label(n, n + 20, y) for n, y in enumerate(truth) if y == "fraud"]
    rig.feed(events, labels)
    rig.idle()
    right = [p["label"] == y for p, y in zip(rig.out["predictions"], truth, strict=True)]
    assert sum(right[1000:]) / 2000 > 0.95
    counts = rig.model().counts
    assert (counts["labels_right"], counts["labels_scored"]) == (sum(right), 3000)
    assert scores(rig)["labels/labelled/fraud"] == pytest.approx(truth.count("fraud"), rel=0.01)


def provisionally(rig, events, late, size=100):
    """Every event is labelled ok, and about half are corrected. Returns each one's truth."""
    truth = random.Random(0).choices(["ok", "fraud"], k=len(events))
    for start in range(0, len(events) + late, size):
        rows = range(start, min(start + size, len(events)))
        labels = [label(n, n + 1, "ok") for n in rows]
        due = range(max(start - late, 0), min(start + size - late, len(events)))
        labels += [label(n, n + late, "fraud") for n in due if truth[n] == "fraud"]
        rig.feed([events[n](truth[n]) for n in rows], sorted(labels, key=lambda y: y["timestamp"]))
    return truth


@pytest.mark.parametrize("late", [50, 500])
def test_provisional_labels_wait_for_their_corrections(late):
    """Taught at once, they would show that the latest hours are all ok."""

    def order(n, truth):
        shop = f"s{n * 7 % 20 * 2 + (truth == 'ok')}"
        return event(n, n, [n % 3], categories={"shop": shop}, times={"at": 900_000 * n})

    rig = Rig(learner={"kind": "parsnet"})
    truth = provisionally(rig, [partial(order, n) for n in range(5000)], late)
    right = [p["label"] == y for p, y in zip(rig.out["predictions"], truth, strict=True)]
    assert sum(right[3000:]) / 2000 > 0.95
    rig.idle()
    assert rig.model().counts["labels_scored"] == 5000


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_waiting_loses_no_label_and_teaches_none_before_its_time(seed):
    rng, rig, expected, labels = random.Random(seed), Rig(learn=False), {}, []
    for n in range(400):
        values = rng.choice([[], ["ok"], ["ok"], ["ok", "fraud"], ["ok", "fraud", "ok"]])
        times = sorted(rng.sample(range(n, n + rng.choice([10, 40, 150])), len(values)))
        labels += [label(n, time, y) for time, y in zip(times, values, strict=True)]
        expected |= {n: (values[-1], times[-1])} if values else {}
    for start in range(0, 600, 40):
        due = [y for y in labels if start <= y["timestamp"] - NOW < start + 40]
        rig.feed([event(n, n, [n]) for n in range(start, start + 40)], due)
        rng.choice([rig.checkpoint, rig.crash, int])()
    rig.idle()

    standing, now = {}, 0
    for row in rig.samples:
        n = int(unpack(row["features"])["features"][0])
        if row["kind"] == RETRACT:
            assert standing.pop(n)[0] == row["label"]
        elif row["kind"] == LABEL:
            assert n not in standing
            standing[n] = row["label"], now
        else:
            now = n
    assert {n: y for n, (y, _) in standing.items()} == {n: y for n, (y, _) in expected.items()}
    firsts = {int(y["id"]): y["timestamp"] - NOW for y in reversed(labels)}
    assert all(at >= firsts[n] for n, (_, at) in standing.items())
    assert sum(row["kind"] == RETRACT for row in rig.samples) < rig.counts["labels_corrected"] / 2


def answered(**queries):
    """Two classes are known, and then an event is asked about and answered wrongly."""
    rig = Rig(queries=ASK_ALL | queries)
    rig.feed([event("c", 0, [0]), event("d", 0, [9])], [label("c", 0, "cat"), label("d", 0, "dog")])
    rig.feed([event("e", 5, [3])])
    rig.feed(answers=[label("e", 10, "dog")])
    return rig


def class_of_e(rig):
    return rig.model().active.model.predict([[3]])[0]


def test_a_corrected_answer_replaces_the_first_even_after_a_crash():
    rig = answered()
    assert class_of_e(rig) == "dog"
    rig.checkpoint()
    rig.crash()
    rig.feed(answers=[label("e", 20, "CAT"), label("e", 10, "dog")], wait=DAY - 60_000)
    assert class_of_e(rig) == "cat" and rig.learned() == 4
    counts = rig.model().counts
    assert [counts[f"answers_{end}"] for end in ("corrected", "right", "ignored")] == [1, 1, 1]
    assert [c["reason"] for c in rig.out["closures"] if c["id"] == "e"] == ["answered"]
    assert scores(rig)["answers/right/cat"] == 1


def test_an_answer_is_final_once_the_correction_window_has_passed():
    rig = answered(correction_window="1h")
    rig.idle(wait=3_700_000)
    rig.feed(answers=[label("e", 20, "cat")])
    assert class_of_e(rig) == "dog" and rig.counts["answers_unasked"] == 1
    assert not rig.learn.store.names("closed/")


@pytest.mark.parametrize(("value", "learned"), [("dog", 3), ("cat", 4)])
def test_a_label_after_an_answer_is_learned_if_it_differs(value, learned):
    rig = answered()
    rig.feed(labels=[label("e", 30, value)], wait=2000)
    rig.feed(answers=[label("e", 40, "eel")])
    assert (class_of_e(rig), rig.learned()) == (value, learned)


def test_topics_spell_a_class_as_it_first_came_and_blanks_are_none():
    rig, values = Rig(queries=ASK_ALL), ["GOOD", "good", "1.0", "1", "NaN", "?", " "]
    rig.feed([event(n, 0, [n]) for n in range(8)])
    rig.feed(labels=[label(n, 1, value) for n, value in enumerate(values)], wait=2000)
    rig.feed(labels=[label(0, 2, "Good")], answers=[label(7, 2, "NA"), label(7, 3, "gOOd")])
    assert (rig.model().active.classes, rig.learned()) == (["GOOD", "1.0"], 5)
    assert ["means no label" in cause for cause in rig.causes] == [True] * 4
    assert rig.counts["labels_duplicate"] == 1
    assert {letter["timestamp"] for letter in rig.out["dead_letters"]} == {rig.wall}


def test_a_listed_class_gives_the_spelling_and_may_look_blank():
    rig = Rig(labels={"classes": ["NA", "EU"]})
    rig.feed([event(n, 0, [n]) for n in range(2)], [label(0, 0, "eu"), label(1, 0, "na")])
    assert rig.model().active.classes == ["EU", "NA"] and not rig.causes
