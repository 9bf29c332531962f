"""No count of streams, classes or waiting labels makes a step or a worker outgrow its bounds."""

import gc
import weakref

import numpy as np
import pytest

from pipeline.stages.batch import Batch
from pipeline.stages.join import stage as join_stage
from pipeline.stages.join.sequencer import MAX_RELEASE_BYTES
from pipeline.stages.learn import cache
from tests.support.stages import Rig, event, label


def visit(rig, streams, rounds, width=40, crashes=False):
    """Each round gives every stream some events, labels and answers."""
    random = np.random.default_rng(0)
    for turn in range(rounds):
        numbers = range(turn * streams * 8, (turn + 1) * streams * 8)
        events = [event(n, n, random.random(width), stream=f"s{n % streams}") for n in numbers]
        labels = [label(n, n, str(n % 3), stream=f"s{n % streams}") for n in numbers[::5]]
        answers = [label(q["id"], numbers[0], "0") for q in rig.out["queries"][-9:]]
        rig.feed(events, labels, answers)
        if crashes:
            (rig.checkpoint, rig.crash)[turn % 2]()


@pytest.mark.parametrize(("kind", "strategy"), [("parsnet", "explorer"), ("mpart", "memory")])
def test_models_that_leave_memory_come_back_bit_for_bit(kind, strategy):
    queries = {"budget": "1/10", "strategy": strategy}
    roomy, tight = (
        Rig(learner={"kind": kind, "memory_mb": mb}, queries=queries) for mb in (999, 1)
    )
    visit(roomy, streams=24, rounds=5)
    visit(tight, streams=24, rounds=5, crashes=True)
    assert len(tight.model().learners) < 24 == len(roomy.model().learners)
    assert tight.out == roomy.out
    for stream in (f"s{n}" for n in range(24)):
        assert tight.model(stream).values() == roomy.model(stream).values()
        assert tight.model(stream).active.to_bytes() == roomy.model(stream).active.to_bytes()


def test_models_keep_to_their_memory_and_are_freed_without_the_collector():
    rig = Rig(learner={"kind": "parsnet", "memory_mb": 20})
    visit(rig, streams=1, rounds=1, width=784)
    first = weakref.ref(rig.model("s0").active.model._feed.engine.state.context.memory.rows)
    gc.disable()
    try:
        for n in range(2 * cache.FAVOURED):
            rig.feed([event(f"later{n}", 9, [1.0] * 784, stream=f"later{n}")])
            assert 0 < rig.model().learners.bytes <= 20e6
        while len(rig.model().learners):
            rig.model().learners.evict()
        assert first() is None
    finally:
        gc.enable()


def test_a_few_models_too_many_do_not_make_every_one_load_each_time(monkeypatch):
    rig, loads = Rig(learner={"memory_mb": 1}), []
    visit(rig, streams=40, rounds=2, width=2)
    assert 25 < len(rig.model().learners) < 40
    load = cache.LearnerCache._load
    monkeypatch.setattr(cache.LearnerCache, "_load", lambda *a: loads.append(a) or load(*a))
    for turn in range(5):
        rig.feed([event(f"{turn}-{n}", 999, stream=f"s{n}") for n in range(40)])
    assert len(loads) < 5 * 40 / 2


def test_a_model_that_stays_idle_leaves_memory_even_if_there_is_room(monkeypatch):
    rig = Rig()
    visit(rig, streams=2, rounds=1)
    rig.checkpoint()
    assert len(rig.model().learners) == 2
    monkeypatch.setattr(cache, "IDLE_SECONDS", 0)
    assert rig.learn.checkpoint() == [] and len(rig.model().learners) == 0
    assert [m["values"]["model_labels"] for m in rig.learn.stage.models.metrics(None)] == [2, 2]
    assert len(rig.model().learners) == 0  # its figures need no loading


def test_a_checkpoint_of_many_streams_holds_only_those_that_changed():
    join = Rig(learn=False, features={"count": 2})
    join.feed([event(n, n, stream=f"s{n}") for n in range(5000)])
    join.checkpoint()
    join.feed([event("a", 5000, stream="s0")], [label("a", 5000, stream="s0")])
    assert sum("streams" in key for key, value in join.join.checkpoint() if value) == 1
    join.crash()
    assert join.counts["streams"] == 5000


def steps_of(rig):
    return [Batch.from_bytes(value).rows for value in rig.learn.log]


def test_a_step_of_many_classes_has_little_output():
    rig, names = Rig(), [f"a class with quite a long name, {n}" for n in range(256)]
    labels = [label(n, 0, name) for n, name in enumerate(names)]
    rig.feed([event(n, 0, [n, 1]) for n in range(256)], labels)
    rig.feed([event(f"later{n}", 1) for n in range(1000)])
    assert len(rig.out["predictions"]) == 1256
    assert max(map(len, steps_of(rig))) * len("".join(names)) < join_stage.STEP_OUTPUT_BYTES


def test_a_step_visits_only_so_many_models(monkeypatch):
    monkeypatch.setattr(join_stage, "STEP_MODELS", 10)
    rig = Rig()
    rig.feed([event(n, n, stream=f"s{n % 25}") for n in range(100)])
    assert [len(rows) for rows in steps_of(rig)] == [10] * 10


def test_a_flood_of_labels_for_wide_events_is_joined_a_little_at_a_time():
    join, sizes = Rig(learn=False), []
    join.feed([event(n, n, [0.5] * 4000) for n in range(3000)])
    process = join.join.process

    def measured(batch):
        output = process(batch)
        sizes.append(sum(piece.rows.nbytes for _, piece in output.samples))
        return output

    join.join.process = measured
    join.feed(labels=[label(n, n) for n in range(3000)])
    join.idle()
    assert join.counts["labels_joined"] == 3000
    assert len(sizes) < 7 and max(sizes) < 1.1 * MAX_RELEASE_BYTES
