"""The steps that take the place of the paper's plain SGD."""

import math

import numpy as np

from learners.kernels.arrays import Floats
from learners.kernels.compiler import kernel
from learners.kernels.vectors import dot
from learners.parsnet import network
from learners.parsnet.model import Model
from learners.parsnet.network import AVERAGE, MOMENT, PATH, WEIGHTS, Network


@kernel
def descend(net: Network, gradient: Floats, rate: float, decay: float) -> None:
    """RMSprop at rate / √fan-in, with weight decay. Unless hedging, the path gains Δθ·gradient."""
    size = net.tally[0]
    size.steps += 1
    memory = np.float32(max(0.01, 1 / size.steps))
    for row in range(size.features + 1 + size.classes):
        weights, moment, g = net.planes[WEIGHTS, row], net.planes[MOMENT, row], gradient[row]
        path = net.planes[PATH, row]
        fan_in = size.features + 1 if row <= size.features else size.units
        length, kept = np.float32(rate / math.sqrt(fan_in)), np.float32(1 - decay)
        for unit in range(size.units):
            moment[unit] += memory * (g[unit] * g[unit] + np.float32(1e-6) - moment[unit])
            step = length * g[unit] / math.sqrt(moment[unit])
            weights[unit] = kept * weights[unit] - step
            path[unit] += np.float32(not size.hedging) * step * g[unit]


@kernel
def reconstruct(model: Model, rows: int) -> None:
    """One generative step, a fixed share of ‖W‖ long. It also tunes the decoder's gain."""
    net, gradient, size = model.net, model.scratch.gradient, model.net.tally[0]
    gain = network.reconstruction_gradient(net, model.scratch, rows)
    size.decoder_gain += 0.2 * (min(max(gain, 1e-3), 1e3) - size.decoder_gain)
    norm = slope = 1e-20
    for j in range(size.features + 1):
        norm += dot(net.planes[WEIGHTS, j], net.planes[WEIGHTS, j], size.units)
        slope += dot(gradient[j], gradient[j], size.units)
    rate = model.hyperparameters[0].generative_rate * math.sqrt(norm / slope)
    network.generative_step(net, gradient, rate)


@kernel
def average(net: Network, rate: float) -> None:
    """Move the weights that predict towards the weights that train."""
    size = net.tally[0]
    for row in range(size.features + 1 + size.classes):
        weights, mean = net.planes[WEIGHTS, row], net.planes[AVERAGE, row]
        for unit in range(size.units):
            mean[unit] += np.float32(rate) * (weights[unit] - mean[unit])
