"""Rows that are square grey images find better neighbours by their edges than by their pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional

MIN_SIDE = 16
ALIKE = 0.5  # the least mean correlation of adjacent pixels
ORIENTATIONS = 8
CELLS = 7  # to a side


def are_images(rows: Tensor) -> bool:
    """Whether each feature follows the one before it, and the one a line above it.

    A smooth spectrum does too, but it follows a feature half a line away even more.
    """
    side = math.isqrt(rows.shape[1])
    if side < MIN_SIDE or side * side != rows.shape[1]:
        return False
    centred = rows[:2000] - rows[:2000].mean(dim=0)
    beside, across, above = (
        float((centred[:, lag:] * centred[:, :-lag]).sum() / centred.square().sum())
        for lag in (1, side // 2, side)
    )
    return min(beside, above) > max(ALIKE, across)


def edge_histograms(rows: Tensor) -> Tensor:
    """The strength of edges of each orientation, in overlapping cells."""
    return torch.cat([_histograms(block) for block in rows.split(1024)])


def _histograms(rows: Tensor) -> Tensor:
    side = math.isqrt(rows.shape[1])
    images = functional.pad(rows.reshape(-1, 1, side, side), (1, 1, 1, 1))
    right = images[..., 1:-1, 2:] - images[..., 1:-1, :-2]
    down = images[..., 2:, 1:-1] - images[..., :-2, 1:-1]
    floor = math.cos(math.tau / ORIENTATIONS) * torch.hypot(right, down)
    cells = []
    for step in range(ORIENTATIONS):
        angle = step * math.tau / ORIENTATIONS
        strength = (right * math.cos(angle) + down * math.sin(angle) - floor).relu()
        halves = functional.adaptive_avg_pool2d(strength, 2 * CELLS)
        cells.append(functional.avg_pool2d(halves, 3, stride=2, padding=1).flatten(1))
    return torch.cat(cells, dim=1).sqrt()
