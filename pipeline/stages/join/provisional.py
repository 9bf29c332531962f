"""Notices when first labels are only provisional, and how long their corrections take."""

from collections import Counter

import numpy as np

from learners import Array
from pipeline.stages.store import Store

ENOUGH = 20  # corrections to one class
MEMORY = 100_000  # labels, at which the counts are halved
FADING = 0.9  # of the longest delay, each time


class Provisional:
    """They are if a third or more of some class's labels come as corrections."""

    def __init__(self, store: Store) -> None:
        self._store = store
        labels, corrections, self._longest = store.get_json("provisional", ({}, {}, 0))
        self._labels, self._corrections = Counter[str](labels), Counter[str](corrections)

    @property
    def hold(self) -> int:
        """How long after its event a label should be taught, in milliseconds."""
        counts = self._corrections.items()
        are = any(count >= max(ENOUGH, self._labels[name] / 3) for name, count in counts)
        return int(self._longest) if are else 0

    def hear(self, names: list[str], codes: Array, corrects: Array, delays: Array) -> None:
        """Each label's place among `names`, whether it is a correction, and its delay."""
        for counts, some in ((self._labels, codes), (self._corrections, codes[corrects])):
            tally = np.bincount(some).tolist()
            counts.update({name: n for name, n in zip(names, tally, strict=False) if n})
        self._longest = int(delays[corrects].max(initial=self._longest))
        if self._labels.total() > MEMORY:
            self._labels, self._corrections = (
                +Counter({name: count // 2 for name, count in counts.items()})
                for counts in (self._labels, self._corrections)
            )
            self._longest = int(FADING * self._longest)

    def checkpoint(self) -> None:
        self._store.put_json("provisional", (self._labels, self._corrections, self._longest))
