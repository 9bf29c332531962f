"""One value of any number of them: a shop, a customer, a colour."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import as_categories, as_codes, is_tidy, spelled
from learners.features.column import Column
from learners.features.sample import Sample
from learners.kernels.arrays import Array


@dataclass(frozen=True)
class Category(Column):
    values: tuple[str, ...] | None = None
    """If they are listed, each is a 0-or-1 feature, and any other value is 0 in all."""
    exact: bool = False
    """Compare the text as it is, so that padding makes another value, and "" is not missing."""

    def __post_init__(self) -> None:
        if self.values is None:
            return
        if not self.values or len(self._listed.unique().drop_null()) < len(self.values):
            raise ValueError(f"{self.name!r} needs values, and none blank or listed twice")

    @classmethod
    def infer(cls, sample: Sample) -> Self | None:
        return cls(sample.name) if sample.content in ("text", "codes") else None

    @property
    def field(self) -> str | None:
        return None if self.values else "categories"

    def plain(self, value: Any) -> Any:
        text = str(value) if type(value) is int else value
        return text if is_tidy(text) and text.isascii() and not self.values else None

    def entries(self, cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(cells.type):
            return self.entries(cells.dictionary).take(cells.indices)
        return self._tidy(as_codes(cells))

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.values or ()]

    def numbers(self, cells: pa.Array) -> Array:
        text = self._tidy(spelled(cells))
        codes = pc.index_in(text, self._listed).fill_null(-1).to_numpy()
        block: Array = (codes[:, None] == np.arange(len(self._listed))).astype(np.float32)
        if text.null_count:
            block[text.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return block

    @property
    def reading(self) -> str:
        return f"{len(self.values)} categories" if self.values else "category"

    @cached_property
    def _listed(self) -> pa.Array:
        return self._tidy(pa.array(self.values, pa.string()))

    def _tidy(self, text: pa.Array) -> pa.Array:
        return text if self.exact else as_categories(text)
