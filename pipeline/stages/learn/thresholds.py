"""Which class is published when the settings give some a threshold, a precision or a share.

Such a class is published where its probability reaches its threshold, and nowhere else. To hold a
precision or a share, each model moves its threshold row by row.
"""

from typing import NamedTuple

import numpy as np

from learners import Array, class_key, compiler
from pipeline.stages.batch import EVENT, LABEL, REPEAT, RETRACT
from pipeline.stages.learn.opinions import OPINION, class_numbers, probability
from pipeline.stages.learn.ranking import WIDEST_LOGIT, logits

NONE = -1
BINS, REACH = 64, 8.0  # of log-odds, either way
MEMORY = 300  # labels of the class that a precision is judged on
LEAST_STEP = 0.1  # of a share's threshold, in log-odds for each event published

kernel = compiler(_nrt=False)


class Rows(NamedTuple):
    """One model's rows of a step, in order."""

    kinds: Array
    proba: Array
    known: Array
    truths: Array
    """The class's number in each row that has a label."""
    opinions: Array
    """What was predicted for the event of each such row."""


def choose(
    rules: dict[str, tuple[str, float]],
    held: dict[str, list[float]],
    classes: list[str],
    rows: Rows,
) -> Array:
    """The place among `classes` of each row's, or NONE. `held` is the model's state, by rule."""
    merits = np.where(np.arange(len(classes)) < rows.known[:, None], rows.proba, -np.inf)
    for place, name in enumerate(classes):
        if rule := rules.get(class_key(name)):
            own = logits(rows.proba[:, place].astype(float))
            excess = own - _thresholds(*rule, held, name, own, rows)
            merits[:, place] = np.where((excess >= 0) & (place < rows.known), 2 + excess, -np.inf)
    return np.where(merits.max(axis=1, initial=-np.inf) > -np.inf, merits.argmax(axis=1), NONE)


def as_they_stand(
    rules: dict[str, tuple[str, float]],
    held: dict[str, list[float]],
    classes: list[str],
    proba: Array,
) -> Array:
    """`choose`, for rows that move no threshold."""
    count = len(proba)
    if not (classes and rules):
        return proba.argmax(axis=1) if classes else np.full(count, NONE)
    kinds, known = np.full(count, REPEAT), np.full(count, len(classes))
    return choose(
        rules, held, classes, Rows(kinds, proba, known, 0 * known, np.zeros(count, OPINION))
    )


def _thresholds(
    kind: str, value: float, held: dict[str, list[float]], name: str, own: Array, rows: Rows
) -> Array:
    """In log-odds, at each row."""
    found, rule = logits(np.full(len(own), value)), f"{kind}/{name}"
    if kind == "threshold":
        return found
    state = np.array(held.get(rule, np.zeros(2 if kind == "share" else 2 * BINS)))
    if kind == "share":
        _hold_share(value, state, own, (rows.kinds == EVENT) & (rows.known > 1), found)
    else:
        number = class_numbers([name])
        then = logits(probability(rows.opinions, number.repeat(len(own))))
        signs = ((rows.kinds == LABEL) * 1.0 - (rows.kinds == RETRACT)) * ~np.isnan(then)
        _hold_precision(value, state.reshape(2, BINS), then, rows.truths == number, signs, found)
    held[rule] = state.tolist()
    return found


@kernel
def _hold_share(share: float, state: Array, own: Array, counts: Array, found: Array) -> None:
    """Robbins and Monro's rule: up a step for each event published, and down by `share` of one."""
    for i in range(len(own)):
        found[i] = state[0]
        if counts[i]:
            state[1] += share
            step = max(4 / (1 + state[1]) ** 0.7, LEAST_STEP) / (1 - share)
            moved = state[0] + step * ((own[i] >= state[0]) - share)
            state[0] = max(moved, 1e-3 - WIDEST_LOGIT)


@kernel
def _hold_precision(
    precision: float, counts: Array, then: Array, hits: Array, signs: Array, found: Array
) -> None:
    """`found` starts as the precision itself, which suits calibrated probabilities."""
    threshold = _lowest(precision, counts, found[0])
    for i in range(len(found)):
        if signs[i]:
            for place in range(BINS if hits[i] else 0):
                counts[0, place] *= 1 - signs[i] / MEMORY
                counts[1, place] *= 1 - signs[i] / MEMORY
            place = min(max(int((then[i] / REACH + 1) * BINS / 2), 0), BINS - 1)
            counts[int(hits[i]), place] = max(counts[int(hits[i]), place] + signs[i], 0)
            threshold = _lowest(precision, counts, found[i])
        found[i] = threshold


@kernel
def _lowest(precision: float, counts: Array, otherwise: float) -> float:
    """The lowest threshold at which recent labels show the precision, even with one more miss."""
    misses, hits, lowest = 0.0, 0.0, np.nan
    for place in range(BINS - 1, 0, -1):
        misses, hits = misses + counts[0, place], hits + counts[1, place]
        if counts[1, place] and hits >= precision * (hits + misses + 1):
            lowest = REACH * (2 * place / BINS - 1)
    return lowest if lowest == lowest and misses + counts[0, 0] > 0 else otherwise
