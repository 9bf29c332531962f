"""The arrays that kernels work on."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]
type Record = Any  # one element of a structured array; kernels reach its fields by name

CACHE_LINE = 64


def zeros(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line. Vector loads that straddle two are a fifth slower."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def floats(*shape: int) -> Floats:
    return zeros(shape, np.float32)


def record(**fields: type) -> Array:
    """Named scalars that a kernel can change: an array of one record."""
    return np.zeros(1, _dtype(*fields.items()))


def as_record(values: Any) -> Array:
    """A named tuple of numbers as one record, which is quicker to hand to a kernel."""
    return np.array([tuple(values)], _dtype(*type(values).__annotations__.items()))


@cache
def _dtype(*fields: tuple[str, type]) -> np.dtype[Any]:
    return np.dtype(list(fields))
