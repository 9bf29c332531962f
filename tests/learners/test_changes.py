"""Changing a model without starting over, and asking it why."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import learners
from learners import MPART, ActiveLearner, Alignment, Budget, Op, Packed, ParsNet, unpack
from learners.storage import files
from tests.support.learners import orders

each_learner = pytest.mark.parametrize("make", [ParsNet, MPART, ParsNet.published])
ours = pytest.mark.parametrize("make", [ParsNet, MPART])
NAMES = st.lists(st.sampled_from("abcdef"), unique=True)


def blobs(n, seed=0, width=4):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n)
    return random.normal(size=(n, width)) + 5.0 * (np.arange(width) == y[:, None]), y


def again(model):
    return learners.loads(model.to_bytes())


@given(NAMES, NAMES, NAMES, st.sampled_from([0.5, 2e9 + 1]))
def test_alignment_keeps_each_value_under_its_name(given, wanted, ignored, scale):
    def values(rows, names):
        named = unpack(rows.named(0)).get("numbers", {})
        exact = [named.pop(f"features[{n}]", x) for n, x in enumerate(np.float32(rows.X[0]))]
        return {n: float(x) for n, x in zip(names, exact, strict=True) if x == x} | named

    row = {name: scale * ord(name) for name in given}
    rows = Alignment(given, wanted, ignored, copies=True)(Packed(np.array([list(row.values())])))
    kept = {name: value for name, value in row.items() if name not in ignored}
    assert values(rows, wanted) == kept
    narrow = rows._replace(X=rows.X.astype(np.float32))
    assert values(Alignment(wanted, given, copies=True)(narrow), given) == kept


@each_learner
def test_a_renamed_class_keeps_its_probabilities(make):
    X, y = blobs(1500)
    before = (model := make(random_state=0).partial_fit(X, y)).predict_proba(X)
    model.rename_class(0, 7)
    assert model.classes_.tolist() == [1, 2, 7]
    np.testing.assert_array_equal(again(model).predict_proba(X), before[:, [1, 2, 0]])
    with pytest.raises(ValueError, match="no class 0"):
        model.rename_class(0, 1)


@ours
def test_merged_classes_lose_no_accuracy_then_or_later(make):
    (X, y), (later, truth) = blobs(1500), blobs(3000, seed=1)
    model = make(random_state=0).partial_fit(X, y)
    before, merged = model.score(later, truth), np.where(truth == 0, 1, truth)
    model.rename_class(0, 1)
    assert model.classes_.tolist() == [1, 2]
    for part in np.split(np.arange(3000), 10):
        model = again(model)
        assert model.score(later, merged) >= before - 0.01
        np.testing.assert_allclose(model.predict_proba(later[part]).sum(1), 1, atol=1e-5)
        model.partial_fit(later[part], merged[part])


def test_a_step_counts_merged_classes_once_and_meets_new_ones():
    active = ActiveLearner(MPART().partial_fit([[0], [5], [9]], ["a", "b", "c"]), Budget(0, 1))
    active.model.rename_class("a", "C")
    step = active.step([[0], [20], [20]], [Op.EVENT, Op.LABEL, Op.EVENT], ["d"], [1, 2, 3])
    assert active.classes == ["b", "C", "d"] and step.known.tolist() == [2, 2, 3]
    assert step.proba[[0, 2]].argmax(1).tolist() == [1, 2]


@ours
def test_a_model_does_without_a_feature_that_the_others_imply(make):
    random = np.random.default_rng(0)
    level, gap = 50 * random.normal(size=5000), random.normal(size=5000)
    frame = pd.DataFrame({"low": level, "high": level + 30 * gap, "middle": level + 15 * gap})
    y = gap > 0
    model = make(random_state=0).partial_fit(frame[:4000], y[:4000])
    before = model.score(frame[4000:], y[4000:])
    model.ignore(["high"])
    model = again(model)
    assert model.columns_["high"] == "left out: ignored"
    assert model.score(frame[4000:].drop(columns="high"), y[4000:]) >= before - 0.01
    spoilt = frame[4000:].assign(high=-1.0)
    np.testing.assert_array_equal(model.predict_proba(spoilt), model.predict_proba(frame[4000:]))
    model.ignore([])
    assert model.score(frame[4000:], y[4000:]) == before


@ours
def test_an_ignored_column_teaches_nothing_however_the_rows_are_split(make):
    frame, y = orders(600)
    first, second = (make(random_state=0).partial_fit(frame[:300], y[:300]) for _ in range(2))
    for model in (first, second):
        model.ignore(["shop", "note", "amount"])
    first.partial_fit(frame[300:], y[300:])
    other = frame.assign(shop="x", note="nothing to say here", amount=9.0)
    for rows in (slice(300, 301), slice(301, 600)):
        second.partial_fit(other[rows], y[rows])
    assert first.to_bytes() == second.to_bytes()


def holds(model, row):
    """Whether any array has all of a row's values side by side, along any axis."""
    for array in files.unpack(model.to_bytes())[2].values():
        parts = [array[name] for name in array.dtype.names] if array.dtype.names else [array]
        for part in (p for p in parts if p.dtype.kind == "f" and p.ndim and len(row) in p.shape):
            for axis in (n for n, size in enumerate(part.shape) if size == len(row)):
                lines = np.moveaxis(part, axis, -1).astype(np.float32)
                if (lines == np.float32(row)).all(-1).any():
                    return True
    return False


@each_learner
@pytest.mark.parametrize(("rows", "width"), [(7, 6), (300, 6), (1500, 6), (1500, 40)])
def test_a_model_can_leave_its_rows_out_and_go_on(make, rows, width):
    X, y = blobs(rows, width=width)
    model = make(random_state=0).partial_fit(X, y)
    recent, probes = X[-60:], blobs(1000, 1, width)
    assert any(holds(model, row) for row in recent)
    before = model.score(*probes)
    model.forget_rows()
    model = again(model)
    assert not any(holds(model, row) for row in recent)
    if rows > 1000:
        assert model.score(*probes) > before - 0.02
        assert model.partial_fit(*blobs(2500, 2, width)).score(*probes) > before - 0.02


@pytest.mark.parametrize("width", [6, 40])
def test_chosen_rows_are_erased_and_the_others_stay(width):
    X, y = blobs(1200, width=width)
    active = ActiveLearner(ParsNet(random_state=0), Budget(0, 1))
    active.step(X, [Op.LABEL] * len(X), y.tolist(), np.arange(len(X)))
    active.model.forget_rows(lambda keys: keys % 2 == 1)
    assert [holds(active.model, row) for row in X[-10:]] == [True, False] * 5
    assert again(active.model).score(*blobs(500, 1, width)) > 0.97


def ruled(rule, n, seed):
    random = np.random.default_rng(seed)
    notes = random.choice(["please", "deliver", "parcel", "quietly", "before", "noon"], (n, 4))
    frame = pd.DataFrame(random.normal(size=(n, 4)), columns=["heat", "force", "speed", "load"])
    frame["shop"] = [f"s{number}" for number in random.integers(10, size=n)]
    frame["note"] = [" ".join([*w, random.choice(["urgent", "calm"])]) for w in notes]
    truths = {
        "force": frame["force"] > 0.3,
        "load": frame["load"].abs() > 1,
        "shop": frame["shop"].isin(["s1", "s4", "s5", "s8"]),
        "note": frame["note"].str.contains("urgent"),
    }
    return frame, truths[rule]


@pytest.mark.parametrize("rule", ["force", "load", "shop", "note"])
def test_the_deciding_column_comes_first_nine_times_in_ten(rule):
    model = ParsNet(random_state=0).partial_fit(*ruled(rule, 3000, 0))
    frame, before = ruled(rule, 200, 1)[0], model.to_bytes()
    found = model.explain(frame)
    assert np.mean([next(iter(effects)) == rule for effects in found]) >= 0.9
    assert model.explain(frame[70:71]) == found[70:71] and model.to_bytes() == before


@each_learner
def test_an_explanation_names_features_by_place_and_is_about_one_class(make):
    X, y = blobs(2000)
    model, row = make(random_state=0), [[0.0, 5.0, 0.0, 0.0]]
    assert model.explain(row) == [{}]
    [effects] = model.partial_fit(X, y).explain(row, top=4)
    assert effects["features[1]"] > abs(effects.get("features[3]", 0))
    assert model.explain(row, top=4, of=[2])[0].get("features[1]", 0) <= 0
    with pytest.raises(ValueError, match="no class"):
        deepcopy(model).explain(row, of=[9])


def test_a_number_that_came_by_name_is_explained_too():
    random = np.random.default_rng(0)
    rows = [{"a": a, "late": b} for a, b in random.normal(size=(4000, 2)).tolist()]
    model = ParsNet(random_state=0).partial_fit([{"a": 0.0}])
    model.partial_fit(rows, [row["late"] > 0 for row in rows])
    assert [*model.explain([{"a": 1.0, "late": 1.5}], top=1)[0]] == ["late"]
