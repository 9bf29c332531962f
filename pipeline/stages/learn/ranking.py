"""How well probabilities rank each class, in memory that does not grow with the rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from learners import Array

WIDEST_LOGIT = 17.0  # a float32 is 1 beyond this
LEAST_PROBABILITY = 1e-6  # in the log loss, so that one sure mistake is not infinite


class Trade(NamedTuple):
    """What each threshold on a class's probability would give, from the highest down."""

    threshold: Array
    precision: Array
    recall: Array
    share: Array
    """Of all rows, those that reach it."""


class Ranking:
    """For each class, the rows that are of it and those that are not, in bins of log-odds.

    >>> ranking = Ranking(bins=100)
    >>> ranking.add(np.array([0, 0, 0]), np.array([0.9, 0.6, 0.2]), np.array([True, False, True]))
    >>> round(ranking.average_precision(0, own=2, total=3), 3)
    0.833
    """

    def __init__(self, bins: int) -> None:
        self.counts = np.zeros((0, 2, bins))

    def add(
        self, classes: Array, probabilities: Array, own: Array, weights: Array | int = 1
    ) -> None:
        """Each entry is one class's probability for one row, and whether the row is its `own`."""
        self._make_room(classes.max(initial=-1))
        bins = self.counts.shape[2]
        places = (logits(probabilities) / WIDEST_LOGIT + 1) * (bins / 2)
        cells = (2 * classes + own) * bins + places.astype(int).clip(0, bins - 1)
        np.add.at(self.counts.reshape(-1), cells, np.asarray(weights, float))

    def merge(self, number: int, into: int) -> None:
        self._make_room(max(number, into))
        self.counts[into] += self.counts[number]
        self.counts[number] = 0

    def trade(self, number: int, own: float, total: float) -> Trade:
        """Of `total` rows, `own` are of the class. Those never added for it come last."""
        bins = self.counts.shape[2]
        others, found = self.counts[number] if number < len(self.counts) else np.zeros((2, bins))
        hits = np.append(found[::-1].clip(0).cumsum(), own).clip(max=own)
        flagged = np.append(hits[:-1] + others[::-1].clip(0).cumsum(), total)
        edges = np.append(
            1 / (1 + np.exp(WIDEST_LOGIT * (2 * np.arange(1, bins + 1) / bins - 1))), 0
        )
        used = np.diff(flagged, prepend=0) > 0
        hits, flagged = hits[used], flagged[used]
        return Trade(edges[used], hits / flagged, hits / own, flagged / total)

    def average_precision(self, number: int, own: float, total: float) -> float:
        """As scikit-learn has it: the precision at each threshold, weighted by the recall added."""
        trade = self.trade(number, own, total)
        return float(np.diff(trade.recall, prepend=0) @ trade.precision)

    def _make_room(self, number: int) -> None:
        if (more := number + 1 - len(self.counts)) > 0:
            self.counts = np.pad(self.counts, ((0, more), (0, 0), (0, 0)))


def rare_class(rows: Mapping[str, float]) -> str | None:
    """The rarest class, if it has under a third of an even share. One of very few rows comes last.

    >>> rare_class({"ok": 970, "fraud": 30, "odd": 1}), rare_class({"up": 70, "down": 30})
    ('fraud', None)
    """
    counts = {name: count for name, count in rows.items() if count >= 0.5}
    rare = [name for name in counts if 3 * len(counts) * counts[name] < sum(counts.values())]
    return min(rare, key=lambda name: (max(10 - counts[name], 0), counts[name], name), default=None)


def logits(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        odds = np.log(probabilities) - np.log1p(-np.minimum(probabilities, 1))
    clipped: Array = odds.clip(-WIDEST_LOGIT, WIDEST_LOGIT)
    return clipped


def log_loss(probabilities: Array) -> Array:
    """Of each row, given the probability of its true class."""
    losses: Array = -np.log(np.maximum(probabilities, LEAST_PROBABILITY))
    return losses
