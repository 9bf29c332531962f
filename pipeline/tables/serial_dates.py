"""Dates that a spreadsheet has saved as its own day numbers."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from learners import cells
from pipeline.tables.source import Source, fold

EPOCH_DAY, DAY_SECONDS = 25_569, 86_400  # the first is the number of 1970-01-01


class SerialDates(Source):
    """Another source, with some of its columns as times."""

    def __init__(self, source: Source, names: Collection[str]) -> None:
        vars(self).update(vars(source), locate=source.locate)
        self._source, self._names = source, set(map(fold, names))

    def batches(self) -> Iterator[pa.RecordBatch]:
        seen = 0
        for batch in self._source.batches():
            for n, name in enumerate(batch.schema.names):
                if fold(name) in self._names:
                    try:
                        batch = batch.set_column(n, name, _as_times(batch[n]))
                    except cells.BadCells as bad:
                        where = self.locate(seen + int(bad.rows[0]))
                        raise ValueError(f"{where}, column {name!r}: {bad}") from None
            seen += len(batch)
            yield batch


def _as_times(column: pa.Array) -> pa.Array:
    """
    >>> _as_times(pa.array(["45292,5", None])).to_pylist()
    [datetime.datetime(2024, 1, 1, 12, 0), None]
    """
    text = pc.replace_substring(cells.number_text(column), ",", ".")
    wrong = pc.invert(cells.matches(text, r"^\d{1,7}(\.\d+)?$"))
    cells.refuse(wrong, text, "is not a spreadsheet's day number")
    seconds = pc.round(pc.multiply(pc.subtract(text.cast(pa.float64()), EPOCH_DAY), DAY_SECONDS))
    return seconds.cast(pa.int64()).cast(pa.timestamp("s"))
