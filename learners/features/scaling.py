"""Running feature statistics that no stray value can poison, and the scaling made from them."""

import math
from typing import NamedTuple

import numpy as np

from learners.kernels.arrays import Array, Floats, Record, floats, record
from learners.kernels.compiler import entry, kernel
from learners.rows import Change
from learners.storage.files import Arrays

SPAN = 4000  # rows that the statistics average over
CLIP = 5.0  # scaled features stay within this
FAR = 1e3  # a value this many units from the mean is left out of the statistics
DWARFED = 1e-6  # a value this small beside the unit suggests that a wild one set the unit
PATIENCE = 8  # far or dwarfed values in a row that restart a feature's statistics
STUCK = 128  # repeats of one value, after which it says nothing more about a feature's scale

FEATURE = record(
    count=float, mean=float, variance=float, deviation=float, low=float, high=float, unit=float,
    odd=int, last=np.float32, repeats=np.int32,
).dtype  # fmt: skip


class Scaler(NamedTuple):
    features: Array
    offset: Floats
    gain: Floats
    """A scaled feature is (x - offset) * gain."""


def new_scaler(width: int) -> Scaler:
    return Scaler(np.zeros(width, FEATURE), floats(width), floats(width))


def with_repeats(arrays: Arrays) -> Arrays:
    """Migrates a part whose scaler did not count repeats."""
    features = np.zeros(len(old := arrays["scaler.features"]), FEATURE)
    for name in old.dtype.names or ():
        features[name] = old[name]
    return arrays | {"scaler.features": features}


@kernel
def measure(scaler: Scaler, row: Floats) -> bool:
    """Count a row in the statistics. Is any of its features live, and neither stuck nor missing?"""
    live = False
    for j in range(len(row)):
        live |= observe(scaler.features[j], row[j])
    return live


@kernel
def observe(feature: Record, given: float) -> bool:
    value = np.float64(given)
    if not math.isfinite(value):
        return False
    feature.repeats = min(feature.repeats + 1, STUCK) if given == feature.last else 0
    feature.last = given
    if feature.repeats == STUCK:
        return False
    error = value - feature.mean
    if feature.unit > 0:
        if abs(error) > FAR * feature.unit or 0 < abs(value) < DWARFED * feature.unit:
            feature.odd += 1
            if feature.odd < PATIENCE:
                return True
            feature.count = feature.unit = 0
        else:
            error = min(max(error, -CLIP * feature.unit), CLIP * feature.unit)
    feature.odd = 0
    if feature.count == 0:
        feature.mean = feature.low = feature.high = value
        feature.variance = feature.deviation = error = 0
    feature.count += 1
    rate = 2 / min(feature.count + 1, SPAN)
    feature.mean += rate * error
    feature.variance += rate * (error * error - feature.variance)
    feature.deviation += rate * (abs(error) - feature.deviation)
    feature.low, feature.high = min(feature.low, value), max(feature.high, value)
    return True


@kernel
def track(feature: Record, value: float) -> None:
    """`observe`, for a feature that is scaled by its statistics as they stand."""
    observe(feature, value)
    feature.unit = math.sqrt(feature.variance) if feature.count >= PATIENCE else 0.0


def restart(feature: Record, sample: Floats) -> None:
    """Take a feature's statistics from a sorted sample, less its extremes."""
    values = sample[1:-1].astype(float)
    mean, unit = values.mean(), values.std()
    feature["count"], feature["mean"], feature["odd"] = len(sample), mean, 0
    feature["unit"], feature["variance"] = unit, unit**2
    feature["deviation"] = np.abs(values - mean).mean()
    feature["low"], feature["high"] = values[0], values[-1]


def convert(scaler: Scaler, change: Change, *stored: Floats) -> None:
    """Restart a feature's scaling, and convert the rows that are stored unscaled."""
    if (j := change.feature) is not None:
        restart(feature := scaler.features[j], change.sample)
        _set(scaler, j, feature["mean"], feature["unit"])
        for rows in stored:
            rows[:, j] = change.convert(rows[:, j])


@kernel
def hasten(scaler: Scaler) -> None:
    """Let the coming rows outweigh all the earlier ones."""
    for j in range(len(scaler.features)):
        scaler.features[j].count = min(scaler.features[j].count, PATIENCE)


@kernel
def rescale(scaler: Scaler, sparse: bool) -> None:
    """Bring the scaling up to date, so that each feature has mean 0 and unit 1.

    In sparse rows, the standard deviation would blow a rare feature up. Variance / mean deviation
    is near it for a dense feature, but half the step of a sparse one.
    """
    for j in range(len(scaler.features)):
        feature = scaler.features[j]
        unit = math.sqrt(feature.variance)
        if sparse and unit > 0:
            unit = feature.variance / feature.deviation
        feature.unit = unit if feature.count >= PATIENCE else 0.0
        _set(scaler, j, feature.mean, unit)


@kernel
def rescale_to_range(scaler: Scaler) -> None:
    """Bring the scaling up to date, so that each feature's range so far is [0, 1]."""
    rescale(scaler, False)
    for j in range(len(scaler.features)):
        feature = scaler.features[j]
        _set(scaler, j, feature.low, feature.high - feature.low)


@kernel
def _set(scaler: Scaler, j: int, offset: float, unit: float) -> None:
    scaler.offset[j], scaler.gain[j] = offset, 1 / unit if unit > 1e-35 else 0.0


@kernel
def standardise(scaler: Scaler, row: Floats, x: Floats) -> None:
    """Scale a raw row into `x`, with 0 for what is missing and a last 1 for the bias."""
    for j in range(len(row)):
        value = (row[j] - scaler.offset[j]) * scaler.gain[j]
        clipped = min(max(value, np.float32(-CLIP)), np.float32(CLIP))
        x[j] = clipped if abs(value) < np.float32(np.inf) else np.float32(0)
    x[len(row)] = 1


@entry
def standardise_all(scaler: Scaler, rows: Floats, scaled: Floats) -> None:
    for i in range(len(rows)):
        standardise(scaler, rows[i], scaled[i])
