"""A number or a flag, or text that spells one."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from learners.features.cells import as_numbers
from learners.features.column import Column
from learners.features.sample import Sample
from learners.kernels.arrays import Array


@dataclass(frozen=True)
class Number(Column):
    @classmethod
    def infer(cls, sample: Sample) -> Self | None:
        return cls(sample.name) if sample.content == "numbers" else None

    @property
    def features(self) -> list[str]:
        return [self.name]

    def plain(self, value: Any) -> Any:
        return [value] if type(value) in (float, int, bool) else None

    def numbers(self, cells: pa.Array) -> Array:
        return as_numbers(cells)[:, None]
