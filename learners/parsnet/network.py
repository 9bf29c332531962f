"""The tied-weight denoising autoencoder and its softmax head, with their gradients.

    h = f(Wx + b)    x̂ = g(Wᵀh + d)    p = softmax(Vh + c)

All parameters sit in one matrix with a column for each hidden unit: D rows of W, a row of b, then
a row of V for each class. Unit 0 always outputs 1, so its column holds d and c. Growing or pruning
a unit is then one column in each plane of `Network.planes`.
"""

import math
from typing import NamedTuple

import numpy as np

from learners.compiled import Array, Floats, Record
from learners.parsnet.arithmetic import (
    add_scaled,
    clear,
    dot,
    floats,
    kernel,
    multiply,
    record,
    sigmoid,
    softmax,
)

WEIGHTS, MOMENT, AVERAGE, ANCHOR, PATH, IMPORTANCE = PLANES = range(6)


class Network(NamedTuple):
    planes: Floats
    """[plane, parameter row, unit]: the weights, the optimiser's state and the hedge's."""
    tally: Array


class Batch(NamedTuple):
    """Scratch space for one step."""

    x: Floats
    """[row, D + 1]: scaled, perhaps corrupted, and ending in 1."""
    clean: Floats
    """[row, D + 1]: what the decoder should give, and then its error."""
    hidden: Floats
    delta: Floats
    output: Floats
    """[row, class]"""
    targets: Array
    gradient: Floats


def new_network(features: int, capacity: int) -> Network:
    tally = record(
        features=int, classes=int, units=int, steps=int, decoder_gain=float, hedging=bool
    )
    tally["features"], tally["units"], tally["decoder_gain"] = features, 1, 1
    return Network(floats(len(PLANES), features + 1, capacity), tally)


def new_batch(net: Network, rows: int) -> Batch:
    _, height, capacity = net.planes.shape
    inputs = int(net.tally["features"][0]) + 1
    return Batch(
        x=floats(rows, inputs),
        clean=floats(rows, inputs),
        hidden=floats(rows, capacity),
        delta=floats(rows, capacity),
        output=floats(rows, height - inputs),
        targets=np.zeros(rows, np.int64),
        gradient=floats(height, capacity),
    )


@kernel
def encode(net: Network, plane: int, recipe: Record, x: Floats, hidden: Floats) -> None:
    units = net.tally[0].units
    multiply(x, net.planes[plane], hidden, units)
    for i in range(len(x)):
        if recipe.published:
            for unit in range(units):
                hidden[i, unit] = sigmoid(hidden[i, unit])
        else:
            for unit in range(units):
                hidden[i, unit] = max(hidden[i, unit], np.float32(0))
        hidden[i, 0] = 1


@kernel
def classify(net: Network, plane: int, hidden: Floats, logits: Floats) -> None:
    size = net.tally[0]
    for c in range(size.classes):
        logits[c] = dot(net.planes[plane, size.features + 1 + c], hidden, size.units)


@kernel
def decode(net: Network, recipe: Record, hidden: Floats, feature: int) -> float:
    size = net.tally[0]
    total = dot(net.planes[WEIGHTS, feature], hidden, size.units)
    return sigmoid(total) if recipe.published else float(size.decoder_gain * total)


@kernel
def reconstruction_error(net: Network, recipe: Record, x: Floats, hidden: Floats) -> float:
    """‖x̂ - x‖² for the one row in `x`."""
    encode(net, WEIGHTS, recipe, x, hidden)
    error = 0.0
    for j in range(net.tally[0].features):
        error += (decode(net, recipe, hidden[0], j) - x[0, j]) ** 2
    return error


@kernel
def class_gradient(net: Network, recipe: Record, batch: Batch, rows: int) -> None:
    """The gradient of the rows' summed cross-entropy."""
    size = net.tally[0]
    head, error = size.features + 1, batch.output
    encode(net, WEIGHTS, recipe, batch.x[:rows], batch.hidden)
    for i in range(rows):
        classify(net, WEIGHTS, batch.hidden[i], error[i])
        softmax(error[i], size.classes)
        error[i, batch.targets[i]] -= 1
    multiply(error[:rows, : size.classes].T, batch.hidden, batch.gradient[head:], size.units)
    multiply(error[:rows, : size.classes], net.planes[WEIGHTS, head:], batch.delta, size.units)
    _through_encoder(recipe, batch, rows, size.units)


@kernel
def reconstruction_gradient(net: Network, recipe: Record, batch: Batch, rows: int) -> float:
    """The gradient of the rows' summed ½‖x̂ - clean‖², in the rows of W and b.

    Returns the decoder gain that would have fitted these rows best.
    """
    size = net.tally[0]
    encode(net, WEIGHTS, recipe, batch.x[:rows], batch.hidden)
    agreement = energy = 1e-9
    for i in range(rows):
        for j in range(size.features):
            guess = decode(net, recipe, batch.hidden[i], j)
            agreement += guess * batch.clean[i, j]
            energy += guess * guess
            slope = guess * (1 - guess) if recipe.published else size.decoder_gain
            batch.clean[i, j] = (guess - batch.clean[i, j]) * slope
    multiply(batch.clean[:rows, : size.features], net.planes[WEIGHTS], batch.delta, size.units)
    _through_encoder(recipe, batch, rows, size.units)
    for j in range(size.features):
        for i in range(rows):
            add_scaled(batch.gradient[j], batch.clean[i, j], batch.hidden[i], size.units)
    return float(size.decoder_gain * agreement / energy)


@kernel
def _through_encoder(recipe: Record, batch: Batch, rows: int, units: int) -> None:
    """Carry the loss's gradient at the hidden outputs back to W and b."""
    hidden, delta = batch.hidden, batch.delta
    for i in range(rows):
        if recipe.published:
            for unit in range(units):
                delta[i, unit] *= hidden[i, unit] * (np.float32(1) - hidden[i, unit])
        else:
            for unit in range(units):
                delta[i, unit] *= np.float32(hidden[i, unit] > 0)
        delta[i, 0] = 0
    multiply(batch.x[:rows].T, delta, batch.gradient, units)


@kernel
def descend(net: Network, recipe: Record, gradient: Floats, rate: float, decay: float) -> None:
    """Take one step of the classifier, and add Δθ·gradient to the path unless hedging.

    The paper's is SGD with momentum. The default is RMSprop, at rate / √fan-in, with weight decay.
    """
    size = net.tally[0]
    size.steps += 1
    memory = np.float32(max(0.01, 1 / size.steps))
    for row in range(size.features + 1 + size.classes):
        weights, moment, g = net.planes[WEIGHTS, row], net.planes[MOMENT, row], gradient[row]
        path = net.planes[PATH, row]
        if recipe.published:
            for unit in range(size.units):
                moment[unit] = np.float32(0.95) * moment[unit] + np.float32(rate) * g[unit]
                weights[unit] -= moment[unit]
                path[unit] += np.float32(not size.hedging) * moment[unit] * g[unit]
        else:
            fan_in = size.features + 1 if row <= size.features else size.units
            length, kept = np.float32(rate / math.sqrt(fan_in)), np.float32(1 - decay)
            for unit in range(size.units):
                moment[unit] += memory * (g[unit] * g[unit] + np.float32(1e-6) - moment[unit])
                step = length * g[unit] / math.sqrt(moment[unit])
                weights[unit] = kept * weights[unit] - step
                path[unit] += np.float32(not size.hedging) * step * g[unit]


@kernel
def reconstruct(net: Network, recipe: Record, batch: Batch, rows: int) -> None:
    """One generative step: plain SGD in the paper, and by default a fixed share of ‖W‖ long."""
    size = net.tally[0]
    weights = net.planes[WEIGHTS]
    gain = reconstruction_gradient(net, recipe, batch, rows)
    rate = recipe.generative_rate
    if not recipe.published:
        size.decoder_gain += 0.2 * (min(max(gain, 1e-3), 1e3) - size.decoder_gain)
        norm = slope = 1e-20
        for j in range(size.features + 1):
            norm += dot(weights[j], weights[j], size.units)
            slope += dot(batch.gradient[j], batch.gradient[j], size.units)
        rate *= math.sqrt(norm / slope)
    for j in range(size.features + 1):
        add_scaled(weights[j], -rate, batch.gradient[j], size.units)


@kernel
def average(net: Network, rate: float) -> None:
    """Move the weights that predict towards the weights that train."""
    size = net.tally[0]
    for row in range(size.features + 1 + size.classes):
        weights, mean = net.planes[WEIGHTS, row], net.planes[AVERAGE, row]
        for unit in range(size.units):
            mean[unit] += np.float32(rate) * (weights[unit] - mean[unit])


@kernel
def stop_momentum(net: Network) -> None:
    for row in range(net.planes.shape[1]):
        clear(net.planes[MOMENT, row], net.tally[0].units)
