"""A list of numbers in every cell, all of one length."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import (
    BadCells,
    as_numbers,
    as_text,
    is_text,
    refuse,
    refuse_type,
    try_numbers,
)
from learners.features.column import Column
from learners.features.lists import LIST, is_flat_list, written_lists
from learners.features.matrix import MAX_FEATURES
from learners.features.sample import Sample, are_numbers, are_whole
from learners.kernels.arrays import Array

# Whole numbers are tags, unless nearly all lists have one length, or the first to come is long.
USUAL, FEW_TAGS = 0.9, 15


@dataclass(frozen=True)
class Vector(Column):
    width: int

    def __post_init__(self) -> None:
        if not 1 <= self.width <= MAX_FEATURES:
            raise ValueError(f"{self.name!r} has {self.width:,} items, not 1 to {MAX_FEATURES:,}")

    @classmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        if sample.content != "lists" or not is_flat_list(sample.lists.type):
            return None
        items, lengths = sample.lists.flatten(), pc.list_value_length(sample.lists)
        if not len(items) or (try_numbers(items) is None and not are_numbers(as_text(items))):
            return None
        width, count = pc.mode(lengths)[0].as_py().values()
        unproven = sample.few and len(lengths) == 1 and width <= FEW_TAGS
        varies = unproven or count < USUAL * len(lengths)
        if (varies or not width) and not pa.types.is_floating(items.type) and are_whole(items):
            return None
        if varies and not unproven:
            return "lists of different lengths"
        return cls(sample.name, width) if width else "mostly empty lists"

    @property
    def features(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.width)]

    def plain(self, value: Any) -> Any:
        fits = type(value) is list and len(value) == self.width
        return value if fits and {float, int}.issuperset(map(type, value)) else None

    def numbers(self, cells: pa.Array) -> Array:
        if is_text(cells.type):
            refuse(pc.invert(pc.match_substring_regex(cells, LIST)), cells, "is not a list")
            cells = written_lists(cells)
        if not is_flat_list(cells.type):
            refuse_type(cells, "is not a list of numbers")
        lengths = pc.list_value_length(cells)
        refuse(pc.not_equal(lengths, self.width), lengths, f"is its length, not {self.width}")
        try:
            return as_numbers(cells.flatten()).reshape(-1, self.width)
        except BadCells as bad:
            bad.rows = bad.rows // self.width
            raise

    @property
    def reading(self) -> str:
        return f"{self.width} numbers"
