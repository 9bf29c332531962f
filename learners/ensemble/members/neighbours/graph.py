"""The search for the nearest stored rows, and the graph along which their labels spread.

Each stored row is a node with a short code, linked on arrival to its nearest earlier nodes.
Labels spread by Poisson learning: a labelled node is a source of its own class and a sink of the
others, and F = (1 - leak) (sources + W F) / degree.
"""

import math
from typing import NamedTuple

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.product import multiply
from learners.kernels.vectors import add_scaled, clear, copy, dot, scale, softmax

K = 6
MOST_NODES = 2**13
SLACK = 0.2  # of the usual squared distance to the nearest node, added to each before comparing
LEAK = 0.01
SHARPNESS = 8.0  # from a field of the usual size to log-odds
VOTE_FLOOR = 0.5  # a prior vote, shared among the classes
ABSENT = -1e30  # the closeness of a node that is not there

NODE = np.dtype(
    [
        ("label", "i4"),
        ("awake", "i4"),
        ("degree", "f4"),
        ("born", "i8"),
        ("links", "i4", (K,)),
        ("strengths", "f4", (K,)),
    ]
)


class Graph(NamedTuple):
    codes: Floats
    """[E + 1, node]: each code z over -½‖z‖², so one product ranks all nodes by distance."""
    nodes: Array
    field: Floats
    """[node, class]: F."""
    tally: Array


class Search(NamedTuple):
    """Scratch space: one row's nearest nodes."""

    distances: Floats
    nearest: Array
    strengths: Floats
    votes: Floats
    inflow: Floats


def new_graph(code_size: int, capacity: int, classes: int) -> Graph:
    return Graph(
        codes=floats(code_size + 1, capacity),
        nodes=np.zeros(capacity, NODE),
        field=floats(capacity, classes),
        tally=record(size=int, spacing=float, amplitude=float),
    )


def new_search(graph: Graph, spreads: bool) -> Search:
    capacity, classes = graph.field.shape
    return Search(
        distances=floats(1, capacity),
        nearest=np.zeros(K, np.int64),
        strengths=floats(K),
        votes=floats(classes),
        inflow=floats(capacity if spreads else 0, classes),
    )


@kernel
def find(graph: Graph, search: Search, code: Floats, wanted: bool) -> None:
    """Find the K nodes nearest to the one code, if wanted, each with strength (d₁² / d²)²."""
    size, length = graph.tally[0].size, len(graph.codes) - 1
    for k in range(K):
        search.nearest[k] = search.strengths[k] = 0
    if not wanted:
        return
    multiply(code, graph.codes, search.distances, size)
    distances, norm = search.distances[0], dot(code[0], code[0], length)

    # A positive float sorts as its bits do. With each node's number in the lowest of them,
    # ranking is a few passes of integer minimum, with no branch to mispredict.
    keys = distances.view(np.uint32)
    for node in range(size):
        bits = np.float32(abs(norm - np.float32(2) * distances[node])).view(np.uint32)
        keys[node] = bits & ~np.uint32(MOST_NODES - 1) | np.uint32(node)
    floor, slack = np.uint32(0), SLACK * graph.tally[0].spacing + 1e-6
    for k in range(min(K, size)):
        step = np.uint32(2**32 - 1)
        for node in range(size):
            step = min(step, np.uint32(keys[node] - floor))
        node = int(floor + step) % MOST_NODES
        floor = np.uint32(floor + step + np.uint32(1))
        if distances[node] < -ABSENT:
            search.nearest[k] = node
            search.strengths[k] = (
                (distances[search.nearest[0]] + slack) / (distances[node] + slack)
            ) ** 2


@kernel
def vote(graph: Graph, search: Search, logits: Floats, classes: int) -> None:
    """Log-odds from the nodes just found: their labels, or else what has spread to them."""
    clear(logits, classes)
    sharpness = SHARPNESS / (graph.tally[0].amplitude + 1e-12)
    for k in range(K):
        node, strength = search.nearest[k], search.strengths[k]
        if strength == 0:
            break
        if graph.nodes[node].label >= 0:
            logits[graph.nodes[node].label] += strength
        else:
            copy(graph.field[node], search.votes, classes)
            scale(search.votes, sharpness, classes)
            softmax(search.votes, classes)
            add_scaled(logits, strength, search.votes, classes)
    for c in range(classes):
        logits[c] = math.log(logits[c] + np.float32(VOTE_FLOOR / classes))


@kernel
def link(graph: Graph, search: Search, node: int, label: int, born: int) -> None:
    """Make the row just searched for into `node`, with the field of its neighbours."""
    tally, this, classes = graph.tally[0], graph.nodes[node], graph.field.shape[1]
    if search.strengths[0] > 0:
        tally.spacing += (search.distances[0, search.nearest[0]] - tally.spacing) / min(born, 100)
    for gap in range(tally.size, node):  # rows that were stored before there was a graph
        graph.nodes[gap].label = graph.nodes[gap].born = -1
        put_to_sleep(graph, gap)
    tally.size = max(tally.size, node + 1)
    this.label, this.born = label, born
    clear(search.votes, classes)
    total = 1e-9
    for k in range(K):
        this.links[k], this.strengths[k] = search.nearest[k], search.strengths[k]
        if search.strengths[k] > 0:
            add_scaled(search.votes, search.strengths[k], graph.field[search.nearest[k]], classes)
            total += search.strengths[k]
    for c in range(classes):
        graph.field[node, c] = search.votes[c] / total


@kernel
def set_code(graph: Graph, node: int, code: Floats) -> None:
    length = len(graph.codes) - 1
    for e in range(length):
        graph.codes[e, node] = code[e]
    graph.codes[length, node] = -0.5 * dot(code, code, length)
    graph.nodes[node].awake = True


@kernel
def put_to_sleep(graph: Graph, node: int) -> None:
    """Leave a node out of searches and sweeps until it is given a code again."""
    graph.codes[len(graph.codes) - 1, node] = ABSENT
    graph.nodes[node].awake = False


@kernel
def forget(graph: Graph, born: int) -> None:
    """Drop the nodes from before a drift."""
    for node in range(graph.tally[0].size):
        if graph.nodes[node].born < born:
            drop(graph, node, graph.nodes[node].born)


@kernel
def drop(graph: Graph, node: int, born: int) -> None:
    """Put a node to sleep for good, unless a later row has taken its place."""
    if node < graph.tally[0].size and graph.nodes[node].born == born:
        graph.nodes[node].born = -1
        put_to_sleep(graph, node)


@kernel
def flatten_field(graph: Graph) -> None:
    for node in range(graph.tally[0].size):
        clear(graph.field[node], graph.field.shape[1])


@kernel
def spread(graph: Graph, search: Search, classes: int) -> None:
    """One sweep towards the fixed point. A link lapses when either end is dropped or replaced."""
    size, nodes, field, inflow = graph.tally[0].size, graph.nodes, graph.field, search.inflow
    shares, labelled = search.votes, 1e-9
    clear(shares, classes)
    for node in range(size):
        clear(inflow[node], classes)
        nodes[node].degree = 0.1
        if nodes[node].label >= 0 and nodes[node].awake:
            shares[nodes[node].label] += 1
            labelled += 1
    for node in range(size):
        this = nodes[node]
        for k in range(K):
            other, strength = this.links[k], this.strengths[k]
            if this.awake and nodes[other].awake and nodes[other].born < this.born:
                for c in range(classes):
                    inflow[node, c] += strength * field[other, c]
                    inflow[other, c] += strength * field[node, c]
                this.degree += strength
                nodes[other].degree += strength
    for node in range(size):
        this = nodes[node]
        if this.awake and this.label >= 0:
            add_scaled(inflow[node], -1 / labelled, shares, classes)
            inflow[node, this.label] += 1
    _settle(graph, search, classes)


@kernel
def _settle(graph: Graph, search: Search, classes: int) -> None:
    """F from the inflow. It is free up to a constant for each class: make its mean zero."""
    size, nodes, field, inflow = graph.tally[0].size, graph.nodes, graph.field, search.inflow
    mean, degrees = search.votes, 0.0
    clear(mean, classes)
    for node in range(size):
        if nodes[node].awake:
            add_scaled(mean, 1.0, inflow[node], classes)
            degrees += nodes[node].degree
    energy, awake = 0.0, 0
    for node in range(size):
        if nodes[node].awake:
            copy(inflow[node], field[node], classes)
            scale(field[node], 1 / nodes[node].degree, classes)
            add_scaled(field[node], -1 / degrees, mean, classes)
            scale(field[node], 1 - LEAK, classes)
            energy += math.sqrt(dot(field[node], field[node], classes))
            awake += 1
    graph.tally[0].amplitude = energy / max(awake, 1)
