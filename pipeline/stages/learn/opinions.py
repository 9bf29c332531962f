"""A prediction in a few bytes: enough to score it when its label comes, hours later."""

import math

import numpy as np

from learners import Array, compiler
from pipeline.stages.batch import hash_of

TOP = 3

OPINION = np.dtype(
    [
        ("serial", "<i8"),
        ("guess", "<u4"),  # a class's number, or 0 for none
        ("classes", "<u4", (TOP,)),  # the likeliest; all 0 if an earlier release stored it
        ("probabilities", "<f4", (TOP,)),
        ("known", "<u2"),  # how many classes there were
    ]
)


def class_numbers(names: list[str] | list[str | None]) -> Array:
    """A hash of each, which is the same in every model."""
    return np.array([hash_of(name) for name in names], np.uint64).astype(np.uint32)


def opinions_of(edges: Array, classes: Array, probabilities: Array) -> Array:
    """With no serial or guess yet. Row i has the classes from `edges[i]` to `edges[i + 1]`."""
    opinions = np.zeros(len(edges) - 1, OPINION)
    _keep_likeliest(edges.astype(np.int64), classes, probabilities.astype(np.float32), opinions)
    return opinions


def probability(opinions: Array, classes: Array) -> Array:
    """Of one class for each. Those that are not among the likeliest share what those leave."""
    _probability(opinions, classes, found := np.empty(len(opinions)))
    return found


@compiler(_nrt=False)
def _keep_likeliest(edges: Array, classes: Array, probabilities: Array, opinions: Array) -> None:
    for i in range(len(opinions)):
        names, shares = opinions[i]["classes"], opinions[i]["probabilities"]
        opinions[i]["known"] = edges[i + 1] - edges[i]
        for j in range(edges[i], edges[i + 1]):
            place = TOP
            while place and (not names[place - 1] or shares[place - 1] < probabilities[j]):
                place -= 1
                if place + 1 < TOP:
                    names[place + 1], shares[place + 1] = names[place], shares[place]
            if place < TOP:
                names[place], shares[place] = classes[j], probabilities[j]


@compiler(_nrt=False)
def _probability(opinions: Array, classes: Array, found: Array) -> None:
    for i in range(len(opinions)):
        names, shares = opinions[i]["classes"], opinions[i]["probabilities"]
        left, others = 1.0, opinions[i]["known"] - TOP
        for k in range(TOP):
            left -= shares[k]
        found[i] = math.nan if not names[0] else max(left, 0) / others if others > 0 else 0.0
        own = -1.0  # a class is there twice if it has since been merged
        for k in range(TOP):
            own = max(own, 0.0) + shares[k] if names[k] == classes[i] else own
        found[i] = found[i] if own < 0 else own
