"""Short codes for wide rows: their direction in the leading principal subspace."""

import math

import numpy as np

from learners.compiled import Array, Floats
from learners.parsnet.arithmetic import add_scaled, copy, dot, floats, kernel, multiply, scale


def new_basis(features: int, code_size: int, seed: int) -> Floats:
    """[D, E], random at first. Rows no wider than a code are their own codes, and need none."""
    if features <= code_size:
        return floats(0, 0)
    return np.random.default_rng(seed % 2**64).standard_normal((features, code_size), np.float32)


@kernel
def project(basis: Floats, x: Floats, code: Floats) -> None:
    """Write the code of the one scaled row in `x`."""
    features, length = basis.shape
    if features == 0:
        copy(x[0], code[0], x.shape[1] - 1)
    else:
        multiply(x[:, :features], basis, code, length)
        scale(code[0], 1 / math.sqrt(dot(code[0], code[0], length) + 1e-12), length)


def refine(basis: Floats, x: Floats) -> None:
    """Two steps of subspace iteration on the scaled rows `x`."""
    length = basis.shape[1]
    codes, image = floats(len(x), length), np.empty_like(basis)
    for _ in range(2):
        multiply(x, basis, codes, length)
        multiply(x.T, codes, image, length)
        # A little of the old basis stays, for directions in which these rows do not vary.
        directions = np.ascontiguousarray((image / len(x) + np.float32(1e-3) * basis).T)
        _orthonormalise(directions)
        basis[:] = directions.T


@kernel
def _orthonormalise(directions: Array) -> None:
    count, features = directions.shape
    for e in range(count):
        direction = directions[e]
        for earlier in range(e):
            overlap = dot(direction, directions[earlier], features)
            add_scaled(direction, -overlap, directions[earlier], features)
        scale(direction, 1 / math.sqrt(dot(direction, direction, features) + 1e-30), features)
