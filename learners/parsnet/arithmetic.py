"""The vector and matrix arithmetic under ParsNet's kernels.

The matrix product is our own because BLAS changes its last bits with the number of threads, and a
recovered model must equal the lost one. Here every entry is summed in index order.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from learners.compiled import Array, Floats, Function, compiler, zeros
from learners.lanes import repeated

LANES = 16


def _uncached[F: Function](**options: Any) -> Callable[[F], F]:
    return register_jitable(_nrt=False, error_model="numpy", **options)


# These kernels allocate nothing, so they go without reference counting, which would cost more
# than their arithmetic on a narrow row. Python makes every array that they use. It calls only an
# `entry`, which is cached with the kernels under it; to Python, those are plain functions.
entry = compiler(_nrt=False, no_cfunc_wrapper=True)
kernel = _uncached(fastmath=False, forceinline=True)  # calls would cost a third of a narrow row
inlined_kernel = compiler(inline="always")  # for those that take the whole state: it is large
summing_kernel = _uncached(fastmath={"reassoc", "contract"}, forceinline=False)


def floats(*shape: int) -> Floats:
    return zeros(shape, np.float32)


def record(**fields: type) -> Array:
    """Named scalars that a kernel can change: an array of one record."""
    return np.zeros(1, list(fields.items()))


def in_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def _tile(rows: int, vectors: int) -> Any:
    """An intrinsic that fills out[i : i + rows, j : j + vectors * LANES] from registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        arrays = [
            context.make_array(signature.args[n])(context, builder, args[n]) for n in range(3)
        ]
        i = [builder.add(args[3], args[3].type(r)) for r in range(rows)]
        j = [builder.add(args[4], args[4].type(v * LANES)) for v in range(vectors)]

        def at(n: int, *index: Any) -> Any:
            item = cgutils.get_item_pointer(context, builder, signature.args[n], arrays[n], index)
            return builder.bitcast(item, vector.as_pointer()) if n else item

        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in j] for _ in i]
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 1)) as loop:
            right = [builder.load(at(1, loop.index, column), align=4) for column in j]
            for row, totals in zip(i, sums, strict=True):
                left = repeated(builder, builder.load(at(0, row, loop.index)), LANES)
                for factor, total in zip(right, totals, strict=True):
                    builder.store(builder.call(fused, [left, factor, builder.load(total)]), total)
        for row, totals in zip(i, sums, strict=True):
            for column, total in zip(j, totals, strict=True):
                builder.store(builder.load(total), at(2, row, column), align=4)

    def tile(typing: Any, a: Any, b: Any, out: Any, i: Any, j: Any) -> Any:
        return types.void(a, b, out, types.intp, types.intp), emit

    return intrinsic(tile)


_tall_tile, _long_tile = _tile(4, 1), _tile(1, 4)
_double_tile, _small_tile = _tile(1, 2), _tile(1, 1)


def _count_ones(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


count_ones: Any = intrinsic(_count_ones)


@kernel
def multiply(a: Floats, b: Floats, out: Floats, columns: int) -> None:
    """out = a @ b, for the first `columns` rounded up to LANES, which `b` and `out` must hold."""
    tall = len(a) - len(a) % 4
    for j in range(0, columns, LANES):
        for i in range(0, tall, 4):
            _tall_tile(a, b, out, i, j)
    long = (columns + LANES - 1) // (4 * LANES) * (4 * LANES)
    for i in range(tall, len(a)):
        for j in range(0, long, 4 * LANES):
            _long_tile(a, b, out, i, j)
        for j in range(long, columns, 2 * LANES):
            if columns - j > LANES:
                _double_tile(a, b, out, i, j)
            else:
                _small_tile(a, b, out, i, j)


@summing_kernel
def dot(a: Floats, b: Floats, count: int) -> Any:
    total: Any = np.float32(0)
    for j in range(count):
        total += a[j] * b[j]
    return total


@kernel
def add_scaled(target: Floats, factor: float, source: Floats, count: int) -> None:
    for j in range(count):
        target[j] += np.float32(factor) * source[j]


@kernel
def scale(values: Floats, factor: float, count: int) -> None:
    for j in range(count):
        values[j] *= np.float32(factor)


@kernel
def copy(source: Floats, target: Floats, count: int) -> None:
    for j in range(count):
        target[j] = source[j]


@kernel
def clear(values: Floats, count: int) -> None:
    for j in range(count):
        values[j] = 0


@kernel
def largest(values: Floats, count: int) -> int:
    best = 0
    for j in range(1, count):
        if values[j] > values[best]:
            best = j
    return best


@kernel
def top_two(values: Floats, count: int) -> tuple[float, float]:
    """The two largest of some probabilities."""
    first = second = 0.0
    for j in range(count):
        second = max(second, min(first, values[j]))
        first = max(first, values[j])
    return first, second


@kernel
def softmax(values: Floats, count: int) -> None:
    peak = values[largest(values, count)]
    total: Any = np.float32(0)
    for j in range(count):
        values[j] = math.exp(max(values[j] - peak, np.float32(-30)))
        total += values[j]
    scale(values, 1 / total, count)


@kernel
def sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))
