"""Lay a neighbour graph out in a few dimensions, in the manner of UMAP (McInnes et al., 2018)."""

import numpy as np

from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import compiled

REPULSIONS = 5  # random rows pushed away for each neighbour pulled in
MAX_STEP = 4.0


@compiled
def relax(points: Floats, neighbours: Array, rate: float, seed: int) -> None:
    """One epoch of SGD on the cross-entropy between the graph and 1 / (1 + distance ** 2).

    A row's k-th neighbour is pulled in with probability 1 / sqrt(k).
    """
    np.random.seed(seed)
    n, width = points.shape
    for row in range(n):
        for rank in range(neighbours.shape[1]):
            if np.random.random() ** 2 * (rank + 1) > 1:
                continue
            for draw in range(1 + REPULSIONS):
                other = np.random.randint(n) if draw else neighbours[row, rank]
                squared = 0.0
                for axis in range(width):
                    squared += (points[row, axis] - points[other, axis]) ** 2
                force = (2 / (squared + 1e-3) if draw else -2) / (1 + squared)
                for axis in range(width):
                    step = force * (points[row, axis] - points[other, axis])
                    step = rate * min(max(step, -MAX_STEP), MAX_STEP)
                    points[row, axis] += step
                    points[other, axis] -= step
