"""The join against a brute-force one, over random orders, delays, duplicates and restarts."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.stages.batch import LABEL
from pipeline.stages.join import index, ledger, sequencer
from tests.support.records import NOW
from tests.support.stages import Rig, event, label

WINDOW = 50
JOIN = {"window": f"{WINDOW}ms", "grace": "0ms", "max_label_lag": "10s"}


@pytest.fixture(autouse=True, scope="module")
def small_parts():
    """So that a few rows fill pages, outgrow the index and overflow a release."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "PAGE", 4)
        patch.setattr(ledger, "_EDGES_BYTES", 20)
        patch.setattr(index, "MIN_SLOTS", 8)
        patch.setattr(index, "CHUNK", 4)
        patch.setattr(sequencer, "MAX_RELEASE_BYTES", 300)
        yield


def make_inputs(rng, count):
    events, labels = [], []
    for number in range(count):
        time, stream = rng.randrange(600), rng.choice([None, "a", "b"])
        id_ = f"{number // 2}" if stream == "a" and number % 2 else f"{stream}{number}"
        events.append(event(id_, time, [number], stream=stream))
        if rng.random() < 0.2:
            events.append(event(id_, time + rng.randrange(1, WINDOW), [-1], stream=stream))
        for _ in range(rng.choice([0, 1, 1, 2])):
            delay = rng.choice([WINDOW, -WINDOW, WINDOW + 1, rng.randint(-80, 80)])
            labels.append(label(id_, time + delay, f"class{number % 5}", stream=stream))
    return events, labels + [label(f"stray{n}", rng.randrange(600)) for n in range(3)]


def brute_force(events, labels):
    firsts = {}
    for found in sorted(events, key=lambda e: e["timestamp"]):
        firsts.setdefault((found["stream"], found["id"]), found)
    return {
        (*key, found["label"], first["features"][0])
        for key, first in firsts.items()
        for found in labels
        if (found.get("stream"), found["id"]) == key
        and abs(found["timestamp"] - first["timestamp"]) <= WINDOW
    }


def drain(rng, rig, events, labels, partitions):
    """Reads a backlog in a random order, each partition in time order."""
    logs = {(role, n): [] for role in ("features", "labels") for n in range(partitions)}
    for role, records in (("features", events), ("labels", labels)):
        for record in sorted(records, key=lambda r: r["timestamp"]):
            logs[role, rng.randrange(partitions)].append(record)
    while unread := [source for source, log in logs.items() if log]:
        role, number = source = rng.choice(unread)
        size = rng.randint(1, 12)
        taken, logs[source] = logs[source][:size], logs[source][size:]
        rig.feed(**{role: taken}, partition=number, behind=[s for s in logs if logs[s]], wait=1)
        if rng.random() < 0.25:
            rig.checkpoint()
        if rng.random() < 0.25:
            rig.crash()
    rig.idle()


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 60), partitions=st.integers(1, 3))
def test_a_backlog_joins_as_brute_force_does(seed, count, partitions):
    rng = random.Random(seed)
    events, labels = make_inputs(rng, count)
    rig = Rig(partitions, learn=False, join=JOIN)
    drain(rng, rig, events, labels, partitions)

    joined = [(*rest, features[0]) for *rest, features in rig.joined]
    assert Counter(joined) == Counter(brute_force(events, labels))
    predicted = [row for row in rig.samples if row["kind"] != LABEL]
    assert [row["timestamp"] for row in predicted] == sorted(e["timestamp"] for e in events)
    assert len(rig.new_events) == count

    seen = set()  # no label comes before its event, or before an event that is older than it
    for at, row in enumerate(rig.samples):
        if row["kind"] != LABEL:
            seen.add(row["serial"])
            continue
        assert row["serial"] in seen
        later = [r["timestamp"] for r in rig.samples[at:] if r["kind"] != LABEL]
        assert row["timestamp"] <= min(later, default=NOW + 10**6)


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 40))
def test_live_input_in_any_order_joins_as_brute_force_does(seed, count):
    rng = random.Random(seed)
    events, labels = make_inputs(rng, count)
    events = [e for e in events if e["features"] != [-1]]  # which copy is first would be chance
    labels = list({(found.get("stream"), found["id"]): found for found in labels}.values())
    rig = Rig(learn=False, join=JOIN | {"grace": "1s"})
    arrivals = [("features", e) for e in events * 2] + [("labels", x) for x in labels * 2]
    rng.shuffle(arrivals)
    for role, record in arrivals:
        rig.feed(**{role: [record]}, wait=rng.choice([0, 0, 0, 1500]))
        if rng.random() < 0.1:
            rig.checkpoint()
        if rng.random() < 0.1:
            rig.crash()
    rig.idle()

    joined = [(*rest, features[0]) for *rest, features in rig.joined]
    assert Counter(joined) == Counter(brute_force(events, labels))
    assert len(rig.new_events) == count
