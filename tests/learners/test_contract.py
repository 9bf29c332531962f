"""What every learner promises as a library."""

import copy
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import learners
from learners.river_adapter import RiverClassifier
from tests.support.learners import saved


def sparse(y, every):
    return [label if i % every == 0 else None for i, label in enumerate(y.tolist())]


def test_learns_unscaled_features_from_few_labels(make, blobs):
    X, y = blobs(4000)
    model = make().partial_fit(X, sparse(y, 10))
    assert model.score(*blobs(500, seed=1)) > 0.9
    proba = model.predict_proba(X[:50])
    assert proba.min() >= 0
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
    assert (model.classes_[proba.argmax(axis=1)] == model.predict(X[:50])).all()


def test_editors_can_read_each_methods_signature(make):
    for name, method in inspect.getmembers(type(make()), inspect.isfunction):
        assert name.startswith("_") or inspect.signature(method).parameters


def test_twenty_labels_are_useful(make, blobs):
    assert make().partial_fit(*blobs(20)).score(*blobs(500, seed=1)) > 0.6


def test_abstains_before_any_label(make, blobs):
    X, _ = blobs(700)
    for model in (make(), make().partial_fit(X)):
        assert model.predict(X[:2]).tolist() == [None, None]
        assert model.predict_proba(X[:2]).shape == (2, 0)
        assert len(model.classes_) == 0


def test_predicting_changes_nothing(make, blobs, tmp_path):
    X, y = blobs(1500)
    model = make().partial_fit(X, sparse(y, 3))
    before = saved(model, tmp_path)
    together = model.predict_proba(X[:40] * 2)
    np.testing.assert_array_equal(together, [model.predict_proba([x * 2])[0] for x in X[:40]])
    assert saved(model, tmp_path) == before


@pytest.mark.parametrize("features", [4, 100])
def test_a_loaded_model_continues_exactly_however_rows_are_split(make, blobs, features, tmp_path):
    X, y = blobs(2300, features=features)
    labels = sparse(y, 3)
    whole, model = make().partial_fit(X, labels), make()
    for start, stop in [(0, 0), (0, 1), (1, 7), (7, 499), (499, 1001), (1001, 2300)]:
        model.partial_fit(X[start:stop], labels[start:stop]).save(tmp_path / "part")
        model = learners.load(tmp_path / "part")
    assert saved(model, tmp_path) == saved(whole, tmp_path)


def test_a_copy_learns_apart_from_its_original(make, blobs, tmp_path):
    X, y = blobs(1200)
    model = make().partial_fit(X[:600], y[:600])
    twin = copy.deepcopy(model).partial_fit(X[600:], y[600:])
    assert model.describe()["labels"] == 600
    assert saved(model.partial_fit(X[600:], y[600:]), tmp_path) == saved(twin, tmp_path)


@pytest.mark.parametrize("features", [4, 100])
def test_threads_that_share_a_model_get_the_same_predictions(make, blobs, features):
    X, y = blobs(3000, features=features)
    model, parts = make().partial_fit(X, y), np.split(X, 6) * 8
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(model.predict_proba, parts))
    np.testing.assert_array_equal(together, list(map(model.predict_proba, parts)))


def test_threads_may_predict_and_save_while_a_model_learns(make, blobs, tmp_path):
    (X, y), model, alone = blobs(3000, classes=4), make(), make()
    order = np.argsort(y, kind="stable")  # so that classes keep appearing

    def learn(model):
        for rows in np.split(order, 100):
            model.partial_fit(X[rows], y[rows])

    with ThreadPoolExecutor(1) as threads:
        learning = threads.submit(learn, model)
        while not learning.done():
            assert len(model.predict(X[:300])) == 300
            saved(model, tmp_path)
            learners.load(tmp_path / "model")
        learning.result()
    learn(alone)
    assert saved(model, tmp_path) == saved(alone, tmp_path)


def test_one_call_may_hold_very_many_rows(make, blobs):
    X, y = blobs(300)
    many = np.tile(X, (1000, 1))
    assert make().partial_fit(X, y).partial_fit(many).score(many, np.tile(y, 1000)) > 0.9


def test_late_labels_teach(make, blobs):
    X, y = blobs(2000)
    model = make().partial_fit(X).teach(X[:900], sparse(y[:900], 3)).partial_fit(X)
    assert model.describe()["labels"] == 300
    assert model.score(*blobs(500, seed=1)) > 0.9


def test_a_late_class_is_learned_and_nothing_is_lost(make, blobs):
    model = make().partial_fit(*blobs(3000, classes=2)).partial_fit(*blobs(3000, 4, seed=1))
    X, y = blobs(1000, classes=4, seed=2)
    assert all(model.score(X[y == label], y[y == label]) > 0.85 for label in range(4))


def test_follows_a_swap_of_labels(make, blobs):
    model = make().partial_fit(*blobs(3000, classes=2))
    X, y = blobs(4000, classes=2, seed=1)
    assert model.partial_fit(X, 1 - y).score(X, 1 - y) > 0.9


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, 7.0])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 50)], ids=["always", "at times"])
def test_a_bad_feature_poisons_nothing(make, blobs, value, rows):
    X, y = blobs(3000, features=5)
    X[rows, 4] = value
    model = make().partial_fit(X, sparse(y, 3))
    assert np.isfinite(model.predict_proba(X)).all()
    assert np.isfinite(model.predict_proba(np.full((1, 5), value))).all()
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("value", [0.0, 3.0, np.nan])
@pytest.mark.parametrize("features", [4, 100])
def test_starts_normally_after_identical_rows(make, blobs, value, features):
    model = make().partial_fit(np.full((2000, features), value))
    X, y = blobs(4000, features=features)
    assert model.partial_fit(X, sparse(y, 2)).score(*blobs(500, 3, 1, features)) > 0.85


def test_a_feature_that_wakes_late_counts(make):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(6000, 2)), random.integers(2, size=6000)
    X[:, 1] += 8 * y
    X[:2000, 1] = 0
    assert (
        make().partial_fit(X[:2000]).partial_fit(X[2000:], y[2000:]).score(X[-500:], y[-500:]) > 0.9
    )


def test_memory_is_bounded(make):
    random = np.random.default_rng(0)
    model, sizes = make(), []
    for _ in range(4):
        model.partial_fit(random.normal(size=(12_000, 6)), random.integers(2, size=12_000))
        sizes.append(model.describe()["bytes"])
    assert sizes[-1] <= 1.25 * sizes[1] < 5e6


def test_an_idle_model_is_small(make):
    assert make().describe()["bytes"] == 0
    assert make().partial_fit(np.ones((1, 8))).describe()["bytes"] < 300_000


@pytest.mark.parametrize("features", [4, 100])
def test_without_keep_rows_no_row_stays(make, blobs, features, tmp_path):
    X, y = blobs(3000, features=features)
    model = make(keep_rows=False).partial_fit(X, sparse(y, 3))
    file = saved(model, tmp_path)
    # A median may equal one value of a row, but two values would mean that the row was stored.
    assert not any(row[0].tobytes() in file and row[1].tobytes() in file for row in X[::10])
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize(
    ("y", "settings", "classes"),
    [
        (["b", None, "a"], {}, ["a", "b"]),
        (np.array([2.0, np.nan, 1.0]), {}, [1, 2]),
        (np.array([1, -1, 0]), {}, [-1, 0, 1]),
        (np.array([1, -1, 0]), {"missing_label": -1}, [0, 1]),
        (pd.Series(["b", pd.NA, "a"], dtype="string"), {}, ["a", "b"]),
        (pd.Series([2, pd.NA, 1], dtype="Int64"), {}, [1, 2]),
        (pd.Series(["b", None, "a"], dtype="category"), {}, ["a", "b"]),
        (("b", np.nan, 1), {}, [1, "b"]),
        ([True, None, False], {}, [False, True]),
    ],
)
def test_labels_as_users_write_them(make, y, settings, classes, tmp_path):
    make(**settings).partial_fit([[0], [1], [2]], y).save(tmp_path / "model")
    found = learners.load(tmp_path / "model").classes_.tolist()
    assert [(label, type(label)) for label in found] == [(c, type(c)) for c in classes]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2, 3]], [0], "3 features, but the model has 2"),
        ([1, 2], [0], "rows and columns"),
        ([[1, 2], [3]], [0, 0], "not a table of numbers"),
        ([[1, 2]], [0, 1], "1 rows but y has 2"),
        ([[1, "red"]], [0], "feature 1 holds the text 'red'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [0], "column 'a' appears twice"),
        ([[1, 2]], [0.5], "0.5 is not a class"),
        ([[1, 2]] * 3, [7.5, 0.5, 2.5], "7.5 is not a class"),
        ([[1, 2]], [[0]], "is not a class"),
        ([[1, 2], [3, 4]], [2, 3], "label 3 is one class more than max_classes=3"),
        (np.zeros((1, 65_537)), [0], "up to 65,536"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(make, X, y, message, tmp_path):
    model = make(max_classes=3).partial_fit([[0, 0], [1, 1]], [0, 1])
    before = saved(model, tmp_path)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    assert saved(model, tmp_path) == before


def test_a_refused_first_call_does_not_fix_the_width(make):
    model = make(max_classes=1)
    with pytest.raises(ValueError, match="max_classes"):
        model.partial_fit([[1], [2]], ["a", "b"])
    assert model.partial_fit([[1, 2]], ["a"]).n_features_in_ == 2


def test_any_memory_layout_gives_the_same_result(make, blobs):
    X, y = blobs(300)
    model = make().partial_fit(X, y)
    frozen = np.frombuffer(X.tobytes(), np.float32).reshape(X.shape)
    for variant in (frozen, np.asfortranarray(X), X.astype(">f8"), np.repeat(X, 2, 1)[:, ::2]):
        np.testing.assert_array_equal(model.predict_proba(variant), model.predict_proba(X))


def test_works_in_scikit_learn(make, blobs):
    X, y = blobs(2400)
    model = make(missing_label=-1).fit(X, y)
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    assert len(twin.classes_) == 0
    assert model.fit(X[:5], y[:5]).describe()["labels"] == 5
    assert twin.set_params(max_classes=9).max_classes == 9
    pipeline = make_pipeline(StandardScaler(), twin)
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc_ovr").min() > 0.95


def test_works_in_river(make):
    adapter = RiverClassifier(make())
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), adapter, metrics.Accuracy()).get() > 0.7
    )
    x, _ = next(iter(datasets.Phishing()))
    assert adapter.predict_proba_one(dict(reversed(x.items()))) == adapter.predict_proba_one(x)
    assert adapter.predict_one({}) in (True, False)
    assert adapter.clone().predict_one(x) is None
