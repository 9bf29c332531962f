"""Each class's live figures, over the recent labels or answers of one partition's models."""

import io

import numpy as np

from learners import Array, class_key
from pipeline.stages.learn.opinions import TOP, class_numbers, probability
from pipeline.stages.learn.ranking import Ranking, log_loss
from pipeline.stages.store import Store

SPAN = 20_000  # labels that the figures cover, as an exponential average; a rare class needs many
BINS = 256
MOST_CLASSES = 1024
LABELLED, GUESSED, RIGHT = range(3)


class Scorecard:
    """All its figures are sums, so those of several partitions add up."""

    def __init__(self, store: Store, basis: str) -> None:
        """`basis` says what scores the predictions: labels or answers."""
        self._store, self.basis, self._ranking = store, basis, Ranking(BINS)
        self._names: list[str] = store.get_json(f"scores/{basis}", [])
        self._counts, self._sums = np.zeros((3, MOST_CLASSES + 1)), np.zeros(3)
        """By class, the last for any other; and of rows, rows with a loss, and their loss."""
        if data := store.get(f"scores/{basis}/sums"):
            arrays = np.load(io.BytesIO(data))
            self._counts, self._sums, self._ranking.counts = arrays.values()
        self._index()
        self.changed = self._unsaved = False

    def meet(self, names: list[str]) -> None:
        """Classes must be met before they are scored."""
        if not self._known.issuperset(names) and len(self._names) < MOST_CLASSES:
            self._names = list(dict.fromkeys([*self._names, *names]))[:MOST_CLASSES]
            self._index()

    def rename(self, old: str, new: str) -> None:
        """The old class's figures go to the new one."""
        self.meet([new])
        keys = class_key(old), class_key(new)
        for place, name in enumerate(self._names if new in self._known else ()):
            if name != new and class_key(name) in keys:
                heir = self._names.index(new)
                self._counts[:, heir] += self._counts[:, place]
                self._counts[:, place] = 0
                self._ranking.merge(place, heir)
                self.changed = self._unsaved = True

    def add(self, opinions: Array, truths: Array, signs: Array) -> None:
        """`truths` are classes' numbers. A sign of -1 takes a label back."""
        kept = (1 - 1 / SPAN) ** max(signs.sum(), 0)
        for sums in (self._counts, self._sums, self._ranking.counts):
            sums *= kept
        truth, right = self._places(truths), opinions["guess"] == truths
        np.add.at(self._counts[LABELLED], truth, signs)
        np.add.at(self._counts[GUESSED], self._places(opinions["guess"]), signs)
        np.add.at(self._counts[RIGHT], truth, signs * right)
        losses = log_loss(probability(opinions, truths))
        self._sums += signs.sum(), signs @ ~np.isnan(losses), signs @ np.nan_to_num(losses)

        classes = opinions["classes"].ravel()
        met = np.flatnonzero((places := self._places(classes)) < MOST_CLASSES)
        own, probabilities = classes[met] == truths[met // TOP], opinions["probabilities"].ravel()
        self._ranking.add(places[met], probabilities[met], own, signs[met // TOP])
        self.changed = self._unsaved = True

    def values(self) -> dict[str, float]:
        """`ranked` is a class's average precision times its `labelled`."""
        rows, with_loss, loss = self._sums.clip(0).tolist()
        values = {"rows": rows, "rows_with_loss": with_loss, "loss": loss}
        for place, name in enumerate(self._names):
            labelled, guessed, right = self._counts[:, place].clip(0).tolist()
            ranked = labelled and labelled * self._ranking.average_precision(place, labelled, rows)
            figures = {"labelled": labelled, "guessed": guessed, "right": right, "ranked": ranked}
            values |= {f"{figure}/{name}": value for figure, value in figures.items() if value}
        return {f"{self.basis}/{name}": value for name, value in values.items() if rows}

    def checkpoint(self) -> None:
        self._store.put_json(f"scores/{self.basis}", self._names)
        if self._unsaved:
            np.savez(data := io.BytesIO(), self._counts, self._sums, self._ranking.counts)
            self._store.put(f"scores/{self.basis}/sums", data.getvalue())
            self._unsaved = False

    def _index(self) -> None:
        numbers = class_numbers(self._names)
        self._known, self._order = set(self._names), np.append(numbers.argsort(), MOST_CLASSES)
        self._numbers = np.append(np.sort(numbers), np.uint32(2**32 - 1))

    def _places(self, numbers: Array) -> Array:
        at = self._numbers.searchsorted(numbers)
        return np.where(self._numbers[at] == numbers, self._order[at], MOST_CLASSES)
