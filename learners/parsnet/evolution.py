"""Growing and pruning hidden units, by the bias and variance expected under the mixture."""

import math

import numpy as np

from learners.compiled import Array, Floats, Record
from learners.parsnet.arithmetic import add_scaled, clear, dot, kernel, record, softmax
from learners.parsnet.chance import normal
from learners.parsnet.mixture import Mixture, confidence_factor
from learners.parsnet.network import (
    ANCHOR,
    AVERAGE,
    WEIGHTS,
    Batch,
    Network,
    classify,
    decode,
    encode,
)

GENERATIVE, DISCRIMINATIVE = range(2)
BIAS, VARIANCE = range(2)

CHART = record(
    count=int, mean=float, square=float, least_mean=float, least_sd=float, changed=int
).dtype


def new_charts() -> Array:
    """[phase, signal]: a control chart, and the units that it has added or removed."""
    return np.zeros((2, 2), CHART)


@kernel
def evolve(
    net: Network,
    mixture: Mixture,
    charts: Array,
    recipe: Record,
    dice: Array,
    batch: Batch,
    x: Floats,
    label: int,
) -> None:
    """Maybe grow or prune, for a row that the mixture has just matched.

    A row with a label is judged by the classifier, and one without by the decoder.
    """
    size = net.tally[0]
    _expect(net, mixture, recipe, batch)
    if label < 0:
        phase = charts[GENERATIVE]
        bias, variance = _decoder_signals(net, recipe, batch, x)
    else:
        phase = charts[DISCRIMINATIVE]
        bias, variance = _classifier_signals(net, batch, label)

    grows = _alarm(phase[BIAS], bias, confidence_factor(bias), 1)
    prunes = _alarm(phase[VARIANCE], variance, 2 * confidence_factor(variance), size.features + 1)
    if grows:
        _restart(phase[BIAS])
        added = min(mixture.tally[0].size, recipe.most_added, recipe.most_units - size.units)
        add_units(net, recipe, dice, added)
        phase[BIAS].changed += added
    elif prunes and phase[BIAS].changed > phase[VARIANCE].changed:
        _restart(phase[VARIANCE])
        phase[VARIANCE].changed += _prune(net, recipe, batch.hidden[1])


@kernel
def classifier_bias(
    net: Network, mixture: Mixture, recipe: Record, batch: Batch, label: int
) -> float:
    _expect(net, mixture, recipe, batch)
    return _classifier_signals(net, batch, label)[0]


@kernel
def add_class(net: Network, recipe: Record, dice: Array) -> None:
    """In the paper the output weights start random, and the width starts at the class count."""
    size = net.tally[0]
    size.classes += 1
    if recipe.published:
        for unit in range(size.units):
            _draw(net, dice, size.features + size.classes, unit, 2 / size.units)
        if size.units <= min(size.classes, recipe.most_units - 1):
            add_units(net, recipe, dice, 1)


@kernel
def add_units(net: Network, recipe: Record, dice: Array, count: int) -> None:
    """By default a new unit has no output weights, so that it changes no prediction."""
    size = net.tally[0]
    size.units += count
    for unit in range(size.units - count, size.units):
        for row in range(size.features + 1 + size.classes):
            for plane in range(len(net.planes)):
                net.planes[plane, row, unit] = 0
            if row <= size.features:
                _draw(net, dice, row, unit, recipe.first_weights / (size.features + 1))
            elif recipe.published:
                _draw(net, dice, row, unit, 2 / size.units)


@kernel
def _draw(net: Network, dice: Array, row: int, unit: int, variance: float) -> None:
    weight = math.sqrt(variance) * normal(dice)
    for plane in (WEIGHTS, AVERAGE, ANCHOR):
        net.planes[plane, row, unit] = weight


@kernel
def _expect(net: Network, mixture: Mixture, recipe: Record, batch: Batch) -> None:
    """Put e = Σ ω f(W μ / √(1 + πv/8) + b) in row 1 of `batch.hidden`, and e² in row 2."""
    size, hidden = net.tally[0], batch.hidden
    clear(hidden[1], size.units)
    for m in range(mixture.tally[0].size):
        if mixture.components[m].weight > 1e-3:
            for j in range(size.features):
                spread = np.float32(1) + np.float32(math.pi / 8) * mixture.variances[m, j]
                batch.x[0, j] = mixture.centres[m, j] / math.sqrt(spread)
            batch.x[0, size.features] = 1
            encode(net, WEIGHTS, recipe, batch.x[:1], hidden)
            add_scaled(hidden[1], mixture.components[m].weight, hidden[0], size.units)
    for unit in range(size.units):
        hidden[2, unit] = hidden[1, unit] ** 2


@kernel
def _decoder_signals(net: Network, recipe: Record, batch: Batch, x: Floats) -> tuple[float, float]:
    features = net.tally[0].features
    bias = variance = 0.0
    for j in range(features):
        output = decode(net, recipe, batch.hidden[1], j)
        bias += (output - x[j]) ** 2
        variance += decode(net, recipe, batch.hidden[2], j) - output**2
    return bias / features, max(variance / features, 0.0)


@kernel
def _classifier_signals(net: Network, batch: Batch, label: int) -> tuple[float, float]:
    classes, output = net.tally[0].classes, batch.output
    for row in (1, 2):
        classify(net, WEIGHTS, batch.hidden[row], output[row])
        softmax(output[row], classes)
    bias = variance = 0.0
    for c in range(classes):
        bias += (output[1, c] - (c == label)) ** 4
        variance += (output[2, c] - output[1, c] ** 2) ** 2
    return math.sqrt(bias), math.sqrt(variance)


@kernel
def _alarm(chart: Record, value: float, factor: float, grace: int) -> bool:
    """Is mean + sd ≥ least mean + factor * least sd, once past the grace?"""
    chart.count += 1
    chart.mean += (value - chart.mean) / chart.count
    chart.square += (value * value - chart.square) / chart.count
    if chart.count <= grace + 1:
        _restart(chart)
    sd = _sd(chart)
    chart.least_mean, chart.least_sd = min(chart.least_mean, chart.mean), min(chart.least_sd, sd)
    limit = chart.least_mean + factor * chart.least_sd
    return chart.count > grace and sd > 0 and chart.mean + sd >= limit


@kernel
def _restart(chart: Record) -> None:
    chart.least_mean, chart.least_sd = chart.mean, _sd(chart)


@kernel
def _sd(chart: Record) -> float:
    return math.sqrt(max(chart.square - chart.mean**2, 0.0))


@kernel
def _prune(net: Network, recipe: Record, worth: Floats) -> int:
    """Remove the least active unit; the paper removes all with e under mean - ½ sd.

    By default a unit is worth the size of its input weights times that of its output weights.
    """
    size, before = net.tally[0], net.tally[0].units
    if not recipe.published:
        for unit in range(1, before):
            inward = outward = 0.0
            for j in range(size.features):
                inward += net.planes[WEIGHTS, j, unit] ** 2
            for c in range(size.classes):
                outward += net.planes[WEIGHTS, size.features + 1 + c, unit] ** 2
            worth[unit] = inward * outward
    mean, least = 0.0, np.inf
    for unit in range(1, before):
        mean, least = mean + worth[unit] / (before - 1), min(least, worth[unit])
    sd = math.sqrt(max(dot(worth[1:], worth[1:], before - 1) / (before - 1) - mean * mean, 0.0))
    for unit in range(before - 1, 0, -1):
        idle = worth[unit] == least or (recipe.published and worth[unit] < mean - 0.5 * sd)
        if idle and size.units > recipe.least_units:
            size.units -= 1
            for plane in range(len(net.planes)):
                for row in range(net.planes.shape[1]):
                    net.planes[plane, row, unit] = net.planes[plane, row, size.units]
                    net.planes[plane, row, size.units] = 0
    return int(before - size.units)
