"""Growing and pruning hidden units, by the bias and variance expected under the mixture.

A row with a label is judged by the classifier, and one without by the decoder.
"""

import math

import numpy as np

from learners.kernels.arrays import Floats
from learners.kernels.compiler import kernel
from learners.kernels.random import normal
from learners.kernels.vectors import add_scaled, clear, dot, softmax
from learners.parsnet.charts import BIAS, DISCRIMINATIVE, GENERATIVE, VARIANCE, alarm, restart
from learners.parsnet.mixture import confidence_factor
from learners.parsnet.model import Model
from learners.parsnet.network import ANCHOR, AVERAGE, WEIGHTS, classify, decode, encode

EXPECTED, SQUARED = 1, 2  # the rows of the scratch space that hold e and e²


@kernel
def start(model: Model) -> None:
    """Give a new network its first units."""
    lacking = model.hyperparameters[0].least_units - model.net.tally[0].units
    if lacking > 0:
        _add_units(model, lacking)


@kernel
def add_class(model: Model) -> None:
    """Its output weights start random, and the width starts at the count of classes."""
    values, size = model.hyperparameters[0], model.net.tally[0]
    size.classes += 1
    for unit in range(size.units):
        _draw(model, size.features + size.classes, unit, values.output_variance / size.units)
    if size.units <= min(size.classes, values.most_units - 1):
        _add_units(model, 1)


@kernel
def grow_or_flag(model: Model, x: Floats, label: int) -> bool:
    """For a row that the mixture has just matched: grow, or say whether it is time to prune."""
    values, size, phase = model.hyperparameters[0], model.net.tally[0], model.charts[_phase(label)]
    _expect(model)
    bias, variance = _decoder_signals(model, x) if label < 0 else _classifier_signals(model, label)
    grows = alarm(phase[BIAS], bias, confidence_factor(bias), 1)
    prunes = alarm(phase[VARIANCE], variance, 2 * confidence_factor(variance), size.features + 1)
    if grows:
        restart(phase[BIAS])
        added = min(model.mixture.tally[0].size, values.most_added, values.most_units - size.units)
        _add_units(model, added)
        phase[BIAS].changed += added
    return prunes and not grows and bool(phase[BIAS].changed > phase[VARIANCE].changed)


@kernel
def prune(model: Model, label: int, worth: Floats, margin: float) -> None:
    """Remove the unit of least worth, and any more than `margin` deviations under the mean."""
    size, planes, chart = (
        model.net.tally[0],
        model.net.planes,
        model.charts[_phase(label), VARIANCE],
    )
    before, mean, least = size.units, 0.0, np.inf
    for unit in range(1, before):
        mean, least = mean + worth[unit] / (before - 1), min(least, worth[unit])
    sd = math.sqrt(max(dot(worth[1:], worth[1:], before - 1) / (before - 1) - mean * mean, 0.0))
    for unit in range(before - 1, 0, -1):
        idle = worth[unit] == least or worth[unit] < mean - margin * sd
        if idle and size.units > model.hyperparameters[0].least_units:
            size.units -= 1
            for plane in range(len(planes)):
                for row in range(planes.shape[1]):
                    planes[plane, row, unit] = planes[plane, row, size.units]
                    planes[plane, row, size.units] = 0
    restart(chart)
    chart.changed += before - size.units


@kernel
def classifier_bias(model: Model, label: int) -> float:
    _expect(model)
    return _classifier_signals(model, label)[0]


@kernel
def _phase(label: int) -> int:
    return GENERATIVE if label < 0 else DISCRIMINATIVE


@kernel
def _add_units(model: Model, count: int) -> None:
    values, size, planes = model.hyperparameters[0], model.net.tally[0], model.net.planes
    size.units += count
    for unit in range(size.units - count, size.units):
        for row in range(size.features + 1 + size.classes):
            for plane in range(len(planes)):
                planes[plane, row, unit] = 0
            if row <= size.features:
                _draw(model, row, unit, values.input_variance / (size.features + 1))
            elif values.output_variance:
                _draw(model, row, unit, values.output_variance / size.units)


@kernel
def _draw(model: Model, row: int, unit: int, variance: float) -> None:
    weight = math.sqrt(variance) * normal(model.random)
    for plane in (WEIGHTS, AVERAGE, ANCHOR):
        model.net.planes[plane, row, unit] = weight


@kernel
def _expect(model: Model) -> None:
    """e = Σ ω f(W μ / √(1 + πv/8) + b), and e²."""
    size, mixture, batch = model.net.tally[0], model.mixture, model.scratch
    expected = batch.hidden[EXPECTED]
    clear(expected, size.units)
    for m in range(mixture.tally[0].size):
        if mixture.components[m].weight > 1e-3:
            for j in range(size.features):
                spread = np.float32(1) + np.float32(math.pi / 8) * mixture.variances[m, j]
                batch.x[0, j] = mixture.centres[m, j] / math.sqrt(spread)
            batch.x[0, size.features] = 1
            encode(model.net, WEIGHTS, batch.x[:1], batch.hidden)
            add_scaled(expected, mixture.components[m].weight, batch.hidden[0], size.units)
    for unit in range(size.units):
        batch.hidden[SQUARED, unit] = expected[unit] ** 2


@kernel
def _decoder_signals(model: Model, x: Floats) -> tuple[float, float]:
    features, hidden = model.net.tally[0].features, model.scratch.hidden
    bias = variance = 0.0
    for j in range(features):
        output = decode(model.net, hidden[EXPECTED], j)
        bias += (output - x[j]) ** 2
        variance += decode(model.net, hidden[SQUARED], j) - output**2
    return bias / features, max(variance / features, 0.0)


@kernel
def _classifier_signals(model: Model, label: int) -> tuple[float, float]:
    classes, output = model.net.tally[0].classes, model.scratch.output
    for row in (EXPECTED, SQUARED):
        classify(model.net, WEIGHTS, model.scratch.hidden[row], output[row])
        softmax(output[row], classes)
    bias = variance = 0.0
    for c in range(classes):
        bias += (output[EXPECTED, c] - (c == label)) ** 4
        variance += (output[SQUARED, c] - output[EXPECTED, c] ** 2) ** 2
    return math.sqrt(bias), math.sqrt(variance)
