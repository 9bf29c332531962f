"""The streams, and the ways of testing a learner on them before it trains."""

from collections import deque
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from learners import ActiveLearner, Budget, Learner, Op
from learners.compiled import Array

FIRST_BATCH = "first_batch"
SHARES = {"50%": 0.5, "25%": 0.25, "1%": 0.01}
REGIMES = (*SHARES, FIRST_BATCH)
SHORTENED = {"mnist": 20_000}  # rows, where a table would otherwise take too long


class Stream(NamedTuple):
    name: str
    X: Array
    y: Array
    batch: int

    def labelled(self, regime: str, seed: int) -> Array:
        if regime == FIRST_BATCH:
            return np.arange(len(self.y)) < self.batch
        return np.random.default_rng(seed).random(len(self.y)) < SHARES[regime]


class Classifier(Protocol):
    def predict(self, X: Array) -> Array: ...

    def partial_fit(self, X: Array, y: Array) -> object:
        """Learn a batch, with NaN in `y` for each row that has no label."""


@cache
def load(data: Path, name: str, batch: int = 1000, rows: int | None = None) -> Stream:
    with np.load(data / f"{name}.npz") as file:
        return Stream(name, file["X"][:rows].astype(np.float32), file["y"][:rows], batch)


def in_batches(model: Classifier, stream: Stream, regime: str, seed: int) -> float:
    """Predict each batch, then learn it. The mean accuracy in % of all batches but the first."""
    labels = np.where(stream.labelled(regime, seed), stream.y, np.nan)
    scores = []
    for start in range(0, len(labels), stream.batch):
        rows = slice(start, start + stream.batch)
        if start:
            scores.append(np.mean(model.predict(stream.X[rows]) == stream.y[rows]))
        model.partial_fit(stream.X[rows], labels[rows])
    return 100 * float(np.mean(scores))


def event_by_event(
    model: Learner, stream: Stream, regime: str, seed: int, delay: int
) -> tuple[Array, Array]:
    """Each label comes `delay` events late. Returns each confidence, and whether it was right."""
    events = np.arange(len(stream.y))
    late = np.flatnonzero(stream.labelled(regime, seed))
    order = np.argsort(np.concatenate([events, late + delay]), kind="stable")
    keys = np.concatenate([events, late])[order]
    ops = np.where(order < len(events), Op.EVENT, Op.LABEL)
    active = ActiveLearner(model, Budget(0, 1))
    proba = active.step(stream.X[keys], ops, stream.y[late].tolist(), keys).proba[ops == Op.EVENT]
    confidence = proba.max(axis=1)
    return confidence, (np.take(active.classes, proba.argmax(axis=1)) == stream.y) & (
        confidence > 0
    )


def annotate(active: ActiveLearner, X: Array, y: Array, delay: int = 0) -> float:
    """Stream the rows, answering each query `delay` periods late. Returns the accuracy in %."""
    period, right = active.budget.period, 0
    waiting: deque[list[int]] = deque([] for _ in range(delay))
    for start in range(0, len(X), period):
        keys = np.arange(start, min(start + period, len(X)))
        step = active.step(X[keys], np.full(len(keys), Op.EVENT), [], keys)
        if active.classes:
            right += int(np.sum(np.take(active.classes, step.proba.argmax(axis=1)) == y[keys]))
        waiting.append([query.key for query in step.queries])
        if due := waiting.popleft():
            active.step(X[due], np.full(len(due), Op.LABEL), y[due].tolist(), due)
    return 100 * right / len(X)


def calibration_error(confidence: Array, right: Array, bins: int = 10) -> float:
    """The gap between confidence and accuracy in equal-width bins, weighted by their rows."""
    which = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(which, confidence - right)).sum() / len(right))
