"""Labels as they come: spelt in many ways, from a stuck labeller, and corrected."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import learners
from learners import ActiveLearner, Budget, Op, ParsNet, Spellings, class_key

LARGE = 2**53


def classes_after(model, y, **more):
    return model.partial_fit(np.arange(len(y))[:, None], y, **more).classes_.tolist()


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["a", "NaN", "?", "NA", "", " ", "n/a", "null", "<NA>", "b"], ["a", "b"]),
        (["none", "unknown", "-", "+"], ["+", "-", "none", "unknown"]),
        (["GOOD", "good", " Good ", "\uff47\uff4f\uff4f\uff44", "good."], ["GOOD", "good."]),
        (["True", "true", True, np.True_, "FALSE", False], ["FALSE", "True"]),
        ([0, "0", 0.0, "0.0", "1", 1, "+1"], [0, "1"]),
        (["007", "7"], ["007", "7"]),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), [1, 3]),
        (np.ma.array(["a", "b"], mask=[1, 0]), ["b"]),
        ([1, np.ma.masked, pd.NA], [1]),
        (pd.Series([LARGE, LARGE + 1, None], dtype="Int64"), [LARGE, LARGE + 1]),
        (pd.Series([LARGE, LARGE + 1, None], dtype="Int64").astype("category"), [LARGE, LARGE + 1]),
        (pa.array([LARGE, LARGE + 1, None]), [LARGE, LARGE + 1]),
        (pa.chunked_array([[LARGE, None], [LARGE + 1]]), [LARGE, LARGE + 1]),
    ],
)
def test_each_spelling_finds_its_class_or_none(either, y, classes):
    assert classes_after(either(), y) == classes


def test_a_class_keeps_its_first_spelling_across_calls_and_files(either, tmp_path):
    either().partial_fit([[0], [9]], ["GOOD", 1]).save(tmp_path / "model")
    model = learners.load(tmp_path / "model")
    assert classes_after(model, ["good", "1"]) == [1, "GOOD"]
    assert model.score([[0]], ["Good"]) == model.score([[0]], ["GOOD"])


@pytest.mark.parametrize("missing", [-1, "-1", -1.0])
def test_the_missing_label_is_found_in_any_spelling(missing):
    assert classes_after(ParsNet(missing_label=missing), [-1, "-1", -1.0, "-1.0", 1]) == [1]


def test_a_declared_class_may_look_blank(either):
    model = either()
    assert classes_after(model, ["NA", "eu", "?"], classes=["NA", "EU"]) == ["EU", "NA"]
    assert model.describe()["labels"] == 2


def test_classes_that_a_model_already_has_stay_apart(either):
    active, old = ActiveLearner(either()), ["GOOD", "good", "NaN"]
    active.step([[0], [5], [9]], [Op.LABEL] * 3, old, [0, 1, 2], verbatim=True)
    assert classes_after(active.model, [*old, "Good"]) == ["GOOD", "NaN", "good"]
    assert active.model.describe()["labels"] == 7


def test_masked_features_are_missing(either):
    X = np.ma.array([[0, 1e9], [9, 1], [1, 2]], mask=[[0, 1], [0, 0], [0, 0]])
    found, wanted = (either().partial_fit(rows, list("aba")) for rows in (X, X.filled(np.nan)))
    np.testing.assert_array_equal(found.predict_proba([[4, 5]]), wanted.predict_proba([[4, 5]]))


@given(st.lists(st.text("aA\u00e9\u00c9 ?n0.+", max_size=3) | st.integers(0, 2), max_size=12))
def test_labels_share_a_class_exactly_when_they_share_a_key(labels):
    spellings = Spellings()
    found = {label: spellings.add(label) for label in labels}
    for label, name in found.items():
        same = [other for other in labels if class_key(other) == class_key(label)]
        assert name in (None, same[0]) and {found[other] for other in same} == {name}


@pytest.mark.parametrize(("classes", "warm"), [(2, 3000), (3, 300), (4, 2000)])
@pytest.mark.parametrize("run", [50, 200])
def test_a_stuck_labeller_costs_under_a_tenth_of_the_accuracy(either, blobs, classes, warm, run):
    model, probes = either().partial_fit(*blobs(warm, classes)), blobs(500, classes, seed=1)
    before = model.score(*probes)
    model.partial_fit(blobs(run, classes, seed=2)[0], [0] * run)
    assert before > 0.98 and model.score(*probes) > 0.9 * before
    assert model.describe()["doubted"] > run / 4


def test_a_batch_of_real_cases_of_a_rare_class_is_mostly_believed():
    random = np.random.default_rng(0)
    y = np.append(random.random(6000) < 0.03, [True] * 100)
    X = random.normal(size=(len(y), 3)) + 1.2 * y[:, None]
    assert ParsNet(random_state=0).partial_fit(X, y).describe()["doubted"] < 20


def test_a_new_concept_is_not_doubted(blobs):
    model = ParsNet(random_state=0).partial_fit(*blobs(2000))
    X, y = blobs(600, seed=1)
    assert model.partial_fit(X[:100], (y[:100] + 1) % 3).score(X[100:], (y[100:] + 1) % 3) > 0.92
    assert model.describe()["doubted"] < 3


def test_runs_are_believed_of_a_new_class_and_in_the_end_of_any(either, blobs):
    model, (X, y) = either().partial_fit(*blobs(1000)), blobs(800, classes=4, seed=1)
    assert model.partial_fit(X[y == 3], y[y == 3]).describe()["doubted"] == 0
    doubted = model.partial_fit(X[:256], [0] * 256).describe()["doubted"]
    assert model.partial_fit(X[256:], [0] * 544).describe()["doubted"] == doubted > 0


def corrected(model, X, y, late):
    """Each row is first labelled 0. Where that is wrong, it is corrected so many rows later."""
    rows = [(n, Op.EVENT, n, None) for n in range(len(y))]
    rows += [(n, Op.LABEL, n, 0) for n in range(len(y))]
    for n in np.flatnonzero(y):
        rows += [(n + late, Op.RETRACT, n, 0), (n + late, Op.LABEL, n, 1)]
    _, ops, keys, labels = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    active = ActiveLearner(model, Budget(0, 1))
    active.step(X[list(keys)], ops, [label for label in labels if label is not None], keys)
    return active


@pytest.mark.parametrize("late", [0, 30])
def test_the_corrected_label_is_what_a_model_learns(either, blobs, late):
    model = corrected(either(), *blobs(2000, classes=2), late).model
    assert model.score(*blobs(500, classes=2, seed=1)) > 0.95
    assert model.describe()["doubted"] == 0


def test_the_papers_model_takes_back_a_label_that_waits_for_its_batch(blobs):
    model = corrected(ParsNet.published(random_state=0), *blobs(4000, classes=2), 0).model
    assert model.score(*blobs(500, classes=2, seed=1)) > 0.95


def test_a_label_that_is_taken_back_has_no_weight_in_the_stored_rows(blobs):
    X, y = blobs(300, classes=2)
    model = corrected(ParsNet(random_state=0), X, y, 5).model
    context, trees = model._engine.state.context, model._engine.members["trees"]
    for keys, labels, weights in (
        (context.keys, context.memory.entries["label"], context.weights),
        (trees.keys, trees.entries["label"], trees.entries["weight"]),
    ):
        assert sorted(zip(keys[weights > 0], labels[weights > 0], strict=True)) == [*enumerate(y)]


def test_retracting_what_was_never_taught_changes_nothing(make):
    active = ActiveLearner(make())
    active.step([[0.0], [1.0]], [Op.LABEL] * 2, ["a", "b"], [0, 1])
    before = active.to_bytes()
    active.step([[0.0]], [Op.RETRACT], ["c"], [0])
    assert active.to_bytes() == before


@pytest.mark.parametrize("seed", range(3))
def test_any_retractions_leave_a_sound_model_however_calls_are_split(make, blobs, seed):
    random, (X, y) = np.random.default_rng(seed), blobs(900, seed=seed)
    ops = random.choice([Op.EVENT, Op.LABEL, Op.RETRACT], len(y), p=[0.3, 0.3, 0.4])
    keys, states = random.integers(50, size=len(y)), []
    for size in (len(y), 7):
        active = ActiveLearner(make(), Budget(1, 10))
        for rows in np.split(np.arange(len(y)), range(size, len(y), size)):
            labels = y[rows][ops[rows] != Op.EVENT]
            assert np.isfinite(
                active.step(X[keys[rows]], ops[rows], labels, keys[rows]).proba
            ).all()
        states.append(ActiveLearner.from_bytes(active.to_bytes()).to_bytes())
    assert states[0] == states[1]
