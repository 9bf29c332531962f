"""Fuzzy ART: each node is a box that grows towards the rows it wins."""

import numpy as np

from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import kernel
from learners.mpart.state import NO_NODE, Boxes

CHOICE = 0.01  # alpha
LEARNING_RATE = np.float32(0.1)  # beta
NODE_LIMIT = 2**15
UNRANKED = 2**62


@kernel
def match(boxes: Boxes, model: Record, point: Array) -> tuple[int, int]:
    """The winner for `point` or NO_NODE, and how many nodes are listed in `boxes.scratch.active`.

    With z a box's size and g its size if it took in the point, a node is active if g <= radius,
    and the active node with the largest (1 - g) / (alpha / D + 1 - z) wins.
    """
    grown, nodes = boxes.scratch.grown, model.nodes
    for node in range(nodes):
        grown[node] = 0
    for feature in range(len(point)):
        x, weight = point[feature], boxes.weight[feature]
        if weight > 0:
            lo, hi = boxes.lo[feature], boxes.hi[feature]
            for node in range(nodes):
                grown[node] += weight * (max(hi[node], x) - min(lo[node], x))

    radius, count = np.float32(model.radius), 0
    for node in range(nodes):
        if grown[node] <= radius:
            boxes.scratch.active[count] = node
            count += 1
    winner, best = NO_NODE, -np.inf
    for k in range(count):
        node = boxes.scratch.active[k]
        choice = (1 - grown[node]) / (CHOICE / len(point) + 1 - boxes.size[node])
        if choice > best:
            winner, best = node, choice
    return winner, count


@kernel
def nearest(boxes: Boxes, model: Record) -> int:
    """The node that would have to grow least, after `match`."""
    least = UNRANKED
    for node in range(model.nodes):
        least = min(least, _rank(boxes.scratch.grown[node], node))
    return least % NODE_LIMIT


@kernel
def nearest_labelled(boxes: Boxes, model: Record, labelled: Array) -> int:
    """The labelled node with the least g - z / 2, after `match`."""
    least = UNRANKED
    for node in range(model.nodes):
        rank = _rank(boxes.scratch.grown[node] - np.float32(0.5) * boxes.size[node], node)
        least = min(least, rank if labelled[node] else UNRANKED)
    return NO_NODE if least == UNRANKED else least % NODE_LIMIT


@kernel
def _rank(distance: float, node: int) -> int:
    """An integer that sorts by distance and then by node. A minimum of integers vectorises."""
    bits = int(np.float32(distance).view(np.int32))
    return (bits if bits >= 0 else -(bits & 0x7FFFFFFF)) * NODE_LIMIT + node


@kernel
def distance_to_known(boxes: Boxes, model: Record, labelled: Array, awaited: Array) -> float:
    """The least g, at most 1, of the nodes that have a label or await one, after `match`."""
    # Floats that are not negative sort as their bits do, and a minimum of integers vectorises.
    bits, one = boxes.scratch.grown.view(np.int32), np.float32(1).view(np.int32)
    least = one
    for node in range(model.nodes):
        distance = bits[node]
        least = min(least, distance if labelled[node] | (awaited[node] > 0) else one)
    return float(np.int32(least).view(np.float32))


@kernel
def place(boxes: Boxes, node: int, point: Array) -> None:
    for feature in range(len(point)):
        boxes.lo[feature, node] = boxes.hi[feature, node] = point[feature]
        boxes.anchor[feature, node] = 0  # no trace may stay of the rows that it had
    boxes.size[node] = 0


@kernel
def stretch(boxes: Boxes, node: int, point: Array) -> None:
    size = np.float32(0)
    for feature in range(len(point)):
        lo, hi, x = boxes.lo[feature, node], boxes.hi[feature, node], point[feature]
        lo += LEARNING_RATE * (min(lo, x) - lo)
        hi += LEARNING_RATE * (max(hi, x) - hi)
        boxes.lo[feature, node], boxes.hi[feature, node] = lo, hi
        size += boxes.weight[feature] * (hi - lo)
    boxes.size[node] = size
