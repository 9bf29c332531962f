"""Nearest stored rows as a classifier, with labels spread along a graph of unlabelled rows.

Each stored row is a node with a short code, linked on arrival to its nearest earlier nodes.
Labels spread by Poisson learning (Calder, Cook, Thorpe and Slepčev, 2020): a labelled node is a
source of its own class and a sink of the others, and F = (sources + W F) / (degree * (1 + leak)).
"""

import math
from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats, Record
from learners.parsnet.arithmetic import (
    add_scaled,
    clear,
    copy,
    dot,
    floats,
    kernel,
    multiply,
    record,
    scale,
    softmax,
)

K = 6
ABSENT = -1e30  # the closeness of a node that is not there

NODE = np.dtype(
    [
        ("label", "i4"),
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
    """Scratch space: one row's code, and its nearest nodes."""

    code: Floats
    closeness: Floats
    nearest: Array
    strengths: Floats
    votes: Floats
    inflow: Floats


def new_graph(code_size: int, capacity: int) -> Graph:
    return Graph(
        codes=floats(code_size + 1, capacity),
        nodes=np.zeros(capacity, NODE),
        field=floats(capacity, 0),
        tally=record(size=int, spacing=float, amplitude=float),
    )


def new_search(graph: Graph, spreads: bool) -> Search:
    capacity, classes = graph.field.shape
    return Search(
        code=floats(1, len(graph.codes) + 15),
        closeness=floats(1, capacity),
        nearest=np.zeros(K, np.int64),
        strengths=floats(K),
        votes=floats(classes),
        inflow=floats(capacity if spreads else 0, classes),
    )


@kernel
def find(graph: Graph, search: Search) -> float:
    """Find the K nodes nearest to `search.code`. Returns the least squared distance."""
    size, length = graph.tally[0].size, len(graph.codes) - 1
    nearest, best, closeness = search.nearest, search.strengths, search.closeness[0]
    search.code[0, length] = 1
    multiply(search.code[:, : length + 1], graph.codes, search.closeness, size)
    for k in range(K):
        nearest[k], best[k] = 0, ABSENT / 2
    bar = best[K - 1]
    for node in range(size):
        if closeness[node] > bar:
            k = K - 1
            while k > 0 and closeness[node] > best[k - 1]:
                nearest[k], best[k] = nearest[k - 1], best[k - 1]
                k -= 1
            nearest[k], best[k] = node, closeness[node]
            bar = best[K - 1]

    norm = dot(search.code[0], search.code[0], length)
    least = max(norm - 2 * best[0], 0.0)
    slack = 0.2 * graph.tally[0].spacing + 1e-6
    for k in range(K):
        ratio = (least + slack) / (max(norm - 2 * best[k], 0.0) + slack)
        search.strengths[k] = ratio * ratio if best[k] > ABSENT / 4 else 0.0
    return least if search.strengths[0] > 0 else 0.0


@kernel
def vote(graph: Graph, recipe: Record, search: Search, logits: Floats, classes: int) -> None:
    """Log-odds from the nodes just found: their labels, or else what has spread to them."""
    clear(logits, classes)
    sharpness = recipe.sharpness / (graph.tally[0].amplitude + 1e-12)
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
        logits[c] = math.log(logits[c] + np.float32(recipe.vote_floor / classes))


@kernel
def link(graph: Graph, search: Search, node: int, label: int, born: int, distance: float) -> None:
    """Make the row just searched for into `node`, with the field of its neighbours."""
    tally, entry, classes = graph.tally[0], graph.nodes[node], graph.field.shape[1]
    tally.spacing += (distance - tally.spacing) / min(born + 1, 100)
    tally.size = max(tally.size, node + 1)
    entry.label, entry.born = label, born
    clear(search.votes, classes)
    total = 1e-9
    for k in range(K):
        entry.links[k], entry.strengths[k] = search.nearest[k], search.strengths[k]
        add_scaled(search.votes, search.strengths[k], graph.field[search.nearest[k]], classes)
        total += search.strengths[k]
    for c in range(classes):
        graph.field[node, c] = search.votes[c] / total
    set_code(graph, node, search.code[0])


@kernel
def set_code(graph: Graph, node: int, code: Floats) -> None:
    length = len(graph.codes) - 1
    for e in range(length):
        graph.codes[e, node] = code[e]
    graph.codes[length, node] = -0.5 * dot(code, code, length)


@kernel
def forget(graph: Graph, born: int) -> None:
    """Drop the nodes from before a drift."""
    for node in range(graph.tally[0].size):
        if graph.nodes[node].born < born:
            graph.nodes[node].born = -1
            graph.codes[len(graph.codes) - 1, node] = ABSENT


@kernel
def spread(graph: Graph, recipe: Record, search: Search, classes: int) -> None:
    """One sweep towards the fixed point. A link lapses when either end is dropped or replaced."""
    size, nodes, field, inflow = graph.tally[0].size, graph.nodes, graph.field, search.inflow
    shares, labelled = search.votes, 1e-9
    clear(shares, classes)
    for node in range(size):
        clear(inflow[node], classes)
        nodes[node].degree = 0.1
        if nodes[node].label >= 0 and nodes[node].born >= 0:
            shares[nodes[node].label] += 1
            labelled += 1
    for node in range(size):
        entry = nodes[node]
        for k in range(K):
            other, strength = entry.links[k], entry.strengths[k]
            if 0 <= nodes[other].born < entry.born:
                for c in range(classes):
                    inflow[node, c] += strength * field[other, c]
                    inflow[other, c] += strength * field[node, c]
                entry.degree += strength
                nodes[other].degree += strength
    energy, alive = 0.0, 0
    for node in range(size):
        entry = nodes[node]
        if entry.born >= 0:
            if entry.label >= 0:
                add_scaled(inflow[node], -1 / labelled, shares, classes)
                inflow[node, entry.label] += 1
            copy(inflow[node], field[node], classes)
            scale(field[node], 1 / (entry.degree * (1 + recipe.leak)), classes)
            energy += math.sqrt(dot(field[node], field[node], classes))
            alive += 1
    graph.tally[0].amplitude = energy / max(alive, 1)
