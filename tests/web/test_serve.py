"""`train` and `serve`, with no broker."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

import learners
from learners import MPART, ParsNet
from pipeline.kafka.clients import Raw
from pipeline.settings import Settings
from pipeline.web.address import listen
from pipeline.web.serve import sources
from pipeline.web.serve.reading import shapes
from pipeline.web.serve.scorer import Scorer
from pipeline.web.serve.server import Server
from pipeline.web.site import serving
from tests.support.learners import orders
from tests.support.records import NOW
from tests.support.stages import Rig, label

COLUMNS = [
    {"name": "cart.placed", "kind": "time"},
    {"name": "shop", "kind": "category"},
    {"name": "note", "kind": "text"},
    "cart.amount",
]
MAPPING = {"features": {"format": "json", "id": "number", "columns": COLUMNS}}


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(file, **sections):
            settings = Settings.of(**sections).changed(web={"serve_port": 0})
            app = Server(settings, sources.from_file(settings, file)).app
            url = stack.enter_context(serving(app, listen(settings.web, "serve_port")))
            return stack.enter_context(httpx.Client(base_url=url, timeout=600, trust_env=False))

        yield start


def table(n, seed=0):
    """Shops are numbers here, which only the training table shows to be codes."""
    frame, y = orders(n, seed)
    frame = frame.drop(columns="tags").rename(columns={"amount": "cart.amount"})
    frame["shop"] = frame["shop"].str.removeprefix("outlet-").astype(int)
    frame["placed"] = frame["placed"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return frame.rename(columns={"placed": "cart.placed"}), y


def nested(row):
    cart = {name: row[f"cart.{name}"] for name in ("amount", "placed")}
    return {"cart": cart, "shop": row["shop"], "note": row["note"]}


@pytest.fixture
def trained(weakstream, tmp_path):
    frame, y = table(3000)
    frame.assign(route=y).sort_values("route").to_csv(tmp_path / "orders.csv", index=False)
    words = "--target", "route", "--category", "shop", "--out", tmp_path / "orders.model"
    about = weakstream("train", tmp_path / "orders.csv", *words)
    assert (about["rows"], about["classes"]) == (3000, ["express", "post", "van"])
    return tmp_path / "orders.model"


def test_a_trained_model_answers_for_rows_of_its_table_and_for_nested_events(trained, serve):
    frame, y = table(300, seed=1)
    rows, client = frame.to_dict("records"), serve(trained)
    answers = client.post("/predict", json=rows).json()
    assert (
        np.mean([answer["label"] == truth for answer, truth in zip(answers, y, strict=True)]) > 0.93
    )
    shares = [[own["probabilities"][name] for name in sorted(set(y))] for own in answers]
    np.testing.assert_allclose(shares, learners.load(trained).predict_proba(frame), atol=1e-6)
    assert client.post("/predict", json=list(map(nested, rows))).json() == answers
    with ThreadPoolExecutor(8) as threads:
        singly = threads.map(lambda row: client.post("/predict", json=row).json(), rows)
    assert list(singly) == answers


@pytest.mark.parametrize("rules", [{}, {"threshold": {"van": 0.001}}])
def test_it_agrees_with_the_pipeline_bit_for_bit(trained, serve, rules):
    sections = {"mapping": MAPPING, "predictions": rules}
    events = [nested(row) for row in table(200, seed=1)[0].to_dict("records")]
    rig = Rig(learner={"kind": "parsnet", "start_from": trained}, **sections)
    rig.control("pause")
    values = [json.dumps(event | {"number": n}).encode() for n, event in enumerate(events)]
    rig.feed([Raw(0, n, NOW, None, value, ()) for n, value in enumerate(values)], [label(0, 0)])
    served = serve(trained, **sections).post("/predict", json=events).json()
    names = "label", "confidence", "probabilities", "model_version"
    for ours, theirs in zip(served, rig.out["predictions"], strict=True):
        assert [ours[name] for name in names] == [theirs[name] for name in names]


CELLS = st.one_of(
    st.sampled_from([None, True, "", " a", "a b", "é", "7", "NA", "2026-01-05T10:00:00Z", [], {}]),
    st.sampled_from(
        ["2026-01-05T24:00:00", "2026-02-30T10:00:00", "2026-01-05T10:00:00.250-03:30"]
    ),
    st.sampled_from([1_700_000_000, 1_700_000_000_000, 2**70, 2**20 + 0.5, [1, 2.5], [1, None]]),
    st.integers(-9, 9),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=3),
)
MAPS = st.dictionaries(st.sampled_from("ab"), CELLS)
KINDS = {"category": {}, "text": {}, "time": {}, "number": {}, "vector": {"width": 2}, "tags": {}}
EVERY_KIND = [{"name": name, "kind": name, **more} for name, more in KINDS.items()]


@settings(max_examples=400)
@given(
    st.dictionaries(st.sampled_from([*KINDS, "stream", "other"]), CELLS, max_size=2)
    | st.fixed_dictionaries({"features": CELLS | st.just([0.1, 3])}, optional={"stream": CELLS})
    | st.dictionaries(st.sampled_from(list(learners.FIELDS)), MAPS, max_size=2),
    st.sampled_from([{}, {"learn_unlisted": True}, None]),
)
def test_the_shortcut_packs_what_the_readers_would(event, more):
    mapping = (
        more is not None and {"format": "json", "stream": "stream", "columns": EVERY_KIND} | more
    )
    shape = shapes(Settings.of(mapping={"features": mapping or None}), None)(event)
    score, raw = Scorer(lambda event: shape, None, None), Raw(0, 0, 0, None, to_json(event), ())
    [(_, _, quickly)] = score.rows([raw])
    shape.shortcut = None
    [(_, _, slowly)] = score.rows([raw])
    assert quickly == slowly


def test_it_explains_on_request(trained, serve):
    rows = table(50, seed=1)[0].to_dict("records")
    client, event = serve(trained), next(row for row in rows if "urgent" in row["note"])
    assert "explanation" not in client.post("/predict", json=event).json()
    answer = client.post("/predict?explain=2", json=event).json()
    first, _ = answer["explanation"]
    assert (answer["label"], first["column"]) == ("express", "note") and first["effect"] > 0.5
    assert "may have 20 events" in client.post("/predict?explain", json=[event] * 21).text


def test_our_own_records_need_no_id_and_find_their_features_by_name(serve, tmp_path):
    frame = pd.DataFrame({"low": [0.0, 9.0] * 5, "high": [9.0, 0.0] * 5})
    MPART().fit(frame, [0, 1] * 5).save(named := tmp_path / "named")
    MPART().fit(frame.to_numpy(), [0, 1] * 5).save(bare := tmp_path / "bare")
    events = [{"features": [0, 9]}, {"features": [9, 0], "id": "a", "stream": "s"}]

    def labels(client, events):
        return [answer["label"] for answer in client.post("/predict", json=events).json()]

    assert labels(serve(bare), events) == ["0", "1"]
    assert labels(serve(named), [*events, {"high": 9, "low": 0}]) == ["0", "1", "0"]
    assert labels(serve(named, features={"names": ["high", "low"]}), events) == ["1", "0"]
    assert "X has 1 features" in serve(bare).post("/predict", json={"features": [1]}).text


def test_a_model_that_learned_dictionaries_takes_them(serve, tmp_path):
    rows = [{"shop": f"s{n % 2}", "amount": n % 7} for n in range(200)]
    (model := ParsNet().fit(rows, [n % 2 for n in range(200)])).save(tmp_path / "model")
    answers = serve(tmp_path / "model").post("/predict", json=rows[:2]).json()
    assert [a["confidence"] for a in answers] == model.predict_proba(rows[:2]).max(1).tolist()


def test_a_mapping_may_use_the_key_and_the_headers(serve, tmp_path):
    columns = [{"name": place, "kind": "category"} for place in ("$key", "$header.site")]
    rows = [{"$key": f"k{n % 2}", "$header.site": f"s{n // 2 % 2}"} for n in range(400)]
    ParsNet().fit(rows, [n % 4 for n in range(400)]).save(tmp_path / "model")
    client = serve(tmp_path / "model", mapping={"features": {"format": "json", "columns": columns}})
    assert client.post("/predict?key=k1", json={}, headers={"site": "s1"}).json()["label"] == "3"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "cannot be decoded"),
        (b"[{", "not JSON"),
        (b"", "cannot be decoded"),
        (b"7", "none of the model's columns"),
        (b'{"Amount": 3}', "none of the model's columns: cart.amount"),
        (b'[{"shop": 1}, {"cart.amount": "much"}]', "event 1: field 'cart.amount'"),
        (b'{"texts": {"note": "%s"}}' % (b"word " * 30_000), "over the limit"),
        (b"[" * 100_000, "not JSON"),
        (b"[%s{}]" % (b"{}," * 10_000), "may have 10,000 events"),
    ],
    ids=range(9),
)
def test_a_bad_event_is_refused_with_its_cause_and_costs_no_other(trained, serve, body, cause):
    client = serve(trained)
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(
            lambda b: client.post("/predict", content=b), [body, b'{"shop": 1}'] * 4
        )
    for bad, good in zip(replies, replies, strict=True):
        assert (bad.status_code, good.status_code) == (400, 200) and cause in bad.json()["error"]


def test_it_stands_behind_the_guard(trained, serve):
    event, open_, locked = {"shop": 1}, serve(trained), serve(trained, web={"token": "secret"})
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
        assert open_.post("/predict", json=event, headers=headers).status_code == 403
    assert open_.post("/predict", content=b" " * 2**21).status_code == 413
    assert locked.post("/predict", json=event).status_code == 401
    assert locked.post(
        "/predict", json=event, headers={"Authorization": "Bearer secret"}
    ).is_success
    assert locked.get("/readyz").is_success


def test_training_keeps_a_class_that_looks_blank_and_refuses_a_lone_one(weakstream, tmp_path):
    (file := tmp_path / "t.csv").write_text("x,y\n" + "0.5,NA\n9.5,EU\n" * 30)
    words = "train", file, "--target", "y", "--out", tmp_path / "model"
    assert "name that with --silence" in weakstream.refusal(*words)
    assert not (tmp_path / "model").exists()
    assert weakstream(*words, "--silence", "other", "--in-order")["classes"] == ["EU", "other"]
    assert weakstream(*words, "--class", "NA", "--learner", "mpart")["classes"] == ["EU", "NA"]
    assert learners.load(tmp_path / "model").predict([{"x": 0.5}]).tolist() == ["NA"]
    assert "overwrite the table" in weakstream.refusal(*words[:-1], file)
