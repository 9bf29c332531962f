"""Random draws from a counter, so that the generator's whole state is one saved integer."""

import math

import numpy as np

from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import kernel


def new_random(seed: int) -> Array:
    return np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)


@kernel
def uniform(random: Array) -> float:
    """SplitMix64, as a number in [0, 1)."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (random[0] ^ (random[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(bits >> np.uint64(11))) / 2.0**53


@kernel
def normal(random: Array) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(random))) * math.cos(2 * math.pi * uniform(random))


@kernel
def corrupt(random: Array, x: Floats, count: int, noise: float, masking: float) -> None:
    """Add bell-shaped noise of sd `noise`, and zero each feature with probability `masking`.

    One 32-bit hash serves a feature: three bytes sum to its noise, and the fourth masks it.
    """
    start = np.uint32(uniform(random) * 2.0**32)
    cut, step = np.uint32(256 * masking), np.float32(noise / 128)
    for j in range(count):
        bits = np.uint32((start + np.uint32(j)) * np.uint32(0x9E3779B1))
        bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
        bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
        bell = np.int32((bits >> 24) + (bits >> 16 & 255) + (bits >> 8 & 255))
        noisy = x[j] + step * (np.float32(bell) - np.float32(382.5))
        x[j] = noisy if np.uint32(bits & 255) >= cut else np.float32(0)
