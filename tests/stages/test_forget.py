"""What is forgotten is gone from all that the stages store."""

from base64 import b64encode

import numpy as np
import pytest

from pipeline.settings import DAY, HOUR
from pipeline.stages.learn.cache import unpacked
from tests.support.line import Line
from tests.support.stages import event, label

SECRET = np.float32([1.2345678, -0.7654321, 0.1357913, 4.2468024])
ASK_ALL = {"budget": "1/1"}


def traces(line, *marks):
    """The names of the stored values that hold one of these."""
    marks = [mark.encode() if isinstance(mark, str) else mark for mark in marks]
    values = {key: unpacked(value) for key, value in line.stored().items()}
    found = (key for key, value in values.items() if any(mark in value for mark in marks))
    return {key.split("@")[0].split("/")[0] for key in found}


def of_secret(line):
    return traces(line, SECRET.tobytes(), b64encode(SECRET.tobytes()), "customer-7")


def with_secret(line, stream=None):
    secret = event("customer-7", line.sent, SECRET, stream=stream)
    line.feed([secret], [label("customer-7", line.sent, "good", stream=stream)])


def test_an_event_is_erased_from_the_window_the_models_and_their_snapshots():
    line = Line(learner={"kind": "parsnet"}, challenger={})
    line.run(600)
    with_secret(line)
    line.run(600)
    line.control("snapshot", name="kept")
    assert of_secret(line) >= {"payloads", "model", "snapshot", "challenger"}
    assert line.control("forget", ids=["customer-7"]) == 1
    assert not of_secret(line)
    line.control("rollback", name="kept")
    assert line.run(500) > 0.97 and not of_secret(line)
    assert traces(line, np.float32(line.truth["602"][0]).tobytes()) >= {"payloads", "model"}


def test_a_stored_row_is_found_long_after_its_window_has_closed():
    line = Line(learner={"kind": "parsnet"}, join={"window": "1s", "max_label_lag": "1s"})
    with_secret(line)
    line.run(600)
    line.sent += HOUR
    line.run(600, wait=DAY)
    assert "model" in of_secret(line) and "payloads" not in of_secret(line)
    line.control("forget", ids=["customer-7"])
    assert not of_secret(line)


@pytest.mark.parametrize("answered", [False, True])
def test_its_query_is_withdrawn_and_later_labels_teach_nothing(answered):
    line = Line(learner={"kind": "parsnet"}, queries=ASK_ALL)
    line.run(20)
    line.feed([event("customer-7", 20, SECRET)])
    line.feed(answers=[label("customer-7", 21, "good")] * answered)
    assert of_secret(line) >= {"closed" if answered else "query", "ledger"}
    line.control("forget", ids=["customer-7"])
    assert not of_secret(line)
    assert line.out["closures"][-1]["reason"] == ("answered" if answered else "withdrawn")
    line.feed(labels=[label("customer-7", 22, "faulty")], answers=[label("customer-7", 22, "x")])
    line.idle()
    assert line.learned() == 10 + answered


def test_rows_that_wait_their_turn_and_labels_that_wait_for_their_event_go_too():
    line = Line()
    line.run(10, stream="s")
    line.feed(labels=[label("customer-7", 5)], wait=2000)
    waiting = [
        event(id_, 50, SECRET + (id_ == "other"), stream="s") for id_ in ("customer-7", "other")
    ]
    line.feed(waiting, behind=["labels"])
    assert of_secret(line) >= {"queue", "ledger"}
    line.control("forget", behind=["labels"], streams=["s"], ids=["customer-7"])
    assert not of_secret(line)
    line.crash()
    line.idle()
    assert line.new_events[10:] == ["other"]


def test_a_forgotten_event_is_not_taught_as_silence():
    join = {"window": "1s", "grace": "0s", "max_label_lag": "0s"}
    line = Line(labels={"silence": "ok"}, join=join)
    line.feed([event(n, n, [n]) for n in range(300)])
    line.control("forget", ids=[str(n) for n in range(1, 300)])
    line.feed([event(n, 5000, [-1]) for n in range(300, 304)])
    assert [features for *_, features in line.joined] == [[0]]


def test_an_id_is_forgotten_only_in_the_stream_that_is_named():
    line = Line(learner={"kind": "parsnet"})
    for stream in ("a", "b"):
        line.run(100, stream=stream)
        with_secret(line, stream)
    line.control("forget", streams=["a"], ids=["customer-7"])
    held = [SECRET.tobytes() in line.model(stream).active.to_bytes() for stream in "ab"]
    assert held == [False, True]


@pytest.mark.parametrize("kind", ["parsnet", "mpart"])
def test_a_stream_leaves_no_trace_and_may_come_back_as_a_new_one(kind):
    line = Line(learner={"kind": kind}, challenger={}, queries={"budget": "1/20"})
    for stream in ("tenant-42", "other") * 2:
        line.run(300, ["good", "faulty", "scrap"], stream, wait=HOUR)
    with_secret(line, "tenant-42")
    line.control("snapshot", name="kept")
    asked = next(q["id"] for q in line.out["queries"] if int(q["id"]) % 2)
    assert line.control("forget", streams=["tenant-42"]) == 1
    assert not of_secret(line) and not traces(line, "tenant-42")
    assert not [key for key in line.stored() if "tenant-42" in key]
    assert {m["name"]: bool(m["values"]) for m in line.learn.stage.metrics()}["tenant-42"] is False

    line.crash()
    line.feed(labels=[label(1, 5, stream="tenant-42")], answers=[label(asked, 5)], wait=2000)
    assert line.run(100, None, "other") > 0.95 and line.counts["streams"] == 1
    line.run(100, stream="tenant-42")
    assert line.learned("tenant-42") == 50 and line.counts["streams"] == 2
