"""A number, or text that spells one."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from learners.features.cells import as_numbers, without_missing
from learners.features.column import Column
from learners.features.sample import Sample, are_numbers
from learners.kernels.arrays import Array


@dataclass(frozen=True)
class Number(Column):
    @classmethod
    def infer(cls, sample: Sample) -> Self | None:
        if sample.declared or len(sample.values):
            return cls(sample.name) if sample.content == "numbers" else None
        later = without_missing(pa.array(sample.distinct, pa.string())).drop_null()
        return cls(sample.name) if are_numbers(later) else None

    @property
    def features(self) -> list[str]:
        return [self.name]

    def numbers(self, cells: pa.Array) -> Array:
        return as_numbers(cells)[:, None]
