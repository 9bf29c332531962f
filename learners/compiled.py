"""The one way that this package compiles a function."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]
type Record = Any  # one element of a structured array; kernels reach its fields by name
type Function = Callable[..., Any]

CACHE_LINE = 64


def zeros(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line. Vector loads that straddle two are a fifth slower."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def compiler[F: Function](**options: Any) -> Callable[[F], F]:
    """A decorator that compiles with `options`, caches on disk and releases the GIL."""
    from numba import njit  # here, so that commands which want only the aliases start faster

    return cast(Callable[[F], F], njit(cache=True, nogil=True, error_model="numpy", **options))


def kernel[F: Function](function: F) -> F:
    """Compile `function` with exact floating-point rules."""
    return compiler()(function)


def pinned[F: Function](function: F) -> F:
    """For a kernel that Python always calls with exactly the same types: check them only once.

    Numba takes 5 to 15 microseconds a call to work out the type of a learner's state.
    """
    from numba import typeof

    dispatcher, compiled = cast(Any, function), None

    def call(*args: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = dispatcher.compile(tuple(map(typeof, args)))
        return compiled(*args)

    return cast(F, call)
