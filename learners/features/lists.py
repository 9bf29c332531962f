"""Lists in cells, also where a text file spells them out."""

import json
import re
from typing import Any

import pyarrow as pa

LIST = r"(?s)^\s*\[.*\]\s*$"
ITEM = re.compile(r"""\"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\s]+)""")


def is_flat_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return bool(is_list and not pa.types.is_nested(kind.value_type))


def written_lists(text: pa.Array) -> pa.Array:
    """Lists of text, from JSON's, Python's or NumPy's spelling. Other text is a list of one.

    >>> written_lists(pa.array(['["a b", 7]', "['c', None]", "[]", "d", None])).to_pylist()
    [['a b', '7'], ['c', None], [], ['d'], None]
    """
    coded = text.dictionary_encode()
    lists = [_items(cell.strip()) for cell in coded.dictionary.to_pylist()]
    return pa.array(lists, pa.list_(pa.string())).take(coded.indices)


def _items(cell: str) -> list[Any]:
    if cell[:1] + cell[-1:] != "[]":
        return [cell]
    try:
        items = json.loads(cell, parse_int=str, parse_float=str, parse_constant=str)
    except ValueError, RecursionError:
        found = ITEM.findall(cell[1:-1])
        return [
            None if bare == "None" else double + single + bare for double, single, bare in found
        ]
    return [item if item is None or isinstance(item, str) else json.dumps(item) for item in items]
