"""Numbers as they come: both learners cope with each, under default settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from learners import ParsNet
from learners.inputs import conditioning

HELD_OUT = 1000


def line(n, seed=0):
    """Rows whose first column all but decides the class."""
    X = np.random.default_rng(seed).normal(size=(n, 3))
    return X, (X[:, 0] + 0.3 * X[:, 1] > 0).astype(int)


def held_out(model, X, y):
    return model.partial_fit(X[:-HELD_OUT], y[:-HELD_OUT]).score(X[-HELD_OUT:], y[-HELD_OUT:])


@pytest.mark.parametrize("sentinel", [-999, 9999, 2**31 - 1, -1e30])
def test_a_sentinel_costs_little_more_than_a_blank(either, sentinel):
    X, y = line(6000)
    X[::10, 0] = np.nan
    blank = held_out(either(), X, y)
    assert held_out(either(), np.nan_to_num(X, nan=sentinel), y) > blank - 0.06


@pytest.mark.parametrize(
    "spoil",
    [lambda x: np.exp(3 * x), lambda x: -np.exp(3 * x), lambda x: np.sinh(4 * x)],
    ids=["high", "low", "both"],
)
def test_a_heavy_tail_is_drawn_in(either, spoil):
    X, y = line(6000)
    X[:, 0] = spoil(X[:, 0])
    assert held_out(either(), X, y) > 0.9


@pytest.mark.parametrize("offset", [1.7e9, -1.7e9, 1.7e12])
def test_a_large_offset_loses_no_digits(either, offset):
    X, y = line(6000)
    X[:, 0] += offset
    assert held_out(either(), X, y) > 0.92


def test_a_column_of_epoch_times_does_little_harm(either):
    X, y = line(6000)
    timed = np.column_stack((X, 1.7e9 + 60 * np.arange(len(X))))
    assert held_out(either(), timed, y) > 0.86


@pytest.mark.parametrize("value", [0.0, np.nan])
@pytest.mark.parametrize("rows", [600, 6000])
def test_a_column_that_is_zero_or_blank_at_first_comes_to_count(either, value, rows):
    X, y = line(rows + 4000)
    X[:rows, 0] = value
    assert held_out(either(), X, y) > 0.92


@pytest.mark.parametrize("frozen", [slice(1), slice(None)], ids=["one column", "all"])
def test_a_sensor_that_freezes_and_comes_back_needs_no_new_label(either, frozen):
    X, y = line(14_000)
    X[2000:12_000, frozen] = X[2000, frozen]
    model = either().partial_fit(X[:2000], y[:2000]).partial_fit(X[2000:12_000])
    assert model.score(X[12_000:], y[12_000:]) > 0.92


@pytest.mark.parametrize("factor", [1000, 60, 0.001])
@pytest.mark.parametrize("rows", [30, 600, 3000])
@pytest.mark.parametrize("column", [0, 2], ids=["deciding", "noise"])
def test_a_wrong_unit_in_the_first_rows_is_outgrown(either, factor, rows, column):
    X, y = line(rows + 5000)
    X[:rows, column] *= factor
    assert held_out(either(), X, y) > 0.89


def test_a_flag_that_is_long_zero_still_decides_the_class(either):
    random = np.random.default_rng(0)
    X = random.normal(size=(420_000, 4))
    X[:, 3] = np.arange(len(X)) % 25_000 >= 24_980
    model = either().partial_fit(X, np.where(X[:, 3], 2, X[:, 0] > 0))
    X[:, 3] = 1
    assert model.score(X[:500], [2] * 500) > 0.9


def rare_class(share, features, shift):
    """Rows and labels; and later rows of the usual class and of the rare one."""
    random = np.random.default_rng(0)
    y = (random.random(200_000) < share).astype(int)
    X = random.normal(size=(len(y), features)) + shift * y[:, None]
    usual = random.normal(size=(10_000, features))
    return X, y, usual, usual[:1000] + shift


@pytest.mark.parametrize("shape", [(0.0005, 4, 3), (0.0002, 8, 2), (0.001, 30, 1)], ids=str)
def test_a_very_rare_class_is_found_as_by_logistic_regression(either, shape):
    X, y, usual, rare = rare_class(*shape)
    model = either().partial_fit(X, y)
    assert model.predict(rare).mean() > LogisticRegression().fit(X, y).predict(rare).mean() - 0.15
    assert model.predict(usual).mean() < 0.002


@pytest.mark.parametrize("features", [4, 100])
def test_fit_gives_the_same_model_in_any_order(either, blobs, features):
    X, y = blobs(3000, classes=4, features=features)
    order = y.argsort()
    model = either().fit(X[order], y[order])
    np.testing.assert_array_equal(model.predict_proba(X), either().fit(X, y).predict_proba(X))
    assert model.score(*blobs(500, 4, 1, features)) > 0.97


@pytest.mark.parametrize(("rows", "features"), [(3000, 4), (30_000, 4), (15_000, 30)])
def test_a_stream_keeps_a_class_that_has_stopped_coming(either, blobs, rows, features):
    X, y = blobs(rows, features=features)
    order = y.argsort(kind="stable")
    assert either().partial_fit(X[order], y[order]).score(*blobs(600, 3, 1, features)) > 0.95


def test_whole_numbers_may_be_codes():
    X, _ = line(8000)
    random = np.random.default_rng(1)
    stores = random.integers(60, size=len(X))
    X[:, 0], y = 1000 + 7 * stores, random.integers(2, size=60)[stores]
    assert held_out(ParsNet(random_state=0), X, y) > 0.97


@given(st.lists(st.floats(-1e30, 1e30), min_size=64, max_size=64))
def test_conditioning_keeps_the_order_of_the_values_that_it_has_seen(values):
    (condition,), sample = np.zeros(1, conditioning.CONDITION).view(np.recarray), np.array(values)
    condition.sampled = len(sample)
    conditioning.review(condition, sample.copy())
    inner = np.sort(sample[(sample.min() < sample) & (sample < sample.max())])
    mended = [conditioning.conditioned(condition, value) for value in inner]
    assert np.isfinite(mended).all()
    assert mended == sorted(mended)
