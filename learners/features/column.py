"""The one interface of the kinds of column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from learners.features.cells import BadCells, present
from learners.features.sample import Sample
from learners.kernels.arrays import Array, Floats


@dataclass(frozen=True)
class Column(ABC):
    """A subclass is a frozen dataclass. Its fields are what a mapping says of such a column."""

    name: str

    @classmethod
    @abstractmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        """The column, if the sample is of this kind. If it nearly is, why it is left out."""

    @property
    @abstractmethod
    def features(self) -> list[str]:
        """The names of the features that it becomes."""

    @abstractmethod
    def numbers(self, cells: pa.Array) -> Array:
        """[cell, feature], for cells of any type and none null. It may raise `BadCells`."""

    def encode(self, cells: pa.Array) -> Floats:
        """float32[cell, feature], with NaN for a null."""
        if 0 == cells.null_count < len(cells):
            return self.numbers(cells).astype(np.float32, copy=False)
        block, rows = np.full((len(cells), len(self.features)), np.nan, np.float32), present(cells)
        try:
            block[rows] = self.numbers(cells.take(rows)) if len(rows) else np.nan
        except BadCells as bad:
            bad.rows = rows[bad.rows]
            raise
        return block

    def __str__(self) -> str:
        return self.name
