"""A robust measure of each feature's location and scale."""

import math

import numpy as np

from learners.kernels.arrays import Array

WIDE = 64  # features, above which a row is treated as an image or spectrum would be
TAIL = 0.05
NEGLIGIBLE = 1e-30


def measure(columns: Array) -> tuple[Array, Array, Array]:
    """The 5th percentile, median and spread of each of `columns`, finite float32[D, n].

    The spread runs from the 5th percentile to the 95th, and is 0 if they are equal. In wide rows
    it is at least the median spread, as far as the feature's full range allows: a pixel must not
    be magnified for being mostly blank.
    """
    ordered = np.sort(columns, axis=1)
    n = ordered.shape[1]
    tail = min(math.ceil(TAIL * n), (n - 1) // 4)
    least, low, median, high, most = ordered[:, [0, tail, n // 2, -1 - tail, -1]].T.astype(float)
    spread = high - low
    if len(spread) > WIDE and spread.any():
        spread = np.maximum(spread, np.minimum(most - least, np.median(spread[spread > 0])))
    return low, median, np.where(spread > NEGLIGIBLE, spread, 0)
