"""The columns that a model is told to do without, and the estimates that stand in for them.

A model leans on the differences between features that move together, so it can fail badly if one
of them merely goes missing. A ridge regression on the others keeps all that they knew of it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from learners.features.alignment import Alignment
from learners.features.packing import Packed
from learners.features.scaling import CLIP
from learners.kernels.arrays import Array
from learners.storage.parts import require

RIDGE = 1e-3
FEWEST_ROWS = 20
MOST_SOURCES = 32  # for each estimate: the features that are most correlated with it


class StandIn(NamedTuple):
    """x[place] = base + Σ weights · clip((x[sources] - centres) / spreads)"""

    place: int
    base: float
    sources: list[int]
    centres: list[float]
    spreads: list[float]
    weights: list[float]

    @classmethod
    def fitted(cls, rows: Array, place: int, others: list[int]) -> Self | None:
        """None if too few of the rows have this feature."""
        rows = rows[np.isfinite(rows[:, place])]
        if len(rows) < FEWEST_ROWS:
            return None
        known = np.ma.masked_invalid(rows[:, others])
        centres, spreads = known.mean(0).filled(0), known.std(0).filled(0)
        spreads[spreads == 0] = np.inf
        scaled, base = _scaled(rows[:, others], centres, spreads), rows[:, place].mean()
        pull = scaled.T @ (rows[:, place] - base) / len(rows)
        best = np.argsort(-abs(pull), kind="stable")[:MOST_SOURCES]
        best = best[pull[best] != 0]
        ridge = (RIDGE + len(best) / len(rows) / 10) * np.eye(len(best))
        overlap = scaled[:, best].T @ scaled[:, best] / len(rows)
        weights = np.linalg.solve(overlap + ridge, pull[best])
        parts = np.array(others, int)[best], centres[best], spreads[best], weights
        return cls(place, float(base), *(part.tolist() for part in parts))

    @classmethod
    def restored(cls, stored: list[Any], width: int) -> Self:
        own = cls(*stored)
        places = {own.place, *own.sources}
        require(places <= set(range(width)) and len(set(map(len, stored[2:]))) == 1, "a stand-in")
        return own

    def fill(self, X: Array) -> None:
        """Term by term, so that no row's result depends on the rows around it."""
        scaled = _scaled(X[:, self.sources], self.centres, self.spreads)
        X[:, self.place] = self.base
        for values, weight in zip(scaled.T, self.weights, strict=True):
            X[:, self.place] += weight * values


class Hidden:
    """A feature that has no stand-in is missing, and a named value is left out."""

    def __init__(self, columns: Iterable[str] = (), stand_ins: Iterable[StandIn] = ()) -> None:
        self.columns, self.stand_ins = sorted(set(columns)), list(stand_ins)
        self._names: Sequence[str] | None = None

    def __bool__(self) -> bool:
        return bool(self.columns)

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> Self:
        """From a model file."""
        stand_ins = (StandIn.restored(each, meta["width"]) for each in meta.get("stand_ins", ()))
        return cls(meta.get("ignored", ()), stand_ins)

    @classmethod
    def fitted(cls, columns: Iterable[str], names: Sequence[str], rows: Array) -> Self:
        """`rows` are recent ones, and `names` those of their features."""
        gone = Alignment(names, names, columns := set(columns)).gone
        others = sorted(set(range(len(names))).difference(gone))
        found = (StandIn.fitted(rows, place, others) for place in gone if len(rows))
        return cls(columns, filter(None, found))

    def hide(self, rows: Packed, names: Sequence[str]) -> Packed:
        if names != self._names:
            self._names, self._alignment = names, Alignment(names, names, self.columns)
        rows = self._alignment(rows)
        for stand_in in self.stand_ins:
            stand_in.fill(rows.X)
        return rows


NOTHING_HIDDEN = Hidden()


def _scaled(X: Array, centres: Any, spreads: Any) -> Array:
    scaled: Array = (np.where(np.isfinite(X), X, centres) - centres) / spreads
    return scaled.clip(-CLIP, CLIP)
