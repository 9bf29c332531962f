"""The one interface of the kinds of column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa

from learners.features.cells import BadCells, present
from learners.features.sample import Sample
from learners.kernels.arrays import Array

type Encoded = Array | pa.Array


@dataclass(frozen=True)
class Column(ABC):
    """A subclass is a frozen dataclass. Its fields are what a mapping says of such a column.

    A column becomes either features, by position, or a named value. The first sort has `features`
    and `numbers`; the second has a `field` and `entries`.
    """

    name: str

    @classmethod
    @abstractmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        """The column, if the sample is of this kind. If it nearly is, why it is left out."""

    @property
    def features(self) -> list[str]:
        """The names of the features that it becomes."""
        return []

    def numbers(self, cells: pa.Array) -> Array:
        """[cell, feature], for cells of any type and none null. It may raise `BadCells`."""
        raise NotImplementedError

    @property
    def field(self) -> str | None:
        """Which of `events.FIELDS` its values go into."""
        return None

    def entries(self, cells: pa.Array) -> pa.Array:
        """A value of that field's type, or null, for cells of any type. It may raise `BadCells`."""
        raise NotImplementedError

    def plain(self, value: Any) -> Any:
        """A JSON value's entry, or its list of features, if that is plain to see; else None."""
        return None

    def encode(self, cells: pa.Array) -> Encoded:
        """Its entries, or else float[cell, feature] with NaN for a null."""
        if self.field:
            return self.entries(cells)
        if 0 == cells.null_count < len(cells):
            return self.numbers(cells)
        block, rows = np.full((len(cells), len(self.features)), np.nan), present(cells)
        try:
            block[rows] = self.numbers(cells.take(rows)) if len(rows) else np.nan
        except BadCells as bad:
            bad.rows = rows[bad.rows]
            raise
        return block

    @property
    def kind(self) -> str:
        """What a mapping calls this sort of column."""
        from learners.features.columns import COLUMN_KINDS  # only now, since they import this

        return next(name for name, kind in COLUMN_KINDS.items() if type(self) is kind)

    @property
    def reading(self) -> str:
        """How it is read, in a few words."""
        return self.kind

    def setting(self) -> str | dict[str, Any]:
        """As a mapping or a model file says it. `column_of` is the opposite."""
        if self.kind == "number":
            return self.name
        chosen = {
            f.name: list(value) if isinstance(value, tuple) else value
            for f in fields(self)
            if (value := getattr(self, f.name)) != f.default
        }
        return {"name": self.name, "kind": self.kind} | chosen

    def __str__(self) -> str:
        return self.name if self.kind == "number" else f"{self.name} ({self.reading})"
