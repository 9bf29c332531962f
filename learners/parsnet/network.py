"""The tied-weight denoising autoencoder and its softmax head, with their gradients.

    h = f(Wx + b)    x̂ = g(Wᵀh + d)    p = softmax(Vh + c)

All parameters sit in one matrix with a column for each hidden unit: D rows of W, a row of b, then
a row of V for each class. Unit 0 always outputs 1, so its column holds d and c. Growing or pruning
a unit is then one column in each plane of `Network.planes`.
"""

from typing import NamedTuple

import numpy as np

from learners.kernels.arrays import Array, Floats, floats, record
from learners.kernels.compiler import kernel
from learners.kernels.product import multiply
from learners.kernels.vectors import add_scaled, clear, dot, scale, sigmoid, softmax

WEIGHTS, MOMENT, AVERAGE, ANCHOR, PATH, IMPORTANCE = PLANES = range(6)
MOMENTUM = np.float32(0.95)


class Network(NamedTuple):
    planes: Floats
    """[plane, parameter row, unit]: the weights, the optimiser's state and the hedge's."""
    tally: Array
    rectified: bool
    """f is ReLU, and g multiplies by a gain. In the paper both are sigmoids."""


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
    weights: Floats
    """Of each row's error."""
    gradient: Floats


def new_network(features: int, classes: int, capacity: int, rectified: bool) -> Network:
    tally = record(
        features=int, classes=int, units=int, steps=int, decoder_gain=float, hedging=bool
    )
    tally["features"], tally["units"], tally["decoder_gain"] = features, 1, 1
    return Network(floats(len(PLANES), features + 1 + classes, capacity), tally, rectified)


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
        weights=np.ones(rows, np.float32),
        gradient=floats(height, capacity),
    )


@kernel
def encode(net: Network, plane: int, x: Floats, hidden: Floats) -> None:
    units = net.tally[0].units
    multiply(x, net.planes[plane], hidden, units)
    for i in range(len(x)):
        if net.rectified:
            for unit in range(units):
                hidden[i, unit] = max(hidden[i, unit], np.float32(0))
        else:
            for unit in range(units):
                hidden[i, unit] = sigmoid(hidden[i, unit])
        hidden[i, 0] = 1


@kernel
def classify(net: Network, plane: int, hidden: Floats, logits: Floats) -> None:
    size = net.tally[0]
    for c in range(size.classes):
        logits[c] = dot(net.planes[plane, size.features + 1 + c], hidden, size.units)


@kernel
def decode(net: Network, hidden: Floats, feature: int) -> float:
    size = net.tally[0]
    total = dot(net.planes[WEIGHTS, feature], hidden, size.units)
    return float(size.decoder_gain * total) if net.rectified else sigmoid(total)


@kernel
def reconstruction_error(net: Network, x: Floats, hidden: Floats) -> float:
    """‖x̂ - x‖² for the one row in `x`."""
    encode(net, WEIGHTS, x, hidden)
    error = 0.0
    for j in range(net.tally[0].features):
        error += (decode(net, hidden[0], j) - x[0, j]) ** 2
    return error


@kernel
def class_gradient(net: Network, batch: Batch, rows: int) -> None:
    """The gradient of the rows' summed cross-entropy."""
    size = net.tally[0]
    head, error = size.features + 1, batch.output
    encode(net, WEIGHTS, batch.x[:rows], batch.hidden)
    for i in range(rows):
        classify(net, WEIGHTS, batch.hidden[i], error[i])
        softmax(error[i], size.classes)
        error[i, batch.targets[i]] -= 1
        scale(error[i], batch.weights[i], size.classes)
    multiply(error[:rows, : size.classes].T, batch.hidden, batch.gradient[head:], size.units)
    multiply(error[:rows, : size.classes], net.planes[WEIGHTS, head:], batch.delta, size.units)
    _through_encoder(net, batch, rows)


@kernel
def reconstruction_gradient(net: Network, batch: Batch, rows: int) -> float:
    """The gradient of the rows' summed ½‖x̂ - clean‖², in the rows of W and b.

    Returns the decoder gain that would have fitted these rows best.
    """
    size = net.tally[0]
    encode(net, WEIGHTS, batch.x[:rows], batch.hidden)
    agreement = energy = 1e-9
    for i in range(rows):
        for j in range(size.features):
            guess = decode(net, batch.hidden[i], j)
            agreement += guess * batch.clean[i, j]
            energy += guess * guess
            slope = size.decoder_gain if net.rectified else guess * (1 - guess)
            batch.clean[i, j] = (guess - batch.clean[i, j]) * slope
    multiply(batch.clean[:rows, : size.features], net.planes[WEIGHTS], batch.delta, size.units)
    _through_encoder(net, batch, rows)
    for j in range(size.features):
        for i in range(rows):
            add_scaled(batch.gradient[j], batch.clean[i, j], batch.hidden[i], size.units)
    return float(size.decoder_gain * agreement / energy)


@kernel
def _through_encoder(net: Network, batch: Batch, rows: int) -> None:
    """Carry the loss's gradient at the hidden outputs back to W and b."""
    hidden, delta, units = batch.hidden, batch.delta, net.tally[0].units
    for i in range(rows):
        if net.rectified:
            for unit in range(units):
                delta[i, unit] *= np.float32(hidden[i, unit] > 0)
        else:
            for unit in range(units):
                delta[i, unit] *= hidden[i, unit] * (np.float32(1) - hidden[i, unit])
        delta[i, 0] = 0
    multiply(batch.x[:rows].T, delta, batch.gradient, units)


@kernel
def generative_step(net: Network, gradient: Floats, rate: float) -> None:
    """Plain SGD on W and b."""
    size = net.tally[0]
    for j in range(size.features + 1):
        add_scaled(net.planes[WEIGHTS, j], -rate, gradient[j], size.units)


@kernel
def discriminative_step(net: Network, gradient: Floats, rate: float) -> None:
    """SGD with momentum. Unless hedging, it adds Δθ·gradient to the path."""
    size = net.tally[0]
    size.steps += 1
    for row in range(size.features + 1 + size.classes):
        weights, moment, g = net.planes[WEIGHTS, row], net.planes[MOMENT, row], gradient[row]
        path = net.planes[PATH, row]
        for unit in range(size.units):
            moment[unit] = MOMENTUM * moment[unit] + np.float32(rate) * g[unit]
            weights[unit] -= moment[unit]
            path[unit] += np.float32(not size.hedging) * moment[unit] * g[unit]


@kernel
def stop_momentum(net: Network) -> None:
    for row in range(net.planes.shape[1]):
        clear(net.planes[MOMENT, row], net.tally[0].units)
