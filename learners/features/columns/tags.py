"""Any number of values in every cell, in no order."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features.cells import as_categories, matches, refuse_type, share, spelled
from learners.features.column import Column
from learners.features.lists import is_flat_list, written_lists
from learners.features.sample import NEARLY_ALL, Sample

SEPARATORS = "|;"
TAG = r"[^\s|;()]+( [^\s|;()]+){0,2}"  # up to three words


@dataclass(frozen=True)
class Tags(Column):
    separator: str | None = None
    """Between the tags in a cell of text. With none, such a cell is a JSON list or one tag."""

    def __post_init__(self) -> None:
        if self.separator == "":
            raise ValueError(f"{self.name!r} has an empty separator")

    @classmethod
    def infer(cls, sample: Sample) -> Self | str | None:
        if sample.content == "lists":
            flat = is_flat_list(sample.lists.type)
            return cls(sample.name) if flat else "not a list of numbers or of tags"
        for separator in SEPARATORS if sample.content == "text" else ():
            if share(pc.match_substring(sample.written, separator)) >= 0.1:
                joined = rf"^{TAG}( ?[{separator}] ?{TAG})*[{separator}]?$"
                if share(matches(sample.written, joined)) >= NEARLY_ALL:
                    return cls(sample.name, separator)
        return None

    @property
    def field(self) -> str:
        return "tags"

    def entries(self, cells: pa.Array) -> pa.Array:
        lists = self._lists(cells)
        tags = as_categories(spelled(lists.flatten()))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        kept = np.r_[0, np.asarray(tags.is_valid()).cumsum()]
        edges = kept[np.r_[0, lengths.cumsum()]].astype(np.int32)
        return pa.ListArray.from_arrays(edges, tags.drop_null(), mask=pa.array(np.diff(edges) == 0))

    @property
    def reading(self) -> str:
        return f"tags between {self.separator}" if self.separator else "tags"

    def _lists(self, cells: pa.Array) -> pa.Array:
        if is_flat_list(cells.type):
            return cells
        if pa.types.is_nested(cells.type):
            refuse_type(cells, "is not a list of tags")
        text = spelled(cells)
        return pc.split_pattern(text, self.separator) if self.separator else written_lists(text)
