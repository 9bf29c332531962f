"""The matrix product.

It is our own because BLAS changes its last bits with the number of threads, and a recovered model
must equal the lost one. Here every entry is summed in index order.
"""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from learners.kernels.arrays import Floats
from learners.kernels.compiler import kernel
from learners.kernels.lanes import repeated

LANES = 16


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
