"""A query's named values, as people read them."""

from typing import Any

import numpy as np

ORDER = ("texts", "categories", "tags", "times", "numbers")


def named_values(query: dict[str, Any]) -> dict[tuple[str, str], Any]:
    """Each by its map and its name, with text first. Only numbers are not made text.

    >>> named_values({"times": {"at": 1000}, "tags": {"b": ["x", "y"]}, "texts": None})
    {('tags', 'b'): 'x, y', ('times', 'at'): '1970-01-01T00:00:01Z'}
    """
    return {
        (field, name): _shown(field, value)
        for field in ORDER
        for name, value in (query.get(field) or {}).items()
    }


def _shown(field: str, value: Any) -> Any:
    if field == "times":
        return f"{np.datetime64(value, 'ms')}".removesuffix(".000") + "Z"
    return ", ".join(value) if field == "tags" else value
