"""The paper's schedule: a generative and then a discriminative pass over each batch, row by row."""

import numpy as np

from learners.features.scaling import rescale_to_range, standardise
from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import entry, inlined, pinned
from learners.kernels.random import corrupt, uniform
from learners.kernels.vectors import copy
from learners.parsnet import evolution, network, slash
from learners.parsnet.buffer import empty
from learners.parsnet.memory import remember
from learners.parsnet.mixture import match, observe
from learners.parsnet.model import Model
from learners.parsnet.state import BATCH, State
from learners.rows import UNLABELLED

SELF_LABELLING_FROM = 10_000  # rows
MASKING = 0.1
PRUNING_MARGIN = 0.5
TRUE, AUGMENTED, PSEUDO = range(3)


def learn_batch(state: State) -> None:
    """Learn the rows in the buffer, and empty it."""
    clock, waiting = state.clock[0], state.buffer.tally["waiting"][0]
    rows, arrivals = state.buffer.rows[:waiting], state.buffer.arrivals[:waiting]
    labels = arrivals["label"].copy()
    labelled, unlabelled = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    _prepare(state, labels)
    guessed = unlabelled[labels[unlabelled] >= 0]

    true, fresh = labelled, labelled[~arrivals["late"][labelled]]
    copies = labelled if state.model.hyperparameters["slash"][0] else labelled[:0]
    if clock["rows"] - clock["last_label"] >= BATCH:
        # Labels have stopped: a noisy copy of the last ones stands in for them.
        kept = state.memory.tally["size"][0]
        fresh = copies = len(rows) + np.arange(kept)
        rows = np.vstack([rows, state.memory.rows[:kept]])
        labels = np.concatenate([labels, state.memory.entries["label"][:kept]])

    _generative_pass(state, rows, labels, np.concatenate([fresh, unlabelled]), len(fresh))
    order = np.concatenate([true, copies, guessed])
    kinds = np.repeat([TRUE, AUGMENTED, PSEUDO], [len(true), len(copies), len(guessed)])
    _discriminative_pass(state, rows, labels, order, kinds)


@pinned
@entry
def _prepare(state: State, labels: Array) -> None:
    """Update the scaling, keep the true labels, and write pseudo-labels among them."""
    model, rows, x = state.model, state.buffer.rows, state.scratch.x
    rescale_to_range(state.scaler)
    for i in range(len(labels)):
        if labels[i] != UNLABELLED:
            if state.keeps_rows:
                remember(state.memory, rows[i], labels[i])
        elif model.hyperparameters[0].slash and state.clock[0].rows > SELF_LABELLING_FROM:
            standardise(state.scaler, rows[i], x[0])
            labels[i] = slash.self_label(model, network.WEIGHTS, x)


@pinned
@entry
def _generative_pass(
    state: State, rows: Floats, labels: Array, order: Array, labelled: int
) -> None:
    """The first `labelled` of `order` may insert and label components."""
    model, clock, x = state.model, state.clock[0], state.scratch.x[0]
    values, net, batch = model.hyperparameters[0], model.net, model.scratch
    features, mean_bias = net.tally[0].features, 0.0
    for n in range(len(order)):
        label = labels[order[n]] if n < labelled else UNLABELLED
        standardise(state.scaler, rows[order[n]], x)
        if label != UNLABELLED and model.mixture.tally[0].size:
            match(model.mixture, x)
            mean_bias += (evolution.classifier_bias(model, label) - mean_bias) / (n + 1)
        observe(model.mixture, values, model.random, x, label, mean_bias)
        if values.evolves:
            _evolve(model, x, UNLABELLED)
        if clock.rows > SELF_LABELLING_FROM:
            error = network.reconstruction_error(net, state.scratch.x, batch.hidden)
            clock.least_error = min(clock.least_error, error) if clock.most_error else error
            clock.most_error = max(clock.most_error, error)
        copy(x, batch.x[0], features + 1)
        copy(x, batch.clean[0], features + 1)
        for _ in range(max(1, round(MASKING * features))):
            batch.x[0, int(uniform(model.random) * features)] = 0
        network.reconstruction_gradient(net, batch, 1)
        network.generative_step(net, batch.gradient, values.generative_rate)


@pinned
@entry
def _discriminative_pass(
    state: State, rows: Floats, labels: Array, order: Array, kinds: Array
) -> None:
    model, clock, x = state.model, state.clock[0], state.scratch.x[0]
    values, net, batch = model.hyperparameters[0], model.net, model.scratch
    size, trust = net.tally[0], 0.0
    for n in range(len(order)):
        other = n + int(uniform(model.random) * (len(order) - n))  # shuffle as we go
        order[n], order[other] = order[other], order[n]
        kinds[n], kinds[other] = kinds[other], kinds[n]
        label, after_pseudo = labels[order[n]], size.hedging
        standardise(state.scaler, rows[order[n]], x)
        size.hedging = kinds[n] == PSEUDO
        if kinds[n] == AUGMENTED:
            corrupt(model.random, x, size.features, values.noise, 0.0)
        elif kinds[n] == PSEUDO:
            if not after_pseudo:
                slash.consolidate(net)
            error = network.reconstruction_error(net, state.scratch.x, batch.hidden)
            share = (error - clock.least_error) / (clock.most_error - clock.least_error + 1e-12)
            trust = min(max(share, 0.0), 1.0)
        elif values.evolves and not after_pseudo and model.mixture.tally[0].size:
            match(model.mixture, x)
            _evolve(model, x, label)
        copy(x, batch.x[0], size.features + 1)
        batch.targets[0] = label
        network.class_gradient(net, batch, 1)
        network.discriminative_step(net, batch.gradient, values.rate)
        if size.hedging or after_pseudo:
            slash.hedge(net, values.hedge * trust)
    if clock.rows % BATCH == 0:
        network.stop_momentum(net)
        slash.consolidate(net)
    empty(state.buffer)


@inlined
def _evolve(model: Model, x: Floats, label: int) -> None:
    """Grow, or prune the units whose expected activation is under mean - ½ sd."""
    if evolution.grow_or_flag(model, x, label):
        evolution.prune(model, label, model.scratch.hidden[evolution.EXPECTED], PRUNING_MARGIN)
