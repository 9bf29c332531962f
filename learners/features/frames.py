"""Any table in memory as Arrow columns of plain types."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from learners.features.cells import is_text


def as_table(table: Any) -> pa.Table:
    """From a pandas or Polars frame, Arrow data, a dictionary of columns or a list of rows.

    Names become text, a struct's fields become columns, and a pandas index is no column.

    >>> as_table({7: [1, "a"], "shop": [{"size": 2}, None]}).to_pydict()
    {'7': ['1', 'a'], 'shop.size': [2, None]}
    """
    if isinstance(table, list):
        keys = dict.fromkeys(chain.from_iterable(table))
        table = {key: [row.get(key) for row in table] for key in keys}
    if hasattr(table, "iloc") or isinstance(table, Mapping):
        names, columns = [str(name) for name in table], [_as_column(c) for _, c in table.items()]
        table = pa.table(columns, names)
    whole = table if isinstance(table, pa.Table) else pa.table(table)
    while any(map(pa.types.is_struct, whole.schema.types)):
        whole = whole.flatten()
    if len(set(names := whole.column_names)) < len(names):
        raise ValueError(f"column {Counter(names).most_common(1)[0][0]!r} appears twice")
    if (kinds := list(map(_plain, whole.schema.types))) == whole.schema.types:
        return whole
    return whole.cast(pa.schema(zip(names, kinds, strict=True)))


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Values of mixed types become text, as in a CSV file."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        column = pa.array(values, from_pandas=True)
        if "extension" not in str(column.type):  # such as pandas' periods and intervals
            return column
    except pa.ArrowException, OverflowError, TypeError:
        pass
    cells = list(values)
    if any(isinstance(cell, _LISTS) for cell in cells):
        lists = [None if _is_null(cell) else _texts(_items(cell)) for cell in cells]
        return pa.array(lists, pa.list_(pa.string()))
    return pa.array(_texts(cells), pa.string())


_LISTS = list, tuple, set, frozenset, np.ndarray


def _items(cell: Any) -> Iterable[Any]:
    return cell if isinstance(cell, _LISTS) else [cell]


def _texts(cells: Iterable[Any]) -> list[str | None]:
    return [None if _is_null(cell) else str(cell) for cell in cells]


def _is_null(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _plain(kind: pa.DataType) -> pa.DataType:
    """Few of Arrow's functions take views, and named values have 32-bit offsets."""
    if is_text(kind):
        return pa.string()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind.value_type))
    if pa.types.is_large_list(kind) or pa.types.is_list(kind):
        items = _plain(kind.value_type)
        return kind if items == kind.value_type else pa.list_(items)
    return kind
