"""What every member of the ensemble promises, at each width of row for which it is used."""

import numpy as np
import pytest

from learners import ActiveLearner, ParsNet
from learners.ensemble import blend
from learners.ensemble.context import Spec
from learners.ensemble.members import MEMBERS
from learners.storage.parts import stored_arrays
from tests.support.learners import rewrite

pytestmark = pytest.mark.parametrize(
    ("name", "features"),
    [
        (name, features)
        for name, kind in MEMBERS.items()
        for features in (4, 24, 40, 300)
        if kind.weight(Spec(features)) and (name, features) != ("tokens", 300)  # no columns
    ],
)


@pytest.fixture(autouse=True)
def never_resting(monkeypatch):
    for kind in MEMBERS.values():
        monkeypatch.setattr(kind, "trial", lambda spec: 0)


@pytest.fixture
def draw(blobs, features):
    return lambda n, classes=3, seed=0: blobs(n, classes, seed, features)


@pytest.fixture
def model(name, draw):
    X, y = draw(1200)
    labels = y if name == "trees" else np.where(np.arange(1200) % 4, np.nan, y)
    return ParsNet(random_state=0).partial_fit(X, labels)


def head(model, name):
    return list(model._engine.members).index(name)


def opinions(model, name, X):
    """The member's log-odds, as the blend takes them, with the classes in sorted order."""
    found = []
    for row in X:
        model.predict_proba([row])
        found.append(model._engine.state.blend.scratch.opinions[head(model, name)].copy())
    return (np.array(found) + model._engine.state.context.priors)[:, model._classes.numbers]


def accuracy(model, name, X, y):
    return np.mean(opinions(model, name, X).argmax(axis=1) == y)


def state(model, name):
    return {key: array.tobytes() for key, array in stored_arrays(model._engine.members[name])}


def without(model, name):
    """The model as a release that lacked this member would have stored it."""

    def remove(meta, arrays):
        meta["parts"] = [part for part in meta["parts"] if part[0] != name]
        for key in [key for key in arrays if key.startswith(f"{name}.")]:
            del arrays[key]
        for key, axes in {
            "weights": [1],
            "filed": [1],
            "covariance": [0, 1],
            "duties": [0],
        }.items():
            for axis in axes:
                arrays[f"blend.{key}"] = np.delete(arrays[f"blend.{key}"], head(model, name), axis)

    return ActiveLearner.from_bytes(rewrite(ActiveLearner(model), remove)).model


def test_it_learns_by_itself(name, model, draw):
    assert accuracy(model, name, *draw(200, seed=1)) > 0.95


def test_it_goes_on_learning(name, model, draw):
    X, y = draw(5000, classes=4, seed=1)
    model.partial_fit(X, (y + 1) % 4)  # a new class, and each old one somewhere else
    X, y = draw(200, classes=4, seed=2)
    assert accuracy(model, name, X, (y + 1) % 4) > 0.9


def test_scoring_changes_nothing_and_is_always_finite(name, model, draw, features):
    wild = [np.full(features, value) for value in (np.nan, np.inf, 1e30, 0.0)]
    X, before = np.vstack([draw(5, seed=1)[0], wild]), state(model, name)
    first = opinions(model, name, X)
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(opinions(model, name, X[::-1])[::-1], first)
    assert state(model, name) == before


def test_all_that_it_knows_is_stored(name, model, draw):
    loaded = ActiveLearner.from_bytes(ActiveLearner(model).to_bytes()).model
    X, y = draw(700, classes=4, seed=1)
    for each in (model, loaded):
        each.partial_fit(X[:350]).partial_fit(X[350:], y[350:])
    assert state(loaded, name) == state(model, name)


def test_a_stored_model_that_lacks_it_gives_it_no_weight(name, model, draw):
    older, X = without(model, name), draw(50, seed=1)[0]
    assert not older._engine.state.blend.weights[:, head(older, name)].any()
    model._engine.state.blend.weights[:, head(model, name)] = 0
    np.testing.assert_array_equal(older.predict_proba(X), model.predict_proba(X))


def test_it_can_join_an_old_model_and_earn_weight(name, model, draw):
    older = without(model, name)
    weights = older._engine.state.blend.weights
    weights[:] = 0  # so that it has something to add
    older.partial_fit(*draw(1500, seed=1))
    assert accuracy(older, name, *draw(200, seed=2)) > 0.95
    assert weights[blend.LEARNED, head(older, name)] > 0
    ActiveLearner.from_bytes(ActiveLearner(older).to_bytes())


def test_an_older_version_is_migrated_and_a_newer_is_refused(name, model, monkeypatch):
    kind, old, seen = MEMBERS[name], ActiveLearner(model).to_bytes(), []
    with monkeypatch.context() as patch:
        migrations = (*kind.migrations, lambda arrays: seen.append(set(arrays)) or arrays)
        patch.setattr(kind, "migrations", migrations)
        new = ActiveLearner.from_bytes(old).to_bytes()
        ActiveLearner.from_bytes(new)
    assert seen == [state(model, name).keys()]
    with pytest.raises(ValueError, match=f"{name} has version {kind.version() + 1}.*upgrade"):
        ActiveLearner.from_bytes(new)


def test_its_torch_export_scores_the_same(name, model, draw):
    torch = pytest.importorskip("torch")
    X, frozen = draw(100, seed=1)[0], model.to_torch()
    numbers = frozen.conditioned(given := torch.tensor(X))
    x = ((numbers - frozen.offset) * frozen.gain).clamp(-5, 5)
    logits = frozen.opinions(given, numbers, x)[head(model, name)][:, frozen.columns].detach()
    found, expected = (
        np.maximum(some - some.max(axis=1, keepdims=True), 1 - blend.DOUBT)
        for some in (logits.numpy(), opinions(model, name, X))
    )
    assert np.quantile(np.abs(found - expected), 0.97) < 0.01
