"""What the learners make of ids, categories, text, times and tags."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import learners
from learners import MPART, ActiveLearner, ParsNet
from learners.ensemble.members.tokens import table
from tests.support.learners import orders, saved

START = datetime(2026, 1, 5, tzinfo=UTC)
FILLER = "the a my of please order today card was it and to you for not with".split()  # noqa: SIM905


def category(random, y):
    return f"shop {2 * random.integers(60) + y}"


def text(random, y):
    words = [*random.choice(FILLER, 5), random.choice([["lost", "stolen"], ["late", "slow"]][y])]
    return " ".join(random.permutation(words))


def time(random, y):
    return START + timedelta(days=int(random.integers(100)), hours=12 * y + 10 * random.random())


def duration(random, y):
    return timedelta(minutes=60 * y + 50 * random.random())


def tags(random, y):
    return [*random.choice(FILLER, random.integers(3)).tolist(), ["gift", "bulk"][y]]


def decided_by(draw, n, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n).tolist()
    return [{"noise": random.normal(), "cause": draw(random, label)} for label in y], y


@pytest.mark.parametrize("draw", [category, text, time, duration, tags])
@pytest.mark.parametrize("form", [list, pd.DataFrame], ids=["dictionaries", "frame"])
def test_each_kind_of_column_is_learned_undeclared(either, draw, form):
    (rows, y), (later, truth) = decided_by(draw, 3000), decided_by(draw, 500, seed=1)
    model = either().partial_fit(form(rows), y)
    assert model.score(form(later), truth) > (0.97 if isinstance(model, ParsNet) else 0.8)


@pytest.mark.parametrize("draw", [category, text, duration])
def test_a_key_that_first_appears_late_is_learned(either, draw):
    rows, y = decided_by(draw, 8000)
    model = either().partial_fit([{"noise": row["noise"]} for row in rows[:3000]], y[:3000])
    model.partial_fit(rows[3000:], y[3000:])
    assert model.score(*decided_by(draw, 500, seed=1)) > 0.7


def test_a_value_that_first_appears_late_is_learned_from_a_few_labels():
    model = ParsNet(random_state=0).partial_fit(*decided_by(category, 5000))
    new = [{"noise": 0.0, "cause": "kiosk"}, {"noise": 0.0, "cause": "van"}]
    assert model.partial_fit(new * 5, [0, 1] * 5).predict(new).tolist() == [0, 1]


def test_two_categories_may_decide_only_together():
    a, b = np.random.default_rng(0).integers(10, size=(2, 5000))
    frame, y = pd.DataFrame({"a": [f"a{n}" for n in a], "b": [f"b{n}" for n in b]}), (a + b) % 2
    assert ParsNet(random_state=0).fit(frame[:4000], y[:4000]).score(frame[4000:], y[4000:]) > 0.97


def test_an_id_that_never_repeats_costs_little():
    rows, y = decided_by(category, 4000)
    rows = [row | {"session": f"s{n}"} for n, row in enumerate(rows)]
    model = ParsNet(random_state=0).partial_fit(rows[:3000], y[:3000])
    assert model.predict_proba(rows[3000:])[np.arange(1000), y[3000:]].mean() > 0.95


@pytest.mark.parametrize("spelling", ["CAFÉ NOIR", " cafe   noir", "ｃａｆｅ noir"])  # noqa: RUF001
def test_case_accents_and_spacing_make_no_difference(either, spelling):
    model = either().partial_fit([{"shop": "Café Noir"}, {"shop": "Tea"}] * 20, [0, 1] * 20)
    np.testing.assert_array_equal(*model.predict_proba([{"shop": spelling}, {"shop": "Café Noir"}]))


def test_a_model_file_holds_no_value_of_any_column(either, tmp_path):
    frame, y = orders(1500)
    file = saved(either().partial_fit(frame, y), tmp_path)
    values = {*frame.shop, *" ".join(frame.note).split(), *frame.tags.explode()}
    long = [value for value in values if len(value) > 5]  # shorter ones could occur by chance
    assert len(long) > 50
    assert not any(value.encode(code) in file for value in long for code in ("utf-8", "utf-32-le"))


def test_a_model_of_few_values_is_small(either):
    model = either().partial_fit([{"shop": f"s{n % 5}", "amount": n / 7} for n in range(20)])
    assert model.teach([{"shop": "s1"}, {"shop": "s2"}], [0, 1]).describe()["bytes"] < 100_000


def test_memory_stops_growing_however_many_values_come(either, monkeypatch):
    monkeypatch.setattr(table, "MOST_TOKENS", 4096)
    model, sizes = either(), []
    for part in range(4):
        rows, y = decided_by(category, 20_000, part)
        rows = [row | {"user": f"u{part}{n}", f"key {part}{n}": 1.0} for n, row in enumerate(rows)]
        sizes.append(model.partial_fit(rows, y).describe()["bytes"])
    assert sizes[-1] <= 1.1 * sizes[1]
    assert isinstance(model, MPART) or model.score(rows, y) > 0.95  # common values are not evicted


def test_a_loaded_model_continues_exactly_however_rows_are_split(either, tmp_path):
    frame, y = orders(2500)
    rows, y = frame.to_dict("records"), [*y[:1500], *["never"] * 1000]  # the others are rehearsed
    rows = [row | {"late": "yes"} if n > 700 else row for n, row in enumerate(rows)]
    whole, model = either().partial_fit(rows, y), either()
    for start, stop in [(0, 1), (1, 55), (55, 57), (57, 701), (701, 1900), (1900, 2500)]:
        model.partial_fit(rows[start:stop], y[start:stop]).save(tmp_path / "part")
        model = learners.load(tmp_path / "part")
    assert saved(model, tmp_path) == saved(whole, tmp_path)


def test_predicting_unknown_keys_and_values_changes_nothing(either, tmp_path):
    model = either().partial_fit(*orders(600))
    before = saved(model, tmp_path)
    assert None not in model.predict([{"shop": "new", "other": "x", "more": 2.0}, {}])
    assert saved(model, tmp_path) == before


def test_a_row_of_very_many_keys_words_and_tags_is_taken(either):
    row = {f"k{n}": f"v{n}" for n in range(2000)} | {"tags": list(map(str, range(9000)))}
    row |= {"note": " ".join(f"word{n}" for n in range(1000))}
    assert either().partial_fit([row, {"k1": "x"}] * 4, [0, 1] * 4).predict([row]).tolist() == [0]


VALUES = st.one_of(st.none(), st.floats(), st.text(), st.datetimes(), st.lists(st.text()))


@settings(max_examples=40)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), min_size=1, max_size=12))
def test_any_dictionaries_give_probabilities_and_a_sound_checkpoint(rows):
    for model in (ParsNet(random_state=0), MPART()):
        model.partial_fit([{"a": 1.5}, *rows], [n % 2 for n in range(len(rows) + 1)])
        proba = model.predict_proba(rows)
        np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
        loaded = ActiveLearner.from_bytes(ActiveLearner(model).to_bytes()).model
        np.testing.assert_array_equal(loaded.predict_proba(rows), proba)
