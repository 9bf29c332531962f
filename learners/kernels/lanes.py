"""Eight floats in a vector register, as a value in a kernel.

LLVM vectorises only long loops, so it would add up short arrays one float at a time, through
memory. The sums here are the same to the bit.
"""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):
    """Numba's name for a VECTOR."""


lanes = Lanes("lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _load(typing: Any, values: Any, start: Any, stop: Any) -> Any:
    """values[start:stop], as far as it fits, and then zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _place(context, builder, values, *args)
        return _masked(builder, "load", VECTOR, *place, VECTOR(None))

    return lanes(values, types.intp, types.intp), emit


def _store(typing: Any, total: Any, values: Any, start: Any, stop: Any) -> Any:
    """values[start:stop] = total, as far as both reach."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _place(context, builder, values, *args[1:])
        _masked(builder, "store", ir.VoidType(), args[0], *place)

    return types.void(lanes, values, types.intp, types.intp), emit


def _plus_scaled(typing: Any, total: Any, factor: Any, source: Any) -> Any:
    """total + factor * source."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(repeated(builder, args[1], LANES), args[2]))

    return lanes(lanes, types.float32, lanes), emit


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
plus_scaled: Any = intrinsic(_plus_scaled)


def repeated(builder: Any, value: Any, count: int) -> Any:
    """Emits a vector with `value` in every lane."""
    blank = ir.VectorType(value.type, count)(None)
    first = builder.insert_element(blank, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, count)(None))


def _place(context: Any, builder: Any, kind: Any, values: Any, start: Any, stop: Any) -> Any:
    """The address, the alignment, and a mask of the lanes that lie before `stop`."""
    first = builder.gep(context.make_array(kind)(context, builder, values).data, [start])
    numbers = ir.VectorType(start.type, LANES)(list(range(LANES)))
    mask = builder.icmp_signed("<", numbers, repeated(builder, builder.sub(stop, start), LANES))
    return builder.bitcast(first, VECTOR.as_pointer()), cgutils.int32_t(4), mask


def _masked(builder: Any, verb: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    name = f"llvm.masked.{verb}.v{LANES}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
