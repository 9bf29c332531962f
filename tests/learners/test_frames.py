"""Frames, tables and dictionaries as `X`; `sample_weight` and `classes`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import learners
from learners import Features, ParsNet
from learners.river_adapter import RiverClassifier
from tests.support.learners import orders, saved

FORMS = {
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "other order": lambda frame: frame[frame.columns[::-1]],
    "categorical": lambda frame: frame.astype({"shop": "category"}),
    "dictionaries": lambda frame: frame.to_dict("records"),
    "events": lambda frame: Features.infer(frame).encode(frame),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_of_the_same_rows_is_learned_and_predicted_alike(either, form):
    frame, y = orders(900)
    expected = (model := either().partial_fit(frame, y)).predict_proba(frame)
    other = either().partial_fit(form(frame), y)
    for found in (model.predict_proba(form(frame)), other.predict_proba(form(frame))):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_model_remembers_how_it_read_each_column(either, tmp_path):
    frame, y = orders(300)
    either().fit(frame.assign(id=[f"o{n}" for n in range(300)]), y).save(tmp_path / "model")
    assert learners.load(tmp_path / "model").columns_ == {
        "amount": "number",
        "shop": "category",
        "note": "text",
        "placed": "time",
        "tags": "tags",
        "id": "left out: ids",
    }


@pytest.mark.parametrize("names", [list("abcd"), [0, 1, 2, 3], [30, 10, 40, 20]])
def test_columns_match_by_name(either, blobs, names, tmp_path):
    X, y = blobs(300)
    frame = pd.DataFrame(X, columns=names)
    either().partial_fit(frame, pd.Series(y)).save(tmp_path / "model")
    model = learners.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict_proba(frame[names[::-1]]), model.predict_proba(X))
    with pytest.raises(ValueError, match=rf"lacks the model's columns \['{names[3]}'\]"):
        model.predict(frame.rename(columns={names[3]: "e"}))


@pytest.mark.parametrize("values", [[0.0, 9.0], ["north", "south"]])
@pytest.mark.parametrize("first", [{}, {"late": None}], ids=["absent", "empty"])
def test_a_frame_may_gain_a_column(either, values, first):
    random = np.random.default_rng(0)
    frame, y = pd.DataFrame({"noise": random.normal(size=4000)}), random.integers(2, size=4000)
    model = either().partial_fit(frame[:1000].assign(**first), y[:1000])
    frame["late"] = np.take(values, y)
    assert model.partial_fit(frame[1000:], y[1000:]).score(frame, y) > 0.95


def test_rivers_dictionaries_may_vary_from_row_to_row(either):
    adapter, random = RiverClassifier(either()), np.random.default_rng(0)
    for y in random.integers(2, size=1500).tolist():
        adapter.learn_one({f"word {2 * random.integers(3) + y}": 1 + random.random()}, y)
    assert [adapter.predict_one({f"word {n}": 1.5}) for n in range(6)] == [0, 1] * 3


def test_weights_shift_the_probabilities(either):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(6000, 2)), random.integers(2, size=6000)
    model = either().fit(X, y, sample_weight=np.where(y, 4, 1))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_only_the_ratios_of_weights_count_and_zero_is_no_label(either, blobs):
    X, y = blobs(900)
    weighted = either().partial_fit(X, y, sample_weight=np.arange(900) % 2 * 8.0)
    plain = either().partial_fit(X, np.where(np.arange(900) % 2, y, np.nan))
    np.testing.assert_array_equal(weighted.predict_proba(X), plain.predict_proba(X))


def test_declared_classes_are_the_columns_from_the_start(either, tmp_path):
    either().partial_fit([[0.0]], [None], classes=["c", "a", "b"]).save(tmp_path / "model")
    model = learners.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict_proba([[0]]), [[1 / 3] * 3])
    model.partial_fit([[0], [9]] * 10, ["c", "a"] * 10)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict([[0], [9]]).tolist() == ["c", "a"]
    assert model.predict_proba([[0]])[0, 1] == 0


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a"], {"sample_weight": [-1]}, "finite, and not negative"),
        (["a"], {"sample_weight": [np.nan]}, "finite, and not negative"),
        (["a"], {"sample_weight": [1, 2]}, "1 rows but sample_weight has shape"),
        (["a"], {"sample_weight": ["heavy"]}, "not a list of numbers"),
        (["z"], {}, "label 'z' is not among the classes that were given"),
        (["b"], {"classes": ["b", "c"]}, "classes lacks 'a'"),
    ],
)
def test_wrong_weights_and_classes_are_named_and_change_nothing(
    either, y, options, message, tmp_path
):
    model = either().partial_fit([[0]], ["a"], classes=["a", "b"])
    before = saved(model, tmp_path)
    with pytest.raises(ValueError, match=message):
        model.partial_fit([[1]], y, **options)
    assert saved(model, tmp_path) == before


def test_the_published_schedule_refuses_weights():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        ParsNet.published().fit([[0]], [0], sample_weight=[2])
