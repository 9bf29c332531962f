"""ParsNet's kernels, each against its formula or an independent oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from learners.ensemble import drift
from learners.ensemble.members.neighbours import graph as neighbours
from learners.features.subspace import new_code
from learners.kernels import product
from learners.kernels.arrays import as_record
from learners.kernels.random import corrupt, new_random
from learners.parsnet import memory, mixture, network
from learners.parsnet.hyperparameters import Hyperparameters
from tests.support.learners import in_python


@njit
def multiply(a, b, out, columns):
    product.multiply(a, b, out, columns)


@njit
def gradient(net, batch, rows, generative):
    if generative:
        network.reconstruction_gradient(net, batch, rows)
    else:
        network.class_gradient(net, batch, rows)


@njit
def find(graph, search, code):
    neighbours.find(graph, search, code, True)


@given(st.integers(1, 9), st.integers(1, 20), st.integers(1, 150))
def test_the_product_is_right_and_each_row_stands_alone(rows, depth, columns):
    random, padded = np.random.default_rng(columns), product.in_lanes(columns)
    a = random.standard_normal((rows, depth), np.float32)
    b = random.standard_normal((depth, padded + 16), np.float32)
    together, alone = np.zeros((2, rows, padded + 16), np.float32)
    multiply(a, b, together, columns)
    for i in range(rows):
        multiply(a[i : i + 1], b, alone[i : i + 1], columns)
    np.testing.assert_allclose(together[:, :columns], a @ b[:, :columns], atol=1e-4)
    np.testing.assert_array_equal(together, alone)
    assert not together[:, padded:].any()


@pytest.mark.parametrize("generative", [False, True], ids=["classifier", "autoencoder"])
@pytest.mark.parametrize("rectified", [True, False])
@pytest.mark.parametrize(("rows", "features", "units", "classes"), [(1, 3, 2, 2), (7, 20, 37, 5)])
def test_gradients_match_autograd(rectified, generative, rows, features, units, classes):
    torch = pytest.importorskip("torch")
    random, net = np.random.default_rng(0), network.new_network(features, classes, 48, rectified)
    planes = net.planes
    planes[network.WEIGHTS, :, :units] = random.normal(0, 0.3, (planes.shape[1], units))
    net.tally[["classes", "units", "decoder_gain"]] = classes, units, 0.7
    batch = network.new_batch(net, rows)
    batch.x[:], batch.clean[:] = random.random((2, rows, features + 1))
    batch.x[:, -1], batch.targets[:] = 1, random.integers(classes, size=rows)

    theta = torch.tensor(planes[network.WEIGHTS, :, :units], requires_grad=True)
    w, b, d = theta[:features, 1:], theta[features, 1:], theta[:features, 0]
    v, c = theta[features + 1 :, 1:], theta[features + 1 :, 0]
    x, clean = torch.tensor(batch.x[:, :-1]), torch.tensor(batch.clean[:, :-1])
    hidden = (torch.relu if rectified else torch.sigmoid)(x @ w + b)
    if generative:
        decoded = hidden @ w.T + d
        loss = ((0.7 * decoded if rectified else decoded.sigmoid()) - clean).square().sum() / 2
    else:
        targets = torch.tensor(batch.targets)
        loss = torch.nn.functional.cross_entropy(hidden @ v.T + c, targets, reduction="sum")
    loss.backward()

    gradient(net, batch, rows, generative)
    np.testing.assert_allclose(batch.gradient[:, :units], theta.grad, rtol=1e-3, atol=1e-5)


@given(st.integers(1, 70), st.integers(1, 12))
def test_the_search_finds_the_nearest_that_are_awake(size, length):
    random = np.random.default_rng(size)
    graph = in_python(neighbours.new_graph(length, 80, 0))
    codes, asleep = random.standard_normal((size, length), np.float32), random.random(size) < 0.3
    graph.tally["size"] = size
    for node, code in enumerate(codes):
        neighbours.set_code(graph, node, code)
        if asleep[node]:
            neighbours.put_to_sleep(graph, node)
    search, sought = neighbours.new_search(graph, False), new_code(length)
    sought[0, :-1] = random.standard_normal(length)
    find(graph._make(map(np.asarray, graph)), search, sought)

    distances = np.square(codes - sought[0, :-1]).sum(axis=1)
    found = search.nearest[search.strengths > 0]
    assert not asleep[found].any()
    expected = np.sort(distances[~asleep])[: neighbours.K]
    np.testing.assert_allclose(distances[found], expected, rtol=2e-3, atol=1e-5)


@given(st.lists(st.booleans(), max_size=120), st.sampled_from([6, 8]))
def test_memory_always_holds_the_latest_labelled_rows(labelled, limit):
    kept, taught = memory.Memory.new(1, 8, 8, limit), []
    for serial, has_label in enumerate(labelled):
        if has_label or limit < 8:
            remember(kept, np.float32([serial]), 0 if has_label else -1)
            taught += [serial] * has_label
    span = kept.tally["span"][0]
    assert min(len(taught), limit - 1) <= span <= limit
    slots = kept.taught[(len(taught) - 1 - np.arange(span)) % 8]
    assert kept.rows[slots, 0].tolist() == taught[::-1][:span]
    kept.check(classes=1)


@njit
def remember(kept, row, label):
    memory.remember(kept, row, label)


@njit
def observe(gaussians, values, random, X, labels):
    for i in range(len(X)):
        mixture.observe(gaussians, values[0], random, X[i], labels[i], 0.5)
    mixture.match(gaussians, X[0])


def test_the_mixture_finds_the_clusters_and_weighs_them_by_its_formula():
    random = np.random.default_rng(0)
    centres, y = np.array([[0.2, 0.2], [0.8, 0.3], [0.5, 0.9]]), random.integers(3, size=900)
    X = (centres[y] + random.normal(0, 0.04, (900, 2))).astype(np.float32)
    gaussians = mixture.new_mixture(2, 3, 16)
    observe(gaussians, as_record(Hyperparameters()), new_random(0), X, y)

    size = gaussians.tally["size"][0]
    np.testing.assert_allclose(
        gaussians.centres[gaussians.counts.argmax(axis=0)], centres, atol=0.02
    )
    distances = np.square(X[0] - gaussians.centres[:size]) / gaussians.variances[:size]
    volumes = gaussians.variances[np.arange(size), distances.argmax(axis=1)]
    weights = (
        gaussians.components["support"][:size] * np.exp(-distances.max(axis=1) / 2) / volumes**0.5
    )
    np.testing.assert_allclose(
        gaussians.components["weight"][:size], weights / weights.sum(), atol=1e-5
    )


def test_corruption_has_the_stated_noise_and_masking():
    x = np.full(100_000, 10, np.float32)
    njit(corrupt)(new_random(0), x, len(x), 0.5, 0.25)
    assert np.mean(x == 0) == pytest.approx(0.25, abs=0.01)
    assert (x[x != 0].mean(), x[x != 0].std()) == pytest.approx((10, 0.5), abs=0.01)


def test_the_drift_alarm_waits_for_a_real_rise_and_dates_it():
    detector = in_python(drift.new_detector())[0]
    wrong = np.random.default_rng(0).random(3300) < np.repeat([0.1, 0.4], [3000, 300])
    starts = []
    for mistake in wrong.tolist():
        detector.labels += 1
        if since := drift.labels_since_drift(detector, 12.0, mistake):
            starts.append(detector.labels - since)
    assert starts == [pytest.approx(3000, abs=40)]
