"""The one way from typed columns to a model's features, for frames, files and topics alike."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from learners.features.cells import BadCells
from learners.features.column import Column, Encoded
from learners.features.columns import COLUMN_KINDS
from learners.features.events import LARGE, Events, as_named, position_name
from learners.features.matrix import as_plain
from learners.features.sample import Sample, search

HEAD_ROWS = 10_000


@dataclass(frozen=True)
class Features:
    """Which columns a model learns from, and how. The features keep the columns' order.

    >>> table = {"finish": ["matt", " gloss", "matt"], "size": ["2.5", "NA", "3"]}
    >>> features = Features.infer(table)
    >>> features.names
    ['finish=gloss', 'finish=matt', 'size']
    >>> features.encode(table).X.tolist()
    [[0.0, 1.0, 2.5], [1.0, 0.0, nan], [0.0, 1.0, 3.0]]
    """

    columns: Sequence[Column]
    left_out: dict[str, str] = field(default_factory=dict)
    """The other columns, each with the reason."""

    @classmethod
    def infer(
        cls,
        table: Any,
        categories: Collection[str] = (),
        batches: Iterable[pa.RecordBatch] | None = None,
    ) -> Self:
        """From anything that `pyarrow.table` takes. `categories` names columns of codes.

        If `table` is only the first rows, `batches` are all of them, which are searched for the
        categories' values.
        """
        whole = _as_table(table)
        if unknown := set(categories) - set(whole.column_names):
            raise ValueError(f"no column is named {min(unknown)!r}")

        @cache
        def values() -> dict[str, set[str]]:
            texts = [sample.name for sample in samples if sample.content == "text"]
            return search(texts, whole.to_batches() if batches is None else batches)

        samples = [
            Sample(name, cells[:HEAD_ROWS].combine_chunks(), name in categories, values)
            for name, cells in zip(whole.column_names, whole.columns, strict=True)
        ]
        found = {sample.name: _infer(sample) for sample in samples}
        return cls(
            [column for column in found.values() if isinstance(column, Column)],
            {name: why for name, why in found.items() if isinstance(why, str)},
        )

    @cached_property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.features]

    def encode(self, table: Any) -> Events:
        """Columns are found by name."""
        whole = _as_table(table)
        if not self.columns:
            raise ValueError(f"no column can be a feature; left out: {self.left_out!r:.300}")
        if absent := {column.name for column in self.columns} - set(whole.column_names):
            raise ValueError(f"no column is named {min(absent)!r}")

        def block(column: Column) -> Encoded:
            try:
                return column.encode(whole[column.name].combine_chunks())
            except BadCells as bad:
                raise ValueError(f"index {bad.rows[0]}, column {column.name!r}: {bad}") from None

        return self.assemble(block)

    def assemble(self, encode: Callable[[Column], Encoded]) -> Events:
        """For a reader that finds the cells, and reports their faults, in its own way."""
        blocks, fields, width = [], defaultdict(list), 0
        for column in self.columns:
            encoded = encode(column)
            if column.field:
                fields[column.field].append((column.name, encoded))
                continue
            if encoded.shape[1] == 1 and (large := np.abs(encoded[:, 0]) >= LARGE).any():
                exact = pa.array(encoded[:, 0], pa.float64(), mask=~large)
                fields["numbers"].append((position_name(width), exact))
            blocks.append(encoded.T)
            width += encoded.shape[1]
        # Joined as rows, since writing one column at a time would stride through the matrix.
        with np.errstate(over="ignore"):  # too large for float32 is infinite, hence missing
            X = np.concatenate(blocks or [np.zeros((0, len(encoded)))], dtype=np.float32).T
        return Events(as_plain(X, np.float32), as_named(fields))


def _as_table(table: Any) -> pa.Table:
    """Without a pandas index, which Arrow would make a column of."""
    return pa.table(table.reset_index(drop=True) if hasattr(table, "iloc") else table)


def _infer(sample: Sample) -> Column | str:
    reasons = []
    for kind in COLUMN_KINDS.values():
        found = kind.infer(sample)
        if isinstance(found, Column):
            return found
        reasons.append(found)
    return next(filter(None, reasons), sample.content)
