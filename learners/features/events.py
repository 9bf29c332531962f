"""What a model is given: features by position, and values by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from learners.kernels.arrays import Floats

FIELDS = {
    "numbers": pa.float64(),
    "categories": pa.string(),
    "texts": pa.string(),
    "times": pa.int64(),  # epoch milliseconds
    "tags": pa.list_(pa.string()),
}
"""The kinds of named value. Each is a map from a column's name to a value of this type."""

LARGE = 2**20  # from here on, float32 keeps no more than one decimal


def position_name(position: int) -> str:
    """A number of this name is that feature in full precision."""
    return f"features[{position}]"


@dataclass(frozen=True)
class Events:
    """Rows as `Features.encode` gives them, and as our own records hold them."""

    X: Floats
    """float32[row, feature], with NaN for what is missing. There may be no feature."""
    named: pa.StructArray | None = None
    """A map for each of the `FIELDS` that is in use."""

    def __len__(self) -> int:
        return len(self.X)

    @property
    def maps(self) -> dict[str, pa.MapArray]:
        if self.named is None:
            return {}
        return dict(zip(self.named.type.names, self.named.flatten(), strict=True))


def as_named(fields: Mapping[str, Sequence[tuple[str, pa.Array]]]) -> pa.StructArray | None:
    """From each field's columns, as their names and values."""
    maps = {field: as_map(fields[field]) for field in FIELDS if fields.get(field)}
    return pa.StructArray.from_arrays(list(maps.values()), list(maps)) if maps else None


def as_map(columns: Sequence[tuple[str, pa.Array]]) -> pa.MapArray:
    """A map for each row, of the columns that have a value in it.

    >>> as_map([("a", pa.array([1, None])), ("b", pa.array([2, 3]))]).to_pylist()
    [[('a', 1), ('b', 2)], [('b', 3)]]
    """
    names, parts = zip(*columns, strict=True)
    values = pa.concat_arrays(parts)
    present = values.is_valid().to_numpy(zero_copy_only=False).reshape(len(names), -1).T
    rows, which = np.nonzero(present)
    offsets = np.r_[0, present.sum(axis=1).cumsum()].astype(np.int32)
    keys, items = pa.array(names).take(which), values.take(which * len(present) + rows)
    return pa.MapArray.from_arrays(offsets, keys, items)
