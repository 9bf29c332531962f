"""Short codes for wide rows: their direction in the leading principal subspace."""

import math

import numpy as np

from learners.kernels.arrays import Array, Floats, floats
from learners.kernels.compiler import entry, kernel
from learners.kernels.product import multiply
from learners.kernels.vectors import add_scaled, copy, dot, scale

CODE_SIZE = 32


def new_basis(features: int, seed: int) -> Floats:
    """[D, E], random at first. Rows no wider than a code are their own codes, and need none."""
    if features <= CODE_SIZE:
        return floats(0, 0)
    random = np.random.default_rng(seed % 2**64)
    return random.standard_normal(dtype=np.float32, out=floats(features, CODE_SIZE))


def new_code(features: int) -> Floats:
    """Space for one row's code: [1, E + 1], ending in 1."""
    code = floats(1, min(features, CODE_SIZE) + 1)
    code[0, -1] = 1
    return code


@kernel
def project(basis: Floats, x: Floats, code: Floats) -> float:
    """Code the one scaled row in `x`. Returns the share of its energy that the code holds."""
    features, length = basis.shape
    if features == 0:
        copy(x[0], code[0], x.shape[1] - 1)
        return 1.0
    multiply(x[:, :features], basis, code, length)
    energy = dot(code[0], code[0], length) + 1e-12
    scale(code[0], 1 / math.sqrt(energy), length)
    return min(energy / (dot(x[0], x[0], features) + 1e-12), 1.0)


def refine(basis: Floats, x: Floats) -> float:
    """Two steps of subspace iteration on scaled rows. Returns the share of their energy in it."""
    length = basis.shape[1]
    codes, image = floats(len(x), length), np.empty_like(basis)
    for _ in range(2):
        _through_and_back(x, basis, codes, image)
        # A little of the old basis stays, for directions in which these rows do not vary.
        directions = np.ascontiguousarray((image / len(x) + np.float32(1e-3) * basis).T)
        _orthonormalise(directions)
        basis[:] = directions.T
    return float(np.square(codes).sum() / (np.square(x).sum() + 1e-12))


@entry
def _through_and_back(x: Floats, basis: Floats, codes: Floats, image: Floats) -> None:
    multiply(x, basis, codes, basis.shape[1])
    multiply(x.T, codes, image, basis.shape[1])


@entry
def _orthonormalise(directions: Array) -> None:
    count, features = directions.shape
    for e in range(count):
        direction = directions[e]
        for earlier in range(e):
            overlap = dot(direction, directions[earlier], features)
            add_scaled(direction, -overlap, directions[earlier], features)
        scale(direction, 1 / math.sqrt(dot(direction, direction, features) + 1e-30), features)
