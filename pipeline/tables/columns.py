"""The kinds of column that become features."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.tables.cells import BadCell, as_classes, as_numbers, refuse


@dataclass(frozen=True)
class Number:
    name: str
    decimal: str = "."

    @property
    def features(self) -> list[str]:
        return [self.name]

    def __str__(self) -> str:
        return self.name

    def fill(self, cells: pa.Array, out: NDArray[np.float32]) -> None:
        out[:, 0] = as_numbers(cells, self.decimal)


@dataclass(frozen=True)
class Category:
    """One 0-or-1 feature for each value, in sorted order."""

    name: str
    values: tuple[str, ...]

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.values]

    def __str__(self) -> str:
        return f"{self.name} ({len(self.values)} categories)"

    def fill(self, cells: pa.Array, out: NDArray[np.float32]) -> None:
        text = as_classes(cells, numbered=False)
        places = pc.index_in(text, pa.array(self.values, pa.string())).fill_null(-1).to_numpy()
        out[:] = places[:, None] == np.arange(len(self.values))
        out[text.is_null().to_numpy(zero_copy_only=False)] = np.nan


@dataclass(frozen=True)
class Vector:
    """A list of numbers in every cell."""

    name: str
    width: int

    @property
    def features(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.width)]

    def __str__(self) -> str:
        return f"{self.name} ({self.width} numbers)"

    def fill(self, cells: pa.Array, out: NDArray[np.float32]) -> None:
        out[:] = np.nan
        if cells.null_count == len(cells):
            return
        if not pa.types.is_nested(cells.type):
            refuse(cells.is_valid(), cells, "is not a list of numbers")
        wrong = pc.not_equal(pc.list_value_length(cells), self.width)
        refuse(wrong, cells, f"is not {self.width} numbers, as the other rows are")
        present = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
        try:
            out[present] = as_numbers(cells.flatten(), ".").reshape(-1, self.width)
        except BadCell as bad:
            raise BadCell(present[bad.index // self.width], str(bad)) from None


Column = Number | Category | Vector  # not a `type` alias, which `isinstance` does not take
