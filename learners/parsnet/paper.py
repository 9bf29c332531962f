"""The paper's schedule: a generative and then a discriminative pass over each batch, row by row."""

import numpy as np

from learners.compiled import Array, Floats, pinned
from learners.parsnet import network
from learners.parsnet.arithmetic import copy, entry
from learners.parsnet.chance import corrupt, uniform
from learners.parsnet.evolution import classifier_bias, evolve
from learners.parsnet.memory import remember
from learners.parsnet.mixture import match, observe
from learners.parsnet.slash import consolidate, hedge, self_label
from learners.parsnet.standardise import rescale, standardise
from learners.parsnet.state import Scratch, State
from learners.rows import UNLABELLED

SELF_LABELLING_FROM = 10_000  # rows
TRUE, AUGMENTED, PSEUDO = range(3)


def learn_batch(state: State, scratch: Scratch) -> None:
    """Learn the rows in the inbox."""
    recipe, clock = state.recipe[0], state.clock[0]
    rows, arrivals = state.inbox.rows[: clock["waiting"]], state.inbox.arrivals[: clock["waiting"]]
    labels = arrivals["label"].copy()
    labelled, unlabelled = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    _prepare(state, scratch, labels)
    guessed = unlabelled[labels[unlabelled] >= 0]

    true, fresh = labelled, labelled[~arrivals["late"][labelled]]
    copies = labelled if recipe["slash"] else labelled[:0]
    if clock["rows"] - clock["last_label"] >= recipe["interval"]:
        # Labels have stopped: a noisy copy of the last ones stands in for them.
        kept = state.memory.tally["size"][0]
        fresh = copies = len(rows) + np.arange(kept)
        rows = np.vstack([rows, state.memory.rows[:kept]])
        labels = np.concatenate([labels, state.memory.entries["label"][:kept]])

    _generative_pass(state, scratch, rows, labels, np.concatenate([fresh, unlabelled]), len(fresh))
    order = np.concatenate([true, copies, guessed])
    kinds = np.repeat([TRUE, AUGMENTED, PSEUDO], [len(true), len(copies), len(guessed)])
    _discriminative_pass(state, scratch, rows, labels, order, kinds)


@pinned
@entry
def _prepare(state: State, scratch: Scratch, labels: Array) -> None:
    """Update the scaling, keep the true labels, and write pseudo-labels among them."""
    recipe, rows = state.recipe[0], state.inbox.rows
    rescale(state.scaler, recipe)
    for i in range(len(labels)):
        if labels[i] != UNLABELLED:
            if recipe.keeps_rows:
                remember(state.memory, recipe, rows[i], labels[i])
        elif recipe.slash and state.clock[0].rows > SELF_LABELLING_FROM:
            standardise(state.scaler, rows[i], scratch.x[0])
            labels[i] = self_label(state.net, state.mixture, recipe, scratch.batch, scratch.x)


@pinned
@entry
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


@pinned
@entry
def _discriminative_pass(
    state: State, scratch: Scratch, rows: Floats, labels: Array, order: Array, kinds: Array
) -> None:
    recipe, clock, net, batch = state.recipe[0], state.clock[0], state.net, scratch.batch
    size, x, trust = net.tally[0], scratch.x[0], 0.0
    for n in range(len(order)):
        other = n + int(uniform(state.dice) * (len(order) - n))  # shuffle as we go
        order[n], order[other], kinds[n], kinds[other] = (
            order[other],
            order[n],
            kinds[other],
            kinds[n],
        )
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
    if clock.rows % recipe.interval == 0:
        network.stop_momentum(net)
        consolidate(net, recipe)
