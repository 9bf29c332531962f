"""Reads the columns that are not features: the target, and ids, times and delays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from learners import cells
from pipeline.tables.decimals import spelled_with, typed

FIRST_EPOCH_MS = 1e11  # 1973 in milliseconds, and the year 5138 in seconds


def are_numbered(classes: pa.Array) -> bool:
    """Whether a target's classes are numbers, not names."""
    if pa.types.is_nested(classes.type):
        raise ValueError("the target holds lists; it must have one class in each row")
    named = cells.without_missing(cells.as_text(classes).unique()).drop_null()
    return not pc.match_substring_regex(named, cells.NUMBER_LIKE).false_count


def as_classes(column: pa.Array, numbered: bool) -> pa.Array:
    """Class names. Among numbered classes, 1.0 is 1 and NA is no label; among names it is a class.

    >>> as_classes(pa.array(["-1", "+1", "1.0", "NA", ""]), numbered=True).to_pylist()
    ['-1', '1', '1', None, None]
    """
    if not numbered:
        return cells.as_categories(column)
    coded = cells.as_text(column).dictionary_encode()
    names = cells.without_missing(cells.as_categories(coded.dictionary))
    return pc.replace_substring_regex(names, r"^\+?(-?\d+)([.,]0+)?$", r"\1").take(coded.indices)


def as_ids(column: pa.Array) -> pa.Array:
    text = cells.as_text(column)
    cells.refuse(text.is_null(), text, "is no id; every row needs one")
    return text


def as_delays(column: pa.Array, decimal: str) -> NDArray[np.float64]:
    delays = cells.as_numbers(typed(column, decimal)).astype(np.float64)
    cells.refuse(pa.array(delays < 0), column, "is a negative delay")
    return delays


def as_times(column: pa.Array, decimal: str) -> NDArray[np.int64]:
    """Epoch milliseconds, from ISO 8601 (UTC unless it has a zone) or from epoch numbers."""
    if pa.types.is_temporal(column.type):
        moments = column
    else:
        text = cells.as_text(column)
        cells.refuse(text.is_null(), text, "is no time; every row needs one")
        if pc.all(spelled_with(text, decimal)).as_py():
            numbers = cells.as_numbers(typed(text, decimal))
            return np.where(numbers < FIRST_EPOCH_MS, numbers * 1000, numbers).round().astype(int)
        moments = _iso_times(text)
    cells.refuse(moments.is_null(), column, "is no time; every row needs one")
    return np.asarray(moments.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()))


def _iso_times(text: pa.Array) -> pa.Array:
    timed = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00")
    zoned = pc.replace_substring_regex(timed, r"^(.{11}[\d:.]+)$", r"\1Z")
    kind = pa.timestamp("ns", "UTC")
    try:
        return zoned.cast(kind)
    except pa.ArrowInvalid:
        for index, cell in enumerate(zoned):
            try:
                cell.cast(kind)
            except pa.ArrowInvalid:
                cause = "is not a time: write 2024-01-31T09:30:00Z, or epoch seconds"
                raise cells.BadCells(np.array([index]), cause, text[index : index + 1]) from None
        raise
