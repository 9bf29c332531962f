"""From raw rows to the points that boxes hold, and the warm-up's choice of scale and vigilance."""

import math

import numpy as np

from learners.features.spread import measure
from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import compiled, kernel
from learners.mpart.state import Boxes, Scaler
from learners.rows import Change

SETTLED = 256  # values after which a feature's scale is fixed
ABSURD = 1e15  # spreads from the centre past which a value counts as missing
AXES = 32
NEIGHBOUR_SHARE = 0.016  # the 8th of 500
PROBES = 128
MAX_RADIUS = 0.9


@kernel
def observe(scaler: Scaler, boxes: Boxes, row: Array) -> None:
    """Give a scale to features that were constant or missing when the others got theirs.

    The spread is taken as 3 times the geometric mean of the deviations, which one wild value
    hardly moves. A flag's is 1.
    """
    plain = len(scaler.axes) == 0
    for feature in range(len(row)):
        x = row[feature]
        if scaler.evidence[feature] >= SETTLED or x == scaler.centre[feature]:
            continue
        if not math.isfinite(x):
            continue
        if math.isnan(scaler.centre[feature]):
            scaler.centre[feature] = x
            for node in range(boxes.lo.shape[1] if plain else 0):
                boxes.lo[feature, node] = boxes.hi[feature, node] = boxes.anchor[feature, node] = x
            continue
        scaler.evidence[feature] += 1
        share = 1 / scaler.evidence[feature]
        deviation = abs(np.float64(x) - scaler.centre[feature])
        wanted = 1.0 if deviation == 1 else min(1 / (3 * deviation), 1e30)
        scaler.scale[feature] = scaler.scale[feature] ** (1 - share) * wanted**share
        if plain:
            boxes.weight[feature] = scaler.scale[feature] / len(row)


@kernel
def transform(scaler: Scaler, model: Record, weight: Array, row: Array) -> None:
    """Fill the scratch point: impute, project if the row is wide, round if rows must not stay."""
    point, plain = scaler.scratch, len(scaler.axes) == 0
    for axis in range(len(point)):
        point[axis] = 0
    for feature in range(len(row)):
        x, centre = row[feature], scaler.centre[feature]
        deviation = (x - centre) * scaler.scale[feature]
        usable = abs(deviation) < ABSURD
        if plain:
            point[feature] = x if usable else 0 if math.isnan(centre) else centre
        elif usable and deviation != 0:
            axes = scaler.axes[feature]
            for axis in range(len(point)):
                point[axis] += deviation * axes[axis]
    if model.grid > 0:
        for axis in range(len(point)):
            if weight[axis] > 0:
                step = model.grid / (weight[axis] * len(point))
                point[axis] = (np.floor(point[axis] / step) + 0.5) * step


def calibrate(scaler: Scaler, columns: Array) -> None:
    """Centre each feature on its median and scale it by its spread.

    Features that have hardly varied are left to `observe`.
    """
    _, median, spread = measure(columns)
    varied, seen = spread > 0, ~np.isnan(scaler.centre)
    scaler.centre[seen] = median[seen]
    scaler.scale[varied] = 1 / spread[varied]
    scaler.evidence[varied] = SETTLED


def convert(scaler: Scaler, boxes: Boxes, feature: int, change: Change) -> None:
    """Scale a feature by its recent values, and move the boxes' edges along with those."""
    trimmed = len(change.sample) // 8  # which may still be in the unit from before
    _, (median,), (inner,) = measure(change.sample[None, trimmed : -trimmed or None])
    spread = 1.6 * inner
    if spread > 0:
        scaler.centre[feature], scaler.scale[feature] = median, 1 / spread
        scaler.evidence[feature] = SETTLED
    if not len(scaler.axes):
        for plane in (boxes.lo, boxes.hi, boxes.anchor):
            plane[feature] = change.convert(plane[feature])
        boxes.weight[feature] = scaler.scale[feature] / len(scaler.scale)
        boxes.size[:] = np.einsum("d,dn", boxes.weight, boxes.hi - boxes.lo)


def narrow(scaler: Scaler, columns: Array, seed: int) -> tuple[Scaler, Array, Array]:
    """For wide rows: a scaler that projects them, the rows so projected, and the axes' weights."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (columns - scaler.centre[:, None]) * scaler.scale[:, None]
    scaled = np.nan_to_num(scaled).clip(-3, 3)
    axes = _principal_axes(scaled - scaled.mean(axis=1, keepdims=True), seed)
    points = np.einsum("dn,dk->kn", scaled, axes)
    weight = np.full(AXES, 1 / max(measure(points)[2].sum(), 1e-6), np.float32)
    return scaler._replace(axes=axes, scratch=np.zeros(AXES, np.float32)), points, weight


def random_axes(features: int, seed: int) -> Array:
    axes = np.random.default_rng(seed).standard_normal((AXES, features), np.float32)
    return axes / np.float32(math.sqrt(features))


def _principal_axes(scaled: Array, seed: int) -> Array:
    """The leading principal axes of the scaled rows, by subspace iteration.

    It uses einsum and not BLAS, whose last bits depend on the number of threads.
    """
    axes = start = random_axes(len(scaled), seed)
    for _ in range(4):
        axes = np.einsum("kn,dn->kd", np.einsum("kd,dn->kn", axes, scaled), scaled)
        for k, axis in enumerate(axes):
            axis -= np.einsum("k,kd", np.einsum("kd,d", axes[:k], axis), axes[:k])
            axis /= max(math.sqrt(np.einsum("d,d", axis, axis)), 1e-3)
    # A feature that has not varied yet keeps a random direction, so that it counts once it does.
    return np.ascontiguousarray(np.where(scaled.any(axis=1), axes, start).T)


def choose_radius(columns: Array, weight: Array) -> float:
    """The median distance from a point to its 8th nearest neighbour."""
    n = columns.shape[1]
    distances = np.zeros((min(PROBES, n), n), np.float32)
    _distances(np.ascontiguousarray(columns), weight, distances)
    rank = max(1, round(NEIGHBOUR_SHARE * n))
    median = np.median(np.partition(distances, rank, axis=1)[:, rank])
    return float(np.clip(median, 1e-6, MAX_RADIUS))


@compiled
def _distances(columns: Array, weight: Array, out: Array) -> None:
    probes, n = out.shape
    for probe in range(probes):
        for feature in range(len(weight)):
            x = columns[feature, probe * n // probes]
            for other in range(n):
                out[probe, other] += weight[feature] * abs(columns[feature, other] - x)
