"""One of a few values, as one 0-or-1 feature for each. Any other value is 0 in all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import as_categories, spelled
from learners.features.column import Column
from learners.features.sample import MAX_CATEGORIES, Sample, all_differ
from learners.kernels.arrays import Array

FEW_ROWS = 20  # with fewer, values that all differ prove nothing


@dataclass(frozen=True)
class Category(Column):
    values: tuple[str, ...]
    exact: bool = False
    """Compare the text as it is, so that padding makes another value, and "" is not missing."""

    def __post_init__(self) -> None:
        if not self.values or len(self._listed.unique().drop_null()) < len(self.values):
            raise ValueError(f"{self.name!r} needs values, and none blank or listed twice")

    @classmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        if sample.content != "text":
            return None
        name, values = sample.name, sample.distinct
        if not values:
            return "empty"
        if len(values) > MAX_CATEGORIES:
            if sample.declared:
                raise ValueError(f"column {name!r} has more than {MAX_CATEGORIES} categories")
            return f"text with over {MAX_CATEGORIES} different values"
        if not sample.declared and len(values) == 1 and len(sample.values) == len(sample.head):
            return "the same in every row"
        if not sample.declared and len(values) >= FEW_ROWS and all_differ(sample.values):
            return "text that never repeats"
        return cls(name, tuple(sorted(values)))

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.values]

    def numbers(self, cells: pa.Array) -> Array:
        text = self._tidy(spelled(cells))
        codes = pc.index_in(text, self._listed).fill_null(-1).to_numpy()
        block: Array = (codes[:, None] == np.arange(len(self.values))).astype(np.float32)
        if text.null_count:
            block[text.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return block

    def __str__(self) -> str:
        return f"{self.name} ({len(self.values)} categories)"

    @cached_property
    def _listed(self) -> pa.Array:
        return self._tidy(pa.array(self.values, pa.string()))

    def _tidy(self, text: pa.Array) -> pa.Array:
        return text if self.exact else as_categories(text)
