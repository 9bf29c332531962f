import numpy as np
import pytest
from numba import njit
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.protocols import annotate
from learners import MPART, ActiveLearner, Budget, Op
from learners.mpart import art
from learners.mpart.state import LABELS, MAX_EDGES, NO_NODE, PENDING, SCALARS, make_boxes


def events(active, X):
    return active.step(X, np.full(len(X), Op.EVENT), [], active.events + np.arange(len(X)))


def uniform(n, features=3, seed=0):
    return np.random.default_rng(seed).random((n, features), np.float32)


@pytest.mark.parametrize("classes", [2, 3, 11])  # under one register, one, and several
@pytest.mark.parametrize("layers", [0, 1, 3, 5])
def test_message_passing_equals_dense_matrix_powers(layers, classes):
    X = uniform(3000)
    model = MPART(layers=layers).partial_fit(X).teach(X[:12], np.arange(12) % classes)
    graph, messages = model.graph(), model._engine.state.graph.messages
    n = len(graph.wins)
    step = np.eye(n)
    step[tuple(graph.edges.T)] = step[tuple(graph.edges.T[::-1])] = graph.weights
    expected = np.linalg.matrix_power(step, layers) @ messages[0, :n]
    assert len(graph.edges) > n
    np.testing.assert_allclose(messages[layers, :n], expected, rtol=1e-4)


@njit
def nearest_nodes(boxes, scalars, labelled):
    return art.nearest(boxes, scalars[0]), art.nearest_labelled(boxes, scalars[0], labelled)


@pytest.mark.parametrize("nodes", [1, 7, 100, 32_000])
def test_the_nearest_node_is_the_first_of_the_least_distance(nodes):
    rng, boxes = np.random.default_rng(nodes), make_boxes(np.ones(1, np.float32), nodes)
    scalars = np.zeros(1, SCALARS)
    scalars["nodes"] = nodes
    for levels in (3, 10**6):  # with ties, and without
        boxes.scratch.grown[:], boxes.size[:] = rng.integers(levels, size=(2, nodes)) / levels
        labelled = np.r_[rng.random(nodes - 1) < 0.3, True]
        distances = np.where(labelled, boxes.scratch.grown - boxes.size / 2, np.inf)
        assert nearest_nodes(boxes, scalars, labelled) == (
            boxes.scratch.grown.argmin(),
            distances.argmin(),
        )
    assert nearest_nodes(boxes, scalars, np.zeros(nodes, bool))[1] == NO_NODE


def test_clustering_equals_complement_coded_fuzzy_art():
    X = uniform(500, features=2)
    model = MPART(vigilance=0.85).partial_fit(X)
    scale = model._engine.state.scaler.scale.astype(float)
    weights, wins, together = [], [], {}
    for x in X * scale:
        coded = np.r_[x, 1 - x]
        overlap = [np.minimum(coded, w).sum() for w in weights]
        active = [j for j, size in enumerate(overlap) if size / 2 >= 0.85]
        if not active:
            weights.append(coded)
            wins.append(1)
            continue
        best = max(active, key=lambda j: overlap[j] / (0.01 + weights[j].sum()))
        weights[best] = 0.9 * weights[best] + 0.1 * np.minimum(coded, weights[best])
        wins[best] += 1
        for pair in (tuple(sorted((best, j))) for j in active if j != best):
            together[pair] = together.get(pair, 0) + 1
    graph = model.graph()
    assert graph.wins.tolist() == wins
    centres = [(w[:2] + 1 - w[2:]) / 2 / scale for w in weights]
    np.testing.assert_allclose(graph.centres, centres, atol=1e-5)
    expected = {(i, j): count / (wins[i] + wins[j]) for (i, j), count in together.items()}
    assert dict(zip(map(tuple, graph.edges.tolist()), graph.weights, strict=True)) == pytest.approx(
        expected
    )


def test_labels_travel_along_edges_and_not_across_gaps():
    strip = np.arange(4000) % 2
    X = uniform(4000, 2) * [1, 0.25] + [0, 0.5] * strip[:, None]
    ends = [[0.1, 0.2], [0.9, 0.55]]  # much of each strip is nearer to the other's label
    alone, linked = (
        MPART(layers=layers, vigilance=0.87).partial_fit(X).teach(ends, [0, 1]).score(X, strip)
        for layers in (0, 8)
    )
    assert alone < 0.8 < 0.95 < linked


def test_a_late_label_is_not_another_win():
    X = uniform(100)
    assert MPART().partial_fit(X).teach(X, [0] * 100).graph().wins.sum() == 100


@pytest.mark.parametrize("strategy", ["explorer", "memory"])
def test_a_full_graph_stays_sound_under_unanswered_queries(strategy):
    active = ActiveLearner(MPART(max_nodes=64, vigilance=0.8), Budget(1, 3), strategy)
    for round in range(30):
        X = uniform(200, 4, round) + round / 10
        events(active, X)
        active.step(X[:40], [Op.LABEL] * 40, [round % 3] * 40, [-1] * 40)
        net, figures = active.model._engine.state.graph, active.model.describe()
        assert figures["nodes"] <= 64
        assert figures["labelled_nodes"] == net.messages[0, :, LABELS:].any(axis=1).sum()
        waiting = np.bincount(net.pending[:-1][net.pending[:-1] >= 0], minlength=64)
        assert waiting.sum() <= 32
        assert (waiting == net.messages[0, :, PENDING]).all()
        assert net.degree.max() <= MAX_EDGES
        edges = {
            (i, int(net.neighbours[i, k])): net.together[i, k]
            for i in range(64)
            for k in range(net.degree[i])
        }
        assert all(edges[j, i] == count for (i, j), count in edges.items())


def test_answers_releases_and_a_new_owner_end_the_waiting():
    X = uniform(900)
    active = ActiveLearner(MPART(), Budget(1, 100))
    first, second, *rest = (query.key for query in events(active, X).queries)
    active.step(X[[first]], [Op.LABEL], ["a"], [first])
    active.release(second)
    active.release(second)
    assert active.model._engine.state.graph.awaited.sum() == len(rest) == 7
    assert ActiveLearner(active.model).model._engine.state.graph.awaited.sum() == 0


def test_noise_does_not_evict_scarce_labels(blobs):
    X, y = blobs(1000)
    model = MPART(max_nodes=100).partial_fit(X).teach(X[:15], y[:15])
    labelled = model.describe()["labelled_nodes"]
    model.partial_fit(X.max(0) + 15 * X.std(0) * uniform(20_000, 4))  # more would be another unit
    assert model.describe()["labelled_nodes"] == labelled
    assert model.score(X, y) > 0.9


def test_a_full_model_makes_room_for_a_new_region():
    model = MPART(max_nodes=200, vigilance=0.93).partial_fit(uniform(20_000, 2))
    assert model.describe()["nodes"] == 200
    model.partial_fit(uniform(200, 2) + 5)
    assert (model.graph().centres[:, 0] > 4).sum() >= 25


def test_the_graph_names_classes_and_leaves_unreached_nodes_blank():
    assert MPART().graph().classes == []
    X = np.r_[uniform(400, 2), uniform(400, 2, 1) + 9][np.random.default_rng(0).permutation(800)]
    graph = MPART().partial_fit(X).teach([[0.5, 0.5]], ["near"]).graph()
    far = graph.centres[:, 0] > 5
    assert {name for name, is_far in zip(graph.classes, far, strict=True) if is_far} == {None}
    assert "near" in graph.classes


@pytest.mark.parametrize("settings", [{"layers": -1}, {"max_nodes": 2}, {"vigilance": 1.0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        MPART(**settings)


def test_with_many_classes_its_queries_beat_random_ones_and_the_nearest_label():
    random = np.random.default_rng(0)
    y = random.integers(77, size=9000)
    X = random.normal(size=(77, 32))[y] + random.normal(size=(9000, 32))
    active = ActiveLearner(MPART(random_state=0), Budget(1, 20))
    annotate(active, X[:8000], y[:8000])
    nearest = KNeighborsClassifier(1).fit(X[:8000:20], y[:8000:20])
    assert active.model.score(X[8000:], y[8000:]) > nearest.score(X[8000:], y[8000:]) + 0.05
