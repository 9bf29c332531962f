"""The ways of testing a learner on a stream before it trains."""

from collections import deque
from typing import Protocol

import numpy as np

from benchmarks.streams import Stream
from learners import ActiveLearner, Budget, Learner, Op
from learners.kernels.arrays import Array


class Classifier(Protocol):
    def predict(self, X: Array) -> Array: ...

    def partial_fit(self, X: Array, y: Array) -> object:
        """Learn a batch, with NaN in `y` for each row that has no label."""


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
    guesses = np.take(active.classes, proba.argmax(axis=1))
    return confidence, (guesses == stream.y) & (confidence > 0)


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
