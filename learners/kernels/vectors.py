"""Arithmetic on the first `count` values of a vector."""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from learners.kernels.arrays import Floats
from learners.kernels.compiler import kernel, summing_kernel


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


@kernel
def loosen(covariance: Floats, drift: float, prior: float) -> None:
    """Add `drift` to each variance, but take none past `prior`."""
    for j in range(len(covariance)):
        covariance[j, j] = max(covariance[j, j], min(covariance[j, j] + drift, prior))


def _count_ones(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


count_ones: Any = intrinsic(_count_ones)
