"""The paper's schedule: a generative and then a discriminative pass over each batch, row by row."""

import numpy as np

from learners.compiled import Array, Floats
from learners.parsnet import network
from learners.parsnet.arithmetic import copy, kernel, softmax
from learners.parsnet.chance import corrupt, uniform
from learners.parsnet.evolution import classifier_bias, evolve
from learners.parsnet.memory import labelled_slot, remember
from learners.parsnet.mixture import match, observe, posterior
from learners.parsnet.network import WEIGHTS
from learners.parsnet.slash import consolidate, hedge, self_label
from learners.parsnet.standardise import rescale, standardise
from learners.parsnet.state import Scratch, State
from learners.rows import UNLABELLED

SELF_LABELLING_FROM = 10_000  # rows
TRUE, AUGMENTED, PSEUDO = range(3)


def learn_batch(state: State, scratch: Scratch) -> None:
    """Learn the rows in the inbox, and empty it."""
    recipe, clock = state.recipe[0], state.clock[0]
    rescale(state.scaler, recipe)
    rows, arrivals = state.inbox.rows[: clock["waiting"]], state.inbox.arrivals[: clock["waiting"]]
    labels = arrivals["label"].copy()
    labelled, unlabelled = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    guessed = unlabelled[:0]
    if recipe["slash"] and clock["rows"] > SELF_LABELLING_FROM and clock["labels"]:
        _guess(state, scratch, rows, labels, unlabelled)
        guessed = unlabelled[labels[unlabelled] >= 0]

    true, fresh = labelled, labelled[~arrivals["late"][labelled]]
    copies = labelled if recipe["slash"] else labelled[:0]
    if recipe["keeps_rows"]:
        for i in labelled:
            remember(state.memory, recipe, rows[i], labels[i])
    if clock["rows"] - clock["last_label"] >= recipe["interval"]:
        # Labels have stopped: a noisy copy of the last ones stands in for them.
        span = state.memory.tally["span"][0]
        slots = [labelled_slot(state.memory, recipe, age) for age in range(span)]
        fresh = copies = len(rows) + np.arange(span)
        rows = np.vstack([rows, state.memory.rows[slots]])
        labels = np.concatenate([labels, state.memory.entries["label"][slots]])

    _generative_pass(state, scratch, rows, labels, np.concatenate([fresh, unlabelled]), len(fresh))
    order = np.concatenate([true, copies, guessed])
    kinds = np.repeat([TRUE, AUGMENTED, PSEUDO], [len(true), len(copies), len(guessed)])
    shuffled = np.argsort([uniform(state.dice) for _ in order], kind="stable")
    _discriminative_pass(state, scratch, rows, labels, order[shuffled], kinds[shuffled])
    if clock["rows"] % recipe["interval"] == 0:
        network.stop_momentum(state.net)
        consolidate(state.net, recipe)
    state.inbox.rows[: clock["waiting"]] = 0
    clock["waiting"] = 0


@kernel
def _guess(state: State, scratch: Scratch, rows: Floats, labels: Array, order: Array) -> None:
    recipe, net, hidden = state.recipe[0], state.net, scratch.batch.hidden
    classes, odds = net.tally[0].classes, scratch.work[0]
    for i in order:
        standardise(state.scaler, rows[i], scratch.x[0])
        network.encode(net, WEIGHTS, recipe, scratch.x, hidden)
        network.classify(net, WEIGHTS, hidden[0], scratch.proba)
        softmax(scratch.proba, classes)
        posterior(state.mixture, scratch.x[0], odds, classes)
        labels[i] = self_label(recipe, scratch.proba, odds, classes)


@kernel
def _generative_pass(
    state: State, scratch: Scratch, rows: Floats, labels: Array, order: Array, labelled: int
) -> None:
    """The first `labelled` of `order` may insert and label components."""
    recipe, clock, net, batch = state.recipe[0], state.clock[0], state.net, scratch.batch
    features, x, mean_bias = net.tally[0].features, scratch.x[0], 0.0
    for n in range(len(order)):
        label = labels[order[n]] if n < labelled else UNLABELLED
        standardise(state.scaler, rows[order[n]], x)
        if label != UNLABELLED and state.mixture.tally[0].size:
            match(state.mixture, x)
            bias = classifier_bias(net, state.mixture, recipe, batch, label)
            mean_bias += (bias - mean_bias) / (n + 1)
        observe(state.mixture, recipe, state.dice, x, label, mean_bias)
        if recipe.evolves:
            evolve(net, state.mixture, state.charts, recipe, state.dice, batch, x, UNLABELLED)
        if clock.rows > SELF_LABELLING_FROM:
            error = network.reconstruction_error(net, recipe, scratch.x, batch.hidden)
            clock.least_error = min(clock.least_error, error) if clock.most_error else error
            clock.most_error = max(clock.most_error, error)
        copy(x, batch.x[0], features + 1)
        copy(x, batch.clean[0], features + 1)
        for _ in range(max(1, round(0.1 * features))):
            batch.x[0, int(uniform(state.dice) * features)] = 0
        network.reconstruct(net, recipe, batch, 1)


@kernel
def _discriminative_pass(
    state: State, scratch: Scratch, rows: Floats, labels: Array, order: Array, kinds: Array
) -> None:
    recipe, clock, net, batch = state.recipe[0], state.clock[0], state.net, scratch.batch
    size, x, trust = net.tally[0], scratch.x[0], 0.0
    for n in range(len(order)):
        label, after_pseudo = labels[order[n]], size.hedging
        standardise(state.scaler, rows[order[n]], x)
        size.hedging = kinds[n] == PSEUDO
        if kinds[n] == AUGMENTED:
            corrupt(state.dice, x, size.features, recipe.noise, 0.0)
        elif kinds[n] == PSEUDO:
            if not after_pseudo:
                consolidate(net, recipe)
            error = network.reconstruction_error(net, recipe, scratch.x, batch.hidden)
            share = (error - clock.least_error) / (clock.most_error - clock.least_error + 1e-12)
            trust = min(max(share, 0.0), 1.0)
        elif recipe.evolves and not after_pseudo and state.mixture.tally[0].size:
            match(state.mixture, x)
            evolve(net, state.mixture, state.charts, recipe, state.dice, batch, x, label)
        copy(x, batch.x[0], size.features + 1)
        batch.targets[0] = label
        network.class_gradient(net, recipe, batch, 1)
        network.descend(net, recipe, batch.gradient, recipe.rate, 0.0)
        if size.hedging or after_pseudo:
            hedge(net, recipe.hedge * trust)
