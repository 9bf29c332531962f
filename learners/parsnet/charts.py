"""The control charts on which evolution watches the bias and the variance."""

import math

import numpy as np

from learners.kernels.arrays import Array, Record, record
from learners.kernels.compiler import kernel

GENERATIVE, DISCRIMINATIVE = range(2)
BIAS, VARIANCE = range(2)

CHART = record(
    count=int, mean=float, square=float, least_mean=float, least_sd=float, changed=int
).dtype


def new_charts() -> Array:
    """[phase, signal]: a control chart, and the units that it has added or removed."""
    return np.zeros((2, 2), CHART)


@kernel
def alarm(chart: Record, value: float, factor: float, grace: int) -> bool:
    """Is mean + sd ≥ least mean + factor * least sd, once past the grace?"""
    chart.count += 1
    chart.mean += (value - chart.mean) / chart.count
    chart.square += (value * value - chart.square) / chart.count
    if chart.count <= grace + 1:
        restart(chart)
    sd = _sd(chart)
    chart.least_mean, chart.least_sd = min(chart.least_mean, chart.mean), min(chart.least_sd, sd)
    limit = chart.least_mean + factor * chart.least_sd
    return chart.count > grace and sd > 0 and chart.mean + sd >= limit


@kernel
def restart(chart: Record) -> None:
    chart.least_mean, chart.least_sd = chart.mean, _sd(chart)


@kernel
def _sd(chart: Record) -> float:
    return math.sqrt(max(chart.square - chart.mean**2, 0.0))
