"""Reads the columns that are not features: the target, and ids, times and delays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from learners import Column, Spellings, cells
from pipeline.tables.decimals import typed


def are_numbered(classes: pa.Array) -> bool:
    """Whether a target's classes are numbers, not names."""
    if pa.types.is_nested(classes.type):
        raise ValueError("the target holds lists; it must have one class in each row")
    named = cells.without_missing(cells.as_text(classes).unique()).drop_null()
    return not pc.match_substring_regex(named, cells.NUMBER_LIKE).false_count


def as_classes(column: pa.Array, numbered: bool, spellings: Spellings[str]) -> pa.Array:
    """Class names, and null for no label. Numbered ones are read as numbers first.

    >>> as_classes(pa.array(["-1", "+1", "1.0", "none", ""]), True, Spellings()).to_pylist()
    ['-1', '1', '1', None, None]
    """
    coded = cells.as_text(column).dictionary_encode()
    names = cells.as_categories(coded.dictionary)
    if numbered:
        names = pc.replace_substring(names, "\N{MINUS SIGN}", "-")
        whole = r"^\+?(-?\d+)([.,]0+)?$"
        names = pc.replace_substring_regex(cells.without_missing(names), whole, r"\1")
    spelt = [name and spellings.add(name) for name in names.to_pylist()]
    return pa.array(spelt, pa.string()).take(coded.indices)


def as_ids(column: pa.Array) -> pa.Array:
    text = cells.as_text(cells.as_codes(column))
    cells.refuse(text.is_null(), text, "is no id; every row needs one")
    return text


def as_delays(column: pa.Array, decimal: str) -> NDArray[np.float64]:
    delays = cells.as_numbers(typed(column, decimal)).astype(np.float64)
    cells.refuse(pa.array(delays < 0), column, "is a negative delay")
    return delays


def as_times(values: pa.Array, column: Column) -> NDArray[np.int64]:
    """Epoch milliseconds, as this column of times reads them."""
    times: pa.Array = column.encode(values)
    cells.refuse(times.is_null(), values, "is no time; every row needs one")
    return np.asarray(times)
