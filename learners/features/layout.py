"""The one way from typed columns to a model's features, for frames, files and topics alike."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from learners.features.cells import BadCells
from learners.features.column import Column, Encoded
from learners.features.columns import COLUMN_KINDS
from learners.features.events import LARGE, Events, as_named, position_name
from learners.features.frames import as_table
from learners.features.matrix import as_plain
from learners.features.sample import HEAD_ROWS, Batches, Sample, first_values, is_empty

FEW_ROWS = 1000


@dataclass(frozen=True)
class Features:
    """Which columns a model learns from, and how. The features keep the columns' order.

    >>> table = {"finish": ["matt", " gloss", "matt"], "size": ["2.5", "NA", "3"]}
    >>> features = Features.infer(table)
    >>> features.readings
    {'finish': 'category', 'size': 'number'}
    >>> events = features.encode(table)
    >>> features.names, events.X.tolist()
    (['size'], [[2.5], [nan], [3.0]])
    >>> events.named[1].as_py()
    {'categories': [('finish', 'gloss')]}
    """

    columns: Sequence[Column]
    left_out: dict[str, str] = field(default_factory=dict)
    """The other columns, each with the reason."""

    @classmethod
    def infer(
        cls,
        table: Any,
        categories: Collection[Any] = (),
        batches: Batches | None = None,
    ) -> Self:
        """From anything that `as_table` takes. `categories` names columns of codes.

        If `table` is only the first rows, `batches` gives all of them anew at each call. They are
        read only for what the first rows leave open, such as the kind of a column that is empty.
        """
        whole, declared = as_table(table), set(map(str, categories))
        if unknown := declared - set(whole.column_names):
            raise ValueError(f"no column is named {min(unknown)!r}")
        rest = batches or whole.to_batches
        heads = {name: whole[name][:HEAD_ROWS].combine_chunks() for name in whole.column_names}
        heads |= first_values([name for name in heads if is_empty(heads[name])], rest)
        few = batches is None and len(whole) < FEW_ROWS
        found = {
            name: _infer(Sample(name, head, name in declared, few, rest))
            for name, head in heads.items()
        }
        return cls(
            [column for column in found.values() if isinstance(column, Column)],
            {name: why for name, why in found.items() if isinstance(why, str)},
        )

    @cached_property
    def names(self) -> list[str]:
        """Of the features that go by position."""
        return [name for column in self.columns for name in column.features]

    @property
    def readings(self) -> dict[str, str]:
        """How each column is read."""
        return {column.name: column.reading for column in self.columns}

    def encode(self, table: Any) -> Events:
        """Columns are found by name."""
        whole = as_table(table)
        if not self.columns:
            raise ValueError(f"no column can be a feature; left out: {self.left_out!r:.300}")
        if absent := {column.name for column in self.columns} - set(whole.column_names):
            raise ValueError(f"no column is named {min(absent)!r}")

        return self.assemble(lambda column: read(column, whole[column.name]))

    def assemble(self, encode: Callable[[Column], Encoded]) -> Events:
        """For a reader that finds the cells, and reports their faults, in its own way."""
        blocks, fields, width = [], defaultdict(list), 0
        for column in self.columns:
            encoded = encode(column)
            if column.field:
                fields[column.field].append((column.name, encoded))
                continue
            if encoded.shape[1] == 1 and (large := np.abs(encoded[:, 0]) >= LARGE).any():
                exact = pa.array(encoded[:, 0], pa.float64(), mask=~large | np.isinf(encoded[:, 0]))
                fields["numbers"].append((position_name(width), exact))
            blocks.append(encoded.T)
            width += encoded.shape[1]
        # Joined as rows, since writing one column at a time would stride through the matrix.
        with np.errstate(over="ignore"):  # too large for float32 is infinite, hence missing
            X = np.concatenate(blocks or [np.zeros((0, len(encoded)))], dtype=np.float32).T
        return Events(as_plain(X, np.float32), as_named(fields))


def read(column: Column, cells: pa.ChunkedArray) -> Encoded:
    try:
        return column.encode(cells.combine_chunks())
    except BadCells as bad:
        raise ValueError(f"index {bad.rows[0]}, column {column.name!r}: {bad}") from None


def _infer(sample: Sample) -> Column | str:
    found = (kind.infer(sample) for kind in COLUMN_KINDS.values())
    return next(filter(None, found), sample.content)
