"""SLASH's three parts: each against its formula, and each at work in both schedules."""

import copy

import numpy as np
import pytest
from numba import njit

from learners import ParsNet
from learners.parsnet import slash
from learners.parsnet.network import ANCHOR, IMPORTANCE, PATH, WEIGHTS, new_network
from learners.rows import UNLABELLED
from tests.support.learners import in_python

both_schedules = pytest.mark.parametrize("paper", [True, False], ids=["published", "ensemble"])


def overlapping(n, seed):
    """Clusters that lean to a class, each cut by a line that only the network can see."""
    random = np.random.default_rng(seed)
    cluster, noise = random.integers(4, size=n), random.normal(size=(n, 2))
    X = 12.0 * np.array([[0, 0], [1, 1], [2, 0], [3, 1]])[cluster] + noise
    lean = np.array([-1.2, 0.0, 0.6, 1.2])[cluster]
    return X, (noise[:, 1] + random.normal(0, 0.3, n) + lean > 0).astype(int)


def trained(paper, **settings):
    """Past the row from which the paper labels rows itself."""
    return ParsNet(random_state=0, paper=paper, **settings).partial_fit(*overlapping(11_000, 0))


def inner(model):
    return (model._engine.state if model.paper else model._engine.members["network"]).model


def steps(model):
    return int(inner(model).net.tally["steps"][0])


@njit
def self_labels(model, scaled):
    return [slash.self_label(model, WEIGHTS, scaled[i : i + 1]) for i in range(len(scaled))]


def test_a_row_is_self_labelled_only_if_the_network_and_the_mixture_are_sure_and_agree():
    model, X = trained(paper=True), np.random.default_rng(1).random((2000, 2)) * [36, 12]
    scaler, mixture = model._engine.state.scaler, inner(model).mixture
    # Make both doubt, and in different places.
    mixture.tally["size"], mixture.variances[:], mixture.components["support"] = 30, 0.002, 1
    random = np.random.default_rng(0)
    mixture.centres[:] = random.random(mixture.centres.shape)
    mixture.counts[:] = random.uniform(1, 3, mixture.counts.shape)
    inner(model).net.planes[WEIGHTS, -2:] *= 0.3
    x, size = (X - scaler.offset) * scaler.gain, mixture.tally["size"][0]
    distances = np.square(x[:, None] - mixture.centres[:size]) / mixture.variances[:size]
    volumes = mixture.variances[np.arange(size), distances.argmax(axis=2)]
    odds = np.exp(-distances.max(axis=2) / 2) / np.sqrt(volumes) @ mixture.counts[:size]
    proba = model.predict_proba(X)[:, model._classes.seen]
    conditions = np.array(
        [
            proba.max(axis=1) > 0.6,
            odds.max(axis=1) / odds.sum(axis=1) > 0.55,
            proba.argmax(axis=1) == odds.argmax(axis=1),
        ]
    )
    decides_alone = ~conditions & (conditions.sum(axis=0) == 2)
    assert decides_alone.sum(axis=1).min() > 10

    found = self_labels(inner(model), np.c_[x, np.ones(len(x))].astype(np.float32))
    expected = np.where(conditions.all(axis=0), proba.argmax(axis=1), UNLABELLED)
    assert np.sum(found != expected) <= 2  # a row on a threshold may fall either way


@pytest.mark.parametrize("size", [0.01, 100.0], ids=["plain", "normalised"])
def test_importance_and_the_hedge_follow_their_formulas(size):
    net, random = in_python(new_network(2, 0, 16, False)), np.random.default_rng(0)
    net.tally["units"] = 16
    net.planes[:] = random.normal(size=net.planes.shape)
    net.planes[PATH] *= size
    net.planes[IMPORTANCE] = 0.1
    old = net.planes.copy()
    importance = 0.1 + np.abs(old[PATH]) / (np.square(old[WEIGHTS] - old[ANCHOR]) + 0.001)
    assert (importance.max() > 500) == (size > 1)
    importance /= np.linalg.norm(importance) if size > 1 else 1

    slash.consolidate(net)
    np.testing.assert_allclose(net.planes[IMPORTANCE], importance, rtol=1e-4)
    assert not net.planes[PATH].any()
    net.planes[WEIGHTS] += 1
    slash.hedge(net, 3.0)
    left = 1 - np.minimum(3 * importance, 1)
    np.testing.assert_allclose(net.planes[WEIGHTS] - old[WEIGHTS], left, atol=1e-4)


@both_schedules
@pytest.mark.parametrize("on", [True, False])
def test_unlabelled_rows_train_the_classifier(paper, on):
    model, (X, y) = trained(paper, slash=on), overlapping(1000, 1)
    before = steps(model)
    model.partial_fit(X, [y[0], *[None] * 999] if paper else None)
    self_taught = steps(model) - before - paper * (1 + on)
    assert self_taught > (300 if paper else 1) if on else self_taught == 0
    assert model.score(*overlapping(1000, 2)) > 0.7


@both_schedules
def test_the_hedge_holds_important_weights_against_self_labels(paper):
    def movement(strength):
        model, (X, y) = copy.deepcopy(start), overlapping(1000, 1)
        inner(model).hyperparameters["hedge"] = strength
        inner(model).hyperparameters["generative_rate"] = 0
        inner(model).hyperparameters["evolves"] = False
        model.partial_fit(X, [y[0], *[None] * 999] if paper else None)
        planes, before = inner(model).net.planes, inner(start).net.planes
        return np.sum(planes[IMPORTANCE] * np.square(planes[WEIGHTS] - before[WEIGHTS]))

    start = trained(paper)
    assert movement(1000.0) < 0.8 * movement(0.0)


@both_schedules
@pytest.mark.parametrize("on", [True, False])
def test_labelled_rows_are_learned_with_noise(paper, on):
    plain, (X, y) = trained(paper, slash=on), overlapping(1000, 1)
    noisy, before = copy.deepcopy(plain), steps(plain)
    inner(noisy).hyperparameters["noise"] = 0.5
    weights = [inner(model.partial_fit(X, y)).net.planes[WEIGHTS] for model in (plain, noisy)]
    assert np.array_equal(*weights) != on
    assert not paper or steps(plain) - before == 1000 * (1 + on)
