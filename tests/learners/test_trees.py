"""The boosted trees: they are LightGBM's, and their work is bounded on an endless stream."""

import lightgbm
import numpy as np
import pytest

from learners import ParsNet
from learners.ensemble.members import trees
from learners.ensemble.members.trees import boosting, forest, grower
from tests.support.learners import in_python, orders


@pytest.fixture
def refits(monkeypatch):
    """The rows of each refit."""
    sizes, fit = [], boosting.fit
    monkeypatch.setattr(boosting, "fit", lambda X, *more: sizes.append(len(X)) or fit(X, *more))
    return sizes


@pytest.mark.parametrize("seed", range(3))
def test_a_stored_tree_sends_each_row_where_lightgbm_does(seed):
    X = np.random.default_rng(seed).normal(size=(600, 5)).astype(np.float32)
    features, gradients, hessians = np.array([1, 3, 4]), X[:, 1] * X[:, 3], np.ones(600, "f4")
    ours = forest.Forest.new(1, 2)
    with grower.grower_of(X, features, seed) as growing:
        assert growing.grow(gradients, hessians, ours.nodes[0])
    parameters = dict(pair.split("=") for pair in f"{grower.PARAMETERS} seed={seed}".split())
    booster = lightgbm.Booster(parameters, lightgbm.Dataset(X[:, features], params=parameters))
    booster.update(fobj=lambda *_: (gradients, hessians))
    leaves = np.zeros((len(X), 1), np.uint8)
    for row, leaf in zip(X, leaves, strict=True):
        forest.predict(in_python(ours), row, leaf, np.zeros(2, np.float32))
    np.testing.assert_array_equal(leaves, booster.predict(X[:, features], pred_leaf=True))


def test_rows_that_never_vary_give_no_tree():
    model = ParsNet(random_state=0).partial_fit([[2.5]] * 1200, [0, 1] * 600)
    assert model.describe()["trees"] == 0
    assert model.predict_proba([[2.5]])[0, 0] == pytest.approx(0.5, abs=0.1)


def test_only_labels_bring_a_refit(refits):
    frame, y = orders(3000)
    model = ParsNet(random_state=0).partial_fit(frame).teach(frame[:55], y[:55])
    assert not refits
    model.teach(frame[55:56], y[55:56])
    assert refits == [56]


def test_refits_cost_a_bounded_amount_each_and_for_each_row(refits):
    random = np.random.default_rng(0)
    X, y = random.integers(100, size=(150_000, 2)), random.integers(2, size=150_000)
    ParsNet(random_state=0).partial_fit(X, y)  # noise, so that every row is worth storing
    assert max(refits) == trees.MOST_ROWS
    assert sum(refits) < 1.2 * len(X)
