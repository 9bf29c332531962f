"""Each batch is predicted and then learned. How that is run, timed and scored."""

import time
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from learners.kernels.arrays import Array

BATCH, UNSCORED = 250, 1000
FLOOR = 1e-4  # of a probability, so that one sure mistake does not decide the loss


class Stream(NamedTuple):
    name: str
    cells: pd.DataFrame
    """Every column but the label, as the file's text."""
    classes: Array
    y: Array

    @classmethod
    def load(cls, path: Path) -> Self:
        cells = pd.read_csv(path, dtype=str, keep_default_na=False)
        classes, y = np.unique(cells.pop("label").to_numpy(str), return_inverse=True)
        return cls(path.name.removesuffix(".csv.gz"), cells, classes, y)

    def shown(self, share: float) -> Array:
        """Which rows get their label."""
        return np.random.default_rng(0).random(len(self.y)) < share


class Run(NamedTuple):
    proba: Array
    """All zero in a row for which there was no model yet."""
    rate: float
    """Rows a CPU-second, from when the file has been read."""


class Score(NamedTuple):
    quality: float
    """In %: the rarer class's average precision, or accuracy past two classes."""
    loss: float
    rate: float


class Peer(Protocol):
    def predict(self, rows: Array) -> Array | float: ...

    def learn(self, rows: Array, y: Array) -> None: ...


def in_batches(peer: Peer, stream: Stream, shown: Array) -> Run:
    proba, started = np.zeros((len(stream.y), len(stream.classes))), time.process_time()
    for rows in np.split(np.arange(len(proba)), range(BATCH, len(proba), BATCH)):
        proba[rows] = peer.predict(rows)
        peer.learn(rows[shown[rows]], stream.y[rows[shown[rows]]])
    return Run(proba, len(proba) / (time.process_time() - started))


def score(run: Run, stream: Stream, shown: Array) -> Score:
    """A row with no probabilities is given the shares of the labels before its batch."""
    seen = np.eye(len(stream.classes))[stream.y] * shown[:, None]
    before = (seen.cumsum(axis=0) - seen)[np.arange(len(seen)) // BATCH * BATCH]
    shares = before / np.maximum(before.sum(axis=1, keepdims=True), 1)
    proba = np.where(run.proba.any(axis=1, keepdims=True), run.proba, shares)
    y, proba = stream.y[UNSCORED:], np.maximum(proba[UNSCORED:], FLOOR)
    proba /= proba.sum(axis=1, keepdims=True)
    if len(stream.classes) > 2:
        quality = np.mean(proba.argmax(axis=1) == y)
    else:
        rare = np.bincount(y).argmin()
        quality = average_precision_score(y == rare, proba[:, rare])
    return Score(100 * quality, -np.log(proba[np.arange(len(y)), y]).mean(), run.rate)
