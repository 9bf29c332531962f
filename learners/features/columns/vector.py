"""A list of numbers in every cell, all of one length."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import BadCells, as_numbers, as_text, refuse, refuse_type, try_numbers
from learners.features.column import Column
from learners.features.matrix import MAX_FEATURES
from learners.features.sample import Sample, are_numbers
from learners.kernels.arrays import Array


@dataclass(frozen=True)
class Vector(Column):
    width: int

    def __post_init__(self) -> None:
        if not 1 <= self.width <= MAX_FEATURES:
            raise ValueError(f"{self.name!r} has {self.width:,} items, not 1 to {MAX_FEATURES:,}")

    @classmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        if sample.content != "lists":
            return None
        items = sample.values.flatten() if _is_flat_list(sample.values.type) else ()
        if not len(items) or (try_numbers(items) is None and not are_numbers(as_text(items))):
            return "not a list of numbers"
        width = pc.mode(pc.list_value_length(sample.values))[0]["mode"].as_py()
        return cls(sample.name, width) if width else "mostly empty lists"

    @property
    def features(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.width)]

    def numbers(self, cells: pa.Array) -> Array:
        if not _is_flat_list(cells.type):
            refuse_type(cells, "is not a list of numbers")
        lengths = pc.list_value_length(cells)
        refuse(pc.not_equal(lengths, self.width), lengths, f"is its length, not {self.width}")
        try:
            return as_numbers(cells.flatten()).reshape(-1, self.width)
        except BadCells as bad:
            bad.rows = bad.rows // self.width
            raise

    def __str__(self) -> str:
        return f"{self.name} ({self.width} numbers)"


def _is_flat_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return bool(is_list and not pa.types.is_nested(kind.value_type))
