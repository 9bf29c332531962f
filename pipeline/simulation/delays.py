"""How late labels come, and the share of them that each window would catch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from learners import Array
from pipeline.settings import milliseconds, spelled

ROW_WINDOWS = [0, *(first * 10**power for power in range(9) for first in (1, 2, 5))]
TIME_WINDOWS = "100ms 1s 5s 15s 30s 1m 5m 15m 30m 1h 2h 6h 12h 1d 2d 7d 14d 30d 90d 365d"


@dataclass
class Delays:
    """
    >>> delays = Delays.in_time()
    >>> delays.add(np.array([800, 1000, -3000, 20_000]))
    >>> delays.caught
    {'100ms': 0.0, '1s': 0.5, '5s': 0.75, '15s': 0.75, '30s': 1.0}
    """

    windows: list[int]
    spell: Callable[[int], str]
    counts: Array = field(init=False)
    """Of the labels that each window is the shortest to catch; the last, that none catches."""

    def __post_init__(self) -> None:
        self.counts = np.zeros(len(self.windows) + 1, np.int64)

    @classmethod
    def in_rows(cls) -> Self:
        return cls(ROW_WINDOWS, lambda rows: f"{rows:,} row" + "s" * (rows != 1))

    @classmethod
    def in_time(cls) -> Self:
        return cls(list(map(milliseconds, TIME_WINDOWS.split())), spelled)

    def add(self, delays: Array) -> None:
        """An early label has a negative delay; the window reaches as far on either side."""
        shortest = np.searchsorted(self.windows, np.abs(delays))
        self.counts += np.bincount(shortest, minlength=len(self.counts))

    @property
    def caught(self) -> dict[str, float]:
        """From the longest window that catches none to the shortest that catches all."""
        if not len(used := np.flatnonzero(self.counts)):
            return {}
        shares = (self.counts.cumsum() / self.counts.sum()).tolist()
        places = range(max(used[0] - 1, 0), min(used[-1] + 1, len(self.windows)))
        return {self.spell(self.windows[place]): shares[place] for place in places}
