"""The ways in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit, typeof
from numba.extending import register_jitable

type Function = Callable[..., Any]

# Most kernels allocate nothing, so they go without reference counting, which would cost more than
# their arithmetic on a narrow row. Python makes every array that they use.
LEAN = {"_nrt": False, "error_model": "numpy"}


def compiler[F: Function](**options: Any) -> Callable[[F], F]:
    """A decorator that compiles with `options`, caches on disk and releases the GIL."""
    defaults: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(Callable[[F], F], njit(**defaults | options))


def _inner[F: Function](**options: Any) -> Callable[[F], F]:
    return register_jitable(**options)


# Python calls an `entry`, which is cached with the kernels under it. To Python, a `kernel` is a
# plain function. A `compiled` function may be called from either side, and may allocate.
entry = compiler(_nrt=False, no_cfunc_wrapper=True)
compiled = compiler()
kernel = _inner(**LEAN, fastmath=False, forceinline=True)  # calls would cost a third of a row
# For one that takes a whole model and calls many others. LLVM would optimise all of those again
# at each level of calls, which doubles the time to compile.
inlined = compiler(inline="always", cache=False)
outlined = _inner(**LEAN, fastmath=False, forceinline=False)  # long, or called in many places
summing_kernel = _inner(**LEAN, fastmath={"reassoc", "contract"}, forceinline=False)


def pinned[F: Function](function: F) -> F:
    """For a kernel that Python always calls with exactly the same types: check them only once.

    Numba takes 5 to 15 microseconds a call to work out the type of a learner's state.
    """
    dispatcher, native = cast(Any, function), None

    def call(*args: Any) -> Any:
        nonlocal native
        if native is None:
            native = dispatcher.compile(tuple(map(typeof, args)))
        return native(*args)

    return cast(F, call)
