"""The one way that this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba import njit, typeof
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Record: TypeAlias = Any  # one element of a structured array; kernels reach its fields by name

Function = TypeVar("Function", bound=Callable[..., Any])


def compiler(**options: Any) -> Callable[[Function], Function]:
    """A decorator that compiles with `options`, caches on disk and releases the GIL."""
    return cast(
        Callable[[Function], Function],
        njit(cache=True, nogil=True, error_model="numpy", **options),
    )


def kernel(function: Function) -> Function:
    """Compile `function` with exact floating-point rules."""
    return compiler()(function)


def pinned(function: Function) -> Function:
    """For a kernel that Python always calls with exactly the same types: check them only once.

    Numba takes 5 to 15 microseconds a call to work out the type of a learner's state.
    """
    dispatcher, compiled = cast(Any, function), None

    def call(*args: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = dispatcher.compile(tuple(map(typeof, args)))
        return compiled(*args)

    return cast(Function, call)
