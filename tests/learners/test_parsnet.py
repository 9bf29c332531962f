"""What ParsNet does beyond the contract that every learner keeps."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from learners import ActiveLearner, Budget, Op, ParsNet


def some(y, share, seed=0):
    return np.where(np.random.default_rng(seed).random(len(y)) < share, y, np.nan)


def checkerboard(n, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def orbit(n):
    """Two classes, opposite each other, that go half way round a circle."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=n)
    angle = np.pi * (y + np.arange(n) / n)
    return 4 * np.column_stack([np.cos(angle), np.sin(angle)]) + random.normal(size=(n, 2)), y


def threads(n, features=300, seed=0):
    """Four long curved classes in many dimensions: near rows agree, and far ones say nothing."""
    random = np.random.default_rng(seed)
    y, along = random.integers(4, size=n), random.random(n)
    knots = np.random.default_rng(0).normal(size=(4, 6, features))
    nearness = np.exp(-np.square(5 * along[:, None] - np.arange(6)) * 2)
    return np.einsum("nk,nkd->nd", nearness, knots[y]) + random.normal(0, 0.7, (n, features)), y


def batch_accuracy(model, X, y, labels, batch=1000):
    scores = []
    for start in range(0, len(X), batch):
        rows = slice(start, start + batch)
        scores += [model.score(X[rows], y[rows])] if start else []
        model.partial_fit(X[rows], labels[rows])
    return np.mean(scores)


@pytest.mark.parametrize("keep_rows", [True, False])
def test_learns_what_no_line_can(keep_rows):
    X, y = checkerboard(6000)
    model = ParsNet(random_state=0, keep_rows=keep_rows).partial_fit(X, some(y, 0.25))
    assert model.score(*checkerboard(1000, seed=1)) > 0.93


def test_a_lone_late_label_shows_at_once(blobs):
    X, y = blobs(4000)
    model = ParsNet(random_state=0).partial_fit(X, np.where(y < 2, some(y, 0.02), np.nan))
    third = X[y == 2]
    for row in third[:5]:
        model.teach([row], [2])
    assert np.mean(model.predict(third) == 2) > 0.8


def test_a_drift_is_counted_and_the_old_concept_dropped():
    X, y = checkerboard(4600)
    model = ParsNet(random_state=0).partial_fit(X[:4000], y[:4000])
    before = model.describe()["drifts"]
    model.partial_fit(X[4000:], 1 - y[4000:])
    assert model.describe()["drifts"] > before
    assert model.score(X, 1 - y) > 0.9


def test_follows_moving_classes_after_the_labels_stop():
    X, y = orbit(10_000)
    labels = np.where(np.arange(len(y)) < 250, y, np.nan)
    assert batch_accuracy(ParsNet(random_state=0), X, y, labels, 250) > 0.98
    assert batch_accuracy(ParsNet(random_state=0, use_unlabelled=False), X, y, labels, 250) < 0.8


def test_clusters_stay_in_place_when_a_column_is_mended():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    X[:, 0] += 1e6 + 8 * y
    model = ParsNet(random_state=0).partial_fit(X[:7], y[:7]).partial_fit(X[7:])
    low, high = model._engine.members["clusters"].shapes[0, :, 0]
    assert -1.5 < low < 0 < high < 1.5


def test_keeps_a_still_concept_after_the_labels_stop():
    X, y = checkerboard(60_000)
    model = ParsNet(random_state=0).partial_fit(X[:1000], y[:1000]).partial_fit(X[1000:])
    assert model.score(X[-2000:], y[-2000:]) > 0.94


def test_unlabelled_wide_rows_carry_a_few_labels_further():
    (X, y), test = threads(3000), threads(500, seed=1)

    def accuracy(**settings):
        models = (ParsNet(random_state=0, **settings).fit(X, some(y, 0.005, s)) for s in range(4))
        return np.mean([model.score(*test) for model in models])

    assert accuracy() > accuracy(use_unlabelled=False) + 0.03


def test_a_burst_of_alien_rows_costs_no_label():
    X, y = threads(5000)
    model = ParsNet(random_state=0).partial_fit(X[:2500], some(y[:2500], 0.05))
    model.partial_fit(np.random.default_rng(1).permuted(X[:600], axis=1))
    assert model.describe()["drifts"] > 0
    assert model.partial_fit(X[2500:]).score(*threads(500, seed=1)) > 0.95


def test_confidence_matches_accuracy_under_label_noise():
    X, y = checkerboard(20_000)
    y ^= np.random.default_rng(1).random(len(y)) < 0.2
    model = ParsNet(random_state=0).partial_fit(X[:15_000], some(y[:15_000], 0.25))
    confidence = model.predict_proba(X[15_000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[15_000:], y[15_000:]), abs=0.04)


def test_asks_near_the_boundary():
    X, y = checkerboard(6000)
    active = ActiveLearner(ParsNet(random_state=0).partial_fit(X[:1000], y[:1000]), Budget(1, 100))
    queries = active.step(X[1000:], np.full(5000, Op.EVENT), [], np.arange(1000, 6000)).queries
    assert np.median([np.abs(X[query.key]).min() for query in queries]) < 0.05


@pytest.mark.parametrize("paper", [False, True])
def test_each_ablation_removes_its_part(paper, blobs):
    X, y = blobs(12_000)
    whole, one_gaussian, fixed, plain = (
        ParsNet(random_state=0, paper=paper, **settings).partial_fit(X, some(y, 0.25))
        for settings in ({}, {"agmm": False}, {"evolve": False}, {"slash": False})
    )
    assert one_gaussian.describe()["components"] == 1 < whole.describe()["components"]
    assert fixed.describe()["width"] == (3 if paper else 31) < whole.describe()["width"]
    assert min(model.score(X, y) for model in (whole, one_gaussian, fixed, plain)) > 0.95


def test_wide_results_do_not_depend_on_the_thread_count():
    X, y = threads(1500)
    results = []
    for count in (1, 2):
        with threadpool_limits(count):
            results.append(
                ParsNet(random_state=0).partial_fit(X, some(y, 0.1)).predict_proba(X[:50])
            )
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("settings", [{}, {"keep_rows": False}, {"paper": True}], ids=str)
@pytest.mark.parametrize("features", [4, 24, 100, 300])
def test_the_torch_export_predicts_the_same(features, settings):
    torch = pytest.importorskip("torch")
    X, y = threads(1300, features)
    names = [None if np.isnan(label) else "dbca"[int(label)] for label in some(y, 0.1)]
    model = ParsNet(random_state=0, **settings).partial_fit(X, names)
    rows = threads(200, features, seed=1)[0].astype(np.float32)
    rows[0, 0], rows[1, 1] = np.nan, np.inf
    module, expected = model.to_torch(), model.predict_proba(rows)
    model.partial_fit(X, names)  # the export is a copy
    gaps = np.abs(module(torch.tensor(rows)).softmax(1).detach().numpy() - expected).max(axis=1)
    assert np.quantile(gaps, 0.97) < 2e-3  # a near tie for the last neighbour may fall either way


def test_there_is_nothing_to_export_before_a_label():
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match="no label"):
        ParsNet().partial_fit([[1.0]]).to_torch()


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("sea", (91.41, 89.47, 88.01)),
        ("hyperplane", (92.28, 91.67, 86.82)),
        ("weather", (72.58, 70.24, 72.33)),
    ],
)
def test_published_lands_near_the_paper(name, figures, data_dir):
    with np.load(data_dir / f"{name}.npz") as stream:
        X, y = stream["X"], stream["y"]
    first_batch = np.where(np.arange(len(y)) < 1000, y, np.nan)
    scores = [
        [
            100 * batch_accuracy(ParsNet.published(random_state=seed), X, y, labels)
            for labels in (some(y, 0.5, seed), some(y, 0.25, seed), first_batch)
        ]
        for seed in range(5)
    ]
    np.testing.assert_allclose(np.mean(scores, axis=0), figures, atol=1.5)


def test_wide_noise_that_keeps_starting_new_eras_does_not_overflow_the_buffer():
    random, model = np.random.default_rng(0), ParsNet(random_state=0)
    for _ in range(1500):
        X = random.standard_normal((2, 1024), np.float32)
        model.partial_fit(X).teach(X, [0, 1])
        buffer = model._engine.members["network"].buffer
        assert buffer.tally["waiting"][0] <= len(buffer.rows)
    assert model.describe()["labels"] == 3000
