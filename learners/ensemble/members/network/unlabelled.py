"""The network's periodic update: the mixture, evolution, a generative step and self-training."""

import math

from learners.ensemble.context import Context, scale
from learners.ensemble.members.network import optimiser
from learners.ensemble.members.network.state import State
from learners.features.scaling import standardise
from learners.kernels.arrays import Floats
from learners.kernels.compiler import inlined
from learners.kernels.random import corrupt
from learners.kernels.vectors import copy
from learners.parsnet import evolution, slash
from learners.parsnet.memory import labelled_slot
from learners.parsnet.mixture import observe
from learners.parsnet.model import Model
from learners.parsnet.network import AVERAGE, WEIGHTS, class_gradient
from learners.rows import UNLABELLED

SAMPLED = 4  # new rows, and labelled rows, that an update shows to the mixture
USUAL_BIAS = 0.5  # stands for the paper's B in the mixture's test of novelty
MASKING = 0.1
SELF_RATE = 0.5  # of a step on true labels


@inlined
def learn_buffer(state: State, context: Context) -> None:
    model, buffer, memory, x = state.model, state.buffer, context.memory, context.scratch.x[0]
    values, batch, rows = model.hyperparameters[0], model.scratch, buffer.tally[0].waiting

    # The first row of each kind also asks whether to evolve: by the decoder, then the classifier.
    arrived = min(rows, SAMPLED)
    for n in range(arrived + min(memory.tally[0].span, SAMPLED)):
        if n < arrived:
            row, label = buffer.rows[n], buffer.arrivals[n].label
        else:
            slot = labelled_slot(memory, n - arrived)
            row, label = memory.rows[slot], memory.entries[slot].label
            label = label if context.weights[slot] else UNLABELLED
        scale(context, row)
        observe(model.mixture, values, model.random, x, label, USUAL_BIAS)
        if values.evolves and n in (0, arrived):
            _evolve(model, x, UNLABELLED if n < arrived else label)

    if context.hyperparameters[0].uses_unlabelled and rows:
        features = buffer.rows.shape[1]
        for i in range(rows):
            standardise(context.scaler, buffer.rows[i], batch.clean[i])
            copy(batch.clean[i], batch.x[i], features + 1)
            corrupt(model.random, batch.x[i], features, 0.0, MASKING)
        optimiser.reconstruct(model, rows)
        if values.slash:
            _self_train(state, context)


@inlined
def _evolve(model: Model, x: Floats, label: int) -> None:
    """Grow, or prune the one unit whose input weights times output weights are least in size."""
    if evolution.grow_or_flag(model, x, label):
        size, weights, worth = (
            model.net.tally[0],
            model.net.planes[WEIGHTS],
            model.scratch.hidden[0],
        )
        for unit in range(1, size.units):
            inward = outward = 0.0
            for j in range(size.features):
                inward += weights[j, unit] ** 2
            for c in range(size.classes):
                outward += weights[size.features + 1 + c, unit] ** 2
            worth[unit] = inward * outward
        evolution.prune(model, label, worth, math.inf)


@inlined
def _self_train(state: State, context: Context) -> None:
    """One hedged step on the unlabelled rows of which the network and the mixture are sure."""
    model, buffer, masking = state.model, state.buffer, state.hyperparameters[0].self_masking
    values, net, batch = model.hyperparameters[0], model.net, model.scratch
    size, x, chosen = net.tally[0], context.scratch.x[0], 0
    for i in range(buffer.tally[0].waiting):
        if buffer.arrivals[i].label == UNLABELLED:
            scale(context, buffer.rows[i])
            batch.targets[chosen] = slash.self_label(model, AVERAGE, context.scratch.x)
            if batch.targets[chosen] != UNLABELLED:
                copy(x, batch.x[chosen], len(x))
                corrupt(model.random, batch.x[chosen], size.features, values.noise, masking)
                batch.weights[chosen] = 1
                chosen += 1
    if chosen:
        peak, _ = slash.add_importance(net)
        if peak > 1:
            slash.scale_importance(net, 1 / peak)
        size.hedging = True
        class_gradient(net, batch, chosen)
        optimiser.descend(net, batch.gradient, SELF_RATE * values.rate, 0.0)
        slash.hedge(net, values.hedge)
        size.hedging = False
