"""Scores that take the same memory however many rows they have seen."""

from typing import Any

import numpy as np
import pyarrow as pa

from learners import Array, class_key
from pipeline.stages.learn.ranking import Ranking, Trade, log_loss

NONE = -1  # in place of a class: an abstention, or a row with no label
MAX_CLASSES = 1024
CURVE_BINS = 128
RANKING_BINS = 4096


class Classes:
    """Numbers classes as they appear, however each is spelt."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.names: list[str] = []

    def number(self, labels: pa.Array) -> Array:
        coded = labels.dictionary_encode()
        numbers = list(map(self._number, coded.dictionary.to_pylist()))
        return np.array([*numbers, NONE], np.int32).take(np.asarray(coded.indices.fill_null(-1)))

    def _number(self, name: str) -> int:
        number = self._numbers.setdefault(class_key(name), len(self.names))
        if number == MAX_CLASSES:
            raise ValueError(f"there are over {MAX_CLASSES} classes: is the target a measurement?")
        self.names += [name] * (number == len(self.names))
        return number


class Confusion:
    """An abstention is a miss, but no class: it has no precision and no recall of its own.

    >>> confusion = Confusion()
    >>> confusion.add(truth=np.array([0, 0, 1, 1]), guesses=np.array([NONE, 0, 1, 1]))
    >>> confusion.accuracy, confusion.precision.tolist(), confusion.recall.tolist()
    (0.75, [1.0, 1.0], [0.5, 1.0])
    """

    def __init__(self) -> None:
        self._counts = np.zeros((0, 1), np.int64)  # by truth; abstentions are the first column

    def add(self, truth: Array, guesses: Array) -> None:
        size = max(truth.max(initial=NONE), guesses.max(initial=NONE)) + 1
        if (more := size - len(self._counts)) > 0:
            self._counts = np.pad(self._counts, (0, more))
        np.add.at(self._counts, (truth, guesses + 1), 1)

    @property
    def matrix(self) -> Array:
        """Rows of each true class, by predicted class."""
        return self._counts[:, 1:]

    @property
    def abstained(self) -> Array:
        return self._counts[:, 0]

    @property
    def support(self) -> Array:
        rows: Array = self._counts.sum(axis=1)
        return rows

    @property
    def total(self) -> int:
        return int(self._counts.sum())

    @property
    def accuracy(self) -> float | None:
        return ratio(self.matrix.trace(), self.total)

    @property
    def precision(self) -> Array:
        """NaN for a class that was never predicted."""
        return _shares(self.matrix.diagonal(), self.matrix.sum(axis=0))

    @property
    def recall(self) -> Array:
        """NaN for a class that never occurred."""
        return _shares(self.matrix.diagonal(), self.support)

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that occurred."""
        return ratio(np.nansum(self.recall), np.count_nonzero(self.support))

    @property
    def kappa(self) -> float | None:
        """Cohen's: (accuracy - chance) / (1 - chance)."""
        if self.accuracy is None:
            return None
        chance = (self.support / self.total) @ (self.matrix.sum(axis=0) / self.total)
        return ratio(self.accuracy - chance, 1 - chance)

    @property
    def majority(self) -> float | None:
        """The accuracy of always naming the class that turned out commonest."""
        return ratio(self.support.max(initial=0), self.total)

    def by_class(self, names: list[str]) -> dict[str, dict[str, Any]]:
        figures = zip(names, self.precision, self.recall, self.support.tolist(), strict=False)
        return {
            name: {"precision": _plain(precision), "recall": _plain(recall), "rows": rows}
            for name, precision, recall, rows in sorted(figures)
            if rows or not np.isnan(precision)
        }


class Probabilities:
    """How good they are: by log loss, and by how they rank each class's rows above the rest."""

    def __init__(self) -> None:
        self._ranking, self._loss, self._rows = Ranking(RANKING_BINS), 0.0, 0

    def add(self, truth: Array, counts: Array, classes: Array, shares: Array) -> None:
        """Each row has `counts` of the classes and shares. One with none has no loss."""
        rows = np.repeat(np.arange(len(truth)), counts)
        scored = truth[rows] != NONE
        rows, classes, shares = rows[scored], classes[scored], shares[scored].astype(float)
        own = classes == truth[rows]
        self._ranking.add(classes, shares, own)
        of_truth = np.bincount(rows[own], shares[own], len(truth))[(truth != NONE) & (counts > 0)]
        self._loss, self._rows = self._loss + log_loss(of_truth).sum(), self._rows + len(of_truth)

    @property
    def log_loss(self) -> float | None:
        return ratio(self._loss, self._rows)

    def average_precision(self, number: int, confusion: Confusion) -> float | None:
        own = confusion.support[number]
        return self._ranking.average_precision(number, own, confusion.total) if own else None

    def trade(self, number: int, confusion: Confusion) -> Trade:
        return self._ranking.trade(number, confusion.support[number], confusion.total)


class Tally:
    """Sums amounts by row number, in bins that double in width as the stream outgrows them."""

    def __init__(self) -> None:
        self.width = 1
        self.sums = np.zeros(CURVE_BINS)

    def add(self, rows: Array, amounts: Array | None = None) -> None:
        self.reach(rows.max(initial=0) + 1)
        self.sums += np.bincount(rows // self.width, amounts, CURVE_BINS)

    def reach(self, rows: int) -> None:
        while rows > self.width * CURVE_BINS:
            self.sums = np.pad(self.sums.reshape(-1, 2).sum(axis=1), (0, CURVE_BINS // 2))
            self.width *= 2


class Scores:
    """Predictions against the truth, and what a repeat of the last label scores."""

    def __init__(self) -> None:
        self.confusion = Confusion()
        self.scored, self.right = Tally(), Tally()
        self._last: dict[str | None, int] = {}
        self._repeats = 0

    def add(self, rows: Array, truth: Array, guesses: Array, stream: str | None = None) -> None:
        """Scores those of a stream's next rows that have a truth. `rows` are their numbers."""
        known = truth != NONE
        if known.any():
            rows, truth, guesses = rows[known], truth[known], guesses[known]
            self.confusion.add(truth, guesses)
            self.scored.add(rows)
            self.right.add(rows, truth == guesses)
            before = np.append(self._last.get(stream, NONE), truth[:-1])
            self._repeats += int(np.count_nonzero(truth == before))
            self._last[stream] = truth[-1]

    @property
    def no_change(self) -> float | None:
        return ratio(self._repeats, self.confusion.total)


def ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def _shares(parts: Array, wholes: Array) -> Array:
    shares: Array = np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=wholes > 0)
    return shares


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
