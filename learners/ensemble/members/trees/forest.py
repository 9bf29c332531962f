"""Decision trees as arrays, with a vector of log-odds in each leaf."""

from typing import NamedTuple, Self

import numpy as np

from learners.kernels.arrays import Array, Floats, floats
from learners.kernels.compiler import kernel
from learners.kernels.vectors import add_scaled, copy
from learners.storage.parts import require, within

TREES = 32
LEAVES = 16
DEPTH = 6
ROOT = LEAVES
"""A tree's nodes are its leaves, which lead to themselves, and then its splits."""

NODE = np.dtype([("threshold", "f4"), ("feature", "i2"), ("children", "u1", (2,))])


class Forest(NamedTuple):
    nodes: Array
    """[tree, node]. A value up to the threshold takes the first child."""
    base: Floats
    values: Floats
    """[tree, leaf, class]"""
    curvatures: Floats
    """Of the loss in each value, which says how far one more label should move it."""

    @classmethod
    def new(cls, trees: int, classes: int) -> Self:
        require(within(trees, 0, TREES), "the count of trees")
        nodes, leaves = np.zeros((trees, 2 * LEAVES), NODE), (trees, LEAVES, classes)
        nodes["children"][:, :LEAVES] = np.arange(LEAVES)[:, None]
        return cls(nodes, floats(classes), floats(*leaves), floats(*leaves))

    def check(self, features: int) -> None:
        require(within(self.nodes["feature"], 0, features - 1), "a tree's feature")
        require(within(self.nodes["children"], 0, 2 * LEAVES - 1), "a tree's node")


@kernel
def step(tree: Array, at: int, row: Floats) -> int:
    node = tree[at]
    return int(node.children[int(row[node.feature] > node.threshold)])


@kernel
def predict(forest: Forest, row: Floats, leaves: Array, logits: Floats) -> None:
    """All the trees go down a level together, and no branch depends on the row."""
    trees, classes = len(forest.nodes), len(logits)
    for tree in range(trees):
        leaves[tree] = ROOT
    for _ in range(DEPTH):
        for tree in range(trees):
            leaves[tree] = step(forest.nodes[tree], leaves[tree], row)
    copy(forest.base, logits, classes)
    for tree in range(trees):
        leaves[tree] %= LEAVES
        add_scaled(logits, 1, forest.values[tree, leaves[tree]], classes)
