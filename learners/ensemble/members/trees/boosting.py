"""Gradient boosting: LightGBM grows each tree, and a Newton step fills its leaves for all classes.

A tree for each class would cost 77 times as much with 77 classes. So each tree is grown to tell
one random half of the classes from the other, and then serves them all.
"""

import numpy as np

from learners.ensemble.members.trees.forest import DEPTH, LEAVES, ROOT, TREES, Forest, step
from learners.ensemble.members.trees.grower import RIDGE, grower_of
from learners.kernels.arrays import Array, Floats, floats
from learners.kernels.compiler import entry
from learners.kernels.vectors import add_scaled, copy, softmax

RATE = 0.2
LARGEST_VALUE = 1.0


def fit(
    rows: Floats, features: Array, labels: Array, weights: Floats, classes: int, seed: int
) -> Forest:
    """On some of the rows' `features`. Equal input gives an equal forest."""
    forest, random = Forest.new(TREES, classes), np.random.default_rng(seed)
    shares = np.bincount(labels, weights, classes)
    forest.base[:] = np.log((shares + 0.1) / max(shares.sum(), 0.1))
    logits = np.tile(forest.base, (len(rows), 1))
    proba, slopes = np.empty_like(logits), floats(2, len(rows))
    grown = 0
    with grower_of(rows, features, seed) as grower:
        if not grower:
            return Forest.new(0, classes)
        for _ in range(TREES):
            half = random.permutation(classes) < classes // 2
            _differentiate(logits, labels, weights, half, proba, slopes)
            if grower.grow(slopes[0], slopes[1], forest.nodes[grown]):
                _fill_leaves(forest, grown, rows, labels, weights, proba, logits)
                grown += 1
    nodes, base, values, curvatures = forest
    return Forest(nodes[:grown], base, values[:grown], curvatures[:grown])


@entry
def _differentiate(
    logits: Floats, labels: Array, weights: Floats, half: Array, proba: Floats, slopes: Floats
) -> None:
    """The gradient and Hessian of the loss in the log-odds that a row is of `half` the classes."""
    classes = len(half)
    for i in range(len(labels)):
        copy(logits[i], proba[i], classes)
        softmax(proba[i], classes)
        p = np.float32(0)
        for c in range(classes):
            p += half[c] * proba[i, c]
        slopes[0, i] = weights[i] * (p - half[labels[i]])
        slopes[1, i] = weights[i] * max(p * (1 - p), 1e-4)


@entry
def _fill_leaves(
    forest: Forest,
    tree: int,
    rows: Floats,
    labels: Array,
    weights: Floats,
    proba: Floats,
    logits: Floats,
) -> None:
    """This spends `proba`, whose first column is left holding each row's leaf."""
    nodes, values, curvatures = forest.nodes[tree], forest.values[tree], forest.curvatures[tree]
    classes = len(forest.base)
    mirrored = 2 if classes == 2 else 1  # each of two classes' steps is matched by the other's
    for i in range(len(rows)):
        leaf, p = ROOT, proba[i]
        for _ in range(DEPTH):
            leaf = step(nodes, leaf, rows[i])
        values[leaf, labels[i]] += weights[i]
        for c in range(classes):
            values[leaf, c] -= weights[i] * p[c]
            curvatures[leaf, c] += weights[i] * p[c] * (np.float32(1) - p[c])
        p[0] = leaf
    for leaf in range(LEAVES):
        for c in range(classes):
            value = RATE * values[leaf, c] / (curvatures[leaf, c] + RIDGE)
            values[leaf, c] = min(max(value, -LARGEST_VALUE), LARGEST_VALUE) / mirrored
    for i in range(len(rows)):
        add_scaled(logits[i], 1, values[int(proba[i, 0])], classes)
