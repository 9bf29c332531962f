"""Edges between nodes that are active together, and the messages that pass along them.

One layer is X_i <- X_i + sum_j e_ij X_j, with e_ij = c_ij / (d_i + d_j) for co-activations c and
wins d. Every layer is cached: a row recomputes its winner's, and `refresh` recomputes them all.
"""

from typing import Any

import numpy as np

from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import kernel
from learners.kernels.lanes import LANES, load, plus_scaled, store
from learners.mpart.state import LABELS, LASTING, MAX_EDGES, NO_NODE, RECENT, WINS, Graph

FAINTEST = np.float32(1e-12)  # wins and labels stop fading here, so that none reaches zero
FEWEST_LABELS = 100.0  # that last, of one class
ABSENT = 0.5  # recent labels of a class
WORTH_SPARING = 0.3  # labels of such a class, at one node
WEAKEST_EDGE = 0.01
MAX_STALE = 512  # rows from one refresh to the next, and so births
LAST = 1e9  # more wins than any node has


@kernel
def gather(graph: Graph, model: Record, node: int, layer: int, out: Array) -> None:
    """Pass one layer: `node`'s message at `layer` plus its neighbours', weighted."""
    own, source = graph.messages[0], graph.messages[layer]
    width = LABELS + 2 * model.classes
    for start in range(0, width, LANES):
        total = load(source[node], start, width)
        for edge in range(graph.degree[node]):
            other = np.uint16(graph.neighbours[node, edge])
            weight = graph.together[node, edge] / (own[node, WINS] + own[other, WINS])
            total = plus_scaled(total, weight, load(source[other], start, width))
        store(total, out, start, width)


@kernel
def update(graph: Graph, model: Record, node: int) -> None:
    for layer in range(model.layers):
        gather(graph, model, node, layer, graph.messages[layer + 1, node])


@kernel
def refresh(graph: Graph, model: Record) -> None:
    """Apply the fading that `label_weight` has put off, and pass every layer exactly."""
    _fade(graph, model)
    model.label_weight[0] = model.label_weight[1] = 1
    for layer in range(model.layers):
        for node in range(model.nodes):
            gather(graph, model, node, layer, graph.messages[layer + 1, node])
    model.since_refresh = 0


@kernel
def _fade(graph: Graph, model: Record) -> None:
    """A class that is rare or absent stops fading, and some of its nodes count as newborn."""
    own, totals, spared = graph.messages[0], graph.scratch[0], graph.scratch[1]
    width = LABELS + 2 * model.classes
    for column in range(LABELS, width):
        totals[column] = spared[column] = 0
    for node in range(model.nodes):
        for column in range(LABELS, width):
            totals[column] += own[node, column]
    for node in range(model.nodes):
        for column in range(LABELS, width if graph.labelled[node] else 0):
            count = (column - LABELS) % 2
            if own[node, column] > 0 and (count == RECENT or totals[column] > FEWEST_LABELS):
                own[node, column] = max(own[node, column] / model.label_weight[count], FAINTEST)
            if (
                own[node, column] > WORTH_SPARING
                and count == LASTING
                and _is_scarce(totals[column:])
            ):
                spared[column] += 1
                if spared[column] * model.classes <= model.max_nodes // 4:
                    graph.birth[node] = model.births + MAX_STALE


@kernel
def _is_scarce(counts: Array) -> bool:
    return bool(counts[LASTING] < 2 * FEWEST_LABELS or counts[RECENT] < ABSENT)


@kernel
def doubt(graph: Graph, model: Record, node: int, target: int) -> None:
    """A labelled row fell in no node, and nearest this one, which stays spared only if right."""
    if graph.birth[node] > model.births and model.labelled > model.max_nodes // 2:
        for label in range(model.classes):
            graph.messages[0, node, LABELS + 2 * label + LASTING] *= 1 if label == target else 0.1


@kernel
def age(graph: Graph, model: Record, factor: float) -> None:
    """Fade wins and co-activations alike, which keeps the edges' weights, and cut faded edges."""
    for node in range(model.nodes):
        graph.messages[0, node, WINS] = max(graph.messages[0, node, WINS] * factor, FAINTEST)
        for edge in range(graph.degree[node]):
            graph.together[node, edge] *= factor
    for node in range(model.nodes):
        for edge in range(graph.degree[node] - 1, -1, -1):
            if graph.together[node, edge] < WEAKEST_EDGE:
                _cut(graph, node, edge)


@kernel
def link(graph: Graph, node: int, other: int) -> None:
    """Count a co-activation at both ends. An end with no room drops its weakest edge."""
    edge = _find(graph, node, other)
    if edge >= 0:
        graph.together[node, edge] += 1
        graph.together[other, _find(graph, other, node)] += 1
    else:
        _append(graph, node, other)
        _append(graph, other, node)


@kernel
def claim(graph: Graph, model: Record) -> int:
    """An empty node: a new one, or at the cap the least useful one."""
    node = int(model.nodes)
    if node < model.max_nodes:
        model.nodes += 1
    else:
        node = _least_useful(graph, model)
        while graph.degree[node]:
            _cut(graph, node, graph.degree[node] - 1)
        for column in range(graph.messages.shape[2]):
            graph.messages[0, node, column] = 0
        model.labelled -= graph.labelled[node]
        graph.labelled[node] = False
    graph.birth[node] = model.births
    model.births += 1
    return node


@kernel
def _least_useful(graph: Graph, model: Record) -> int:
    """The node with the fewest wins, among those not spared.

    Nodes that await an answer are always spared, and labelled ones until they fill half the cap.
    The newest eighth go last, or each newcomer would evict the one before it.
    """
    held, young = graph.pending[-1], model.births - model.max_nodes // 8
    spare_labelled = model.labelled <= model.max_nodes // 2
    victim, fewest = NO_NODE, np.inf
    for node in range(model.nodes):
        wins = np.float64(graph.messages[0, node, WINS])
        if wins < fewest and not (
            graph.awaited[node] or node == held or (spare_labelled and graph.labelled[node])
        ):
            wins += LAST if graph.birth[node] >= young else 0
            if wins < fewest:
                victim, fewest = node, wins
    return victim


@kernel
def _find(graph: Graph, node: int, other: int) -> int:
    for edge in range(graph.degree[node]):
        if graph.neighbours[node, edge] == other:
            return edge
    return -1


@kernel
def _append(graph: Graph, node: int, other: int) -> None:
    if graph.degree[node] == MAX_EDGES:
        weakest = 0
        for edge in range(MAX_EDGES):
            if graph.together[node, edge] < graph.together[node, weakest]:
                weakest = edge
        _cut(graph, node, weakest)
    edge = graph.degree[node]
    graph.neighbours[node, edge], graph.together[node, edge] = other, 1
    graph.degree[node] += 1


@kernel
def _cut(graph: Graph, node: int, edge: int) -> None:
    other: Any = np.int64(graph.neighbours[node, edge])
    for end, gap in ((other, _find(graph, other, node)), (node, edge)):
        graph.degree[end] -= 1
        graph.neighbours[end, gap] = graph.neighbours[end, graph.degree[end]]
        graph.together[end, gap] = graph.together[end, graph.degree[end]]
