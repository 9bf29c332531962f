"""Named values on their way from intake to the models, and out again in queries."""

import json
import struct
from base64 import b64decode

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import learners
from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.stages import packing
from pipeline.stages.batch import Batch
from schemas import AvroCodec, Record, as_dicts
from tests.support.records import Raw
from tests.support.stages import Rig, event, label, restarted

NAMED = {
    "numbers": {"price": 1e12 + 0.5},
    "categories": {"shop": "7", "é": ""},
    "texts": {"note": "my card has not arrived"},
    "times": {"at": -1},
    "tags": {"seen": ["a", "b"]},
}
ASK_ALL = {"budget": "1/1"}
words = st.text("a\0é", max_size=3)
maps = {
    "numbers": st.floats(allow_nan=False),
    "categories": words,
    "texts": words,
    "times": st.integers(-(2**63), 2**63 - 1),
    "tags": st.lists(words, min_size=1, max_size=2),
}
named = st.fixed_dictionaries(
    {}, optional={f: st.dictionaries(words, v, min_size=1, max_size=2) for f, v in maps.items()}
)


def named_in(record):
    return {field: record[field] for field in learners.FIELDS if record[field]}


def packed(rows):
    return packing.pack(Record.FEATURE.batch(event("", 0) | row for row in rows))


@given(st.data(), st.integers(0, 3), st.lists(named, min_size=2, max_size=6))
def test_any_stretch_of_rows_unpacks_to_what_was_packed(data, width, values):
    floats = st.lists(st.floats(width=32, allow_nan=False), min_size=width, max_size=width)
    rows = [{"features": data.draw(floats)} | own for own in values]
    column, start = packed(rows)[1:], data.draw(st.integers(0, len(rows) - 2))
    assert list(map(packing.unpack, column.to_pylist())) == rows[1:]
    parts = packing.Parts.of(column)
    assert set(parts.widths) == {width}
    X, starts, stops, content = parts.packed(start, len(column))
    assert X.tolist() == [row["features"] for row in rows[1 + start :]]
    found = [learners.unpack(content[a:b].tobytes()) for a, b in zip(starts, stops, strict=True)]
    assert (found or [{}] * len(X)) == values[1 + start :]
    assert all(array.flags.carray for array in (X, starts, stops, content))


def test_a_producers_nan_cannot_pass_for_named_values():
    bits = np.uint32([0, packing.MARK]).view(np.float32)
    lists = pa.ListArray.from_arrays([0, 2], bits)
    [row] = packing.pack(Record.FEATURE.columns(id=["a"], timestamp=[0], features=lists))
    np.testing.assert_equal(packing.unpack(row.as_py()), {"features": [0, np.nan]})


def test_only_a_batch_with_named_values_is_one_that_an_older_worker_refuses():
    rig = Rig(learn=False)
    rig.feed([event("a", 0)])
    rig.feed([event("b", 1), event("c", 2, **NAMED)])
    assert [value[4] for value in rig.join.log] == [1, 2]
    features = Batch.from_bytes(rig.join.log[1]).rows["features"]
    assert features[0].as_py() == struct.pack("<2f", 1, 2)


@pytest.mark.parametrize("features", [[], [1.0, 2.0]])
@pytest.mark.parametrize("strategy", ["explorer", "memory"])
def test_labels_answers_and_queries_have_their_events_values_after_a_crash(features, strategy):
    rig = Rig(queries={"budget": "1/2", "strategy": strategy})
    for n in range(4):
        rig.feed([event(n, n, features, **NAMED)])
        rig.checkpoint()
        rig.crash()
    queries = rig.out["queries"]
    assert [(q["features"], named_in(q)) for q in queries] == [(features, NAMED)] * 2

    taught, step = [], (active := rig.model().active).step
    active.step = lambda rows, *rest, **more: taught.append(rows) or step(rows, *rest, **more)
    unasked = min({"0", "1"} - {queries[0]["id"]})
    rig.feed(answers=[label(queries[0]["id"], 5)])
    rig.feed(labels=[label(unasked, 3)])
    rig.idle()
    seen = [learners.unpack(rows.data[rows.starts[0] : rows.stops[0]].tobytes()) for rows in taught]
    assert seen == [NAMED, NAMED]
    assert (rig.learned(), rig.causes) == (2, [])


@pytest.mark.parametrize("kind", ["parsnet", "mpart"])
def test_a_stream_with_no_features_is_learned_from_its_named_values(kind):
    rig = Rig(learner={"kind": kind})
    for start in (0, 150):
        numbers = range(start, start + 150)
        events = [event(n, n, [], categories={"shop": f"s{n % 6}"}) for n in numbers]
        rig.feed(events, [label(n, n, str(n % 6 < 2)) for n in numbers])
    assert rig.learned() == 300
    last = rig.out["predictions"][-60:]
    assert [p["label"] for p in last] == [str(int(p["id"]) % 6 < 2) for p in last]


@pytest.mark.parametrize(("usual", "odd"), [([], [1.0]), ([1.0], [])])
def test_an_event_of_another_width_is_a_dead_letter_that_keeps_its_values(usual, odd):
    rig = Rig(learn=False)
    rig.feed([event(n, n, odd if n == 2 else usual, **NAMED) for n in range(4)])
    assert rig.causes == [f"it has {len(odd)} features, not {len(usual)}"]
    value = b64decode(rig.out["dead_letters"][0]["value"])
    [refused] = as_dicts(AvroCodec(Record.FEATURE).decode([value]).batch)
    assert (refused["features"], named_in(refused)) == (odd, NAMED)


def test_a_label_is_refused_if_its_event_had_no_features_and_was_outvoted():
    rig = Rig(learn=False)
    rig.feed([event("odd", 0, [], **NAMED)])
    rig.feed([event(n, n) for n in (1, 2, 3)], [label("odd", 2)])
    assert rig.causes == ["its event has the wrong number of features"]


def test_a_large_number_in_a_released_mapping_leaves_its_queries_in_the_first_schema():
    rig = Rig(mapping={"features": {"format": "json", "numbers": ["x"]}}, queries=ASK_ALL)
    rig.feed([Raw(json.dumps({"id": 1, "x": 2**30 + 1}).encode())])
    assert packing.unpack(rig.samples[0]["features"])["numbers"] == {"features[0]": 2**30 + 1}
    [value] = AvroCodec(Record.QUERY).encode(Record.QUERY.batch(rig.out["queries"]))
    assert value.startswith(bytes.fromhex("c301a97c29c290f4e775"))


def test_a_text_is_embedded_once_whatever_follows(monkeypatch, text_model):
    rig, calls = Rig(features={"text_model": text_model}, queries=ASK_ALL), []
    embed = learners.TextModel.__call__
    monkeypatch.setattr(learners.TextModel, "__call__", lambda *a: calls.append(a[1]) or embed(*a))
    texts = [f"where is card number {n}" for n in range(6)]
    rig.feed([event(n, n, texts={"body": text}) for n, text in enumerate(texts[:3])])
    rig.checkpoint()
    rig.feed([event(n, n, texts={"body": texts[n]}) for n in range(3, 6)] + [event("mute", 9)])
    rig.crash()
    rig.feed(labels=[label(0, 7), label(4, 7, "no")], answers=[label(1, 8)])
    rig.idle()
    rig.crash()
    assert (calls, rig.learned()) == (texts, 3)
    assert embed(learners.open_text_model(text_model), texts[4]) in rig.samples[-1]["features"]
    assert named_in(rig.out["queries"][0]) == {"texts": {"body": texts[0]}}


@pytest.mark.parametrize("added", [True, False])
def test_a_changed_text_model_is_refused(added, text_model):
    then, now = (None, text_model) if added else (text_model, None)
    cause = f"features.text_model was {then or 'not set'} when .* now {now or 'not set'}; change"
    with pytest.raises(Refusal, match=cause):
        restarted(*(Settings.of(features={"text_model": name}) for name in (then, now)))
