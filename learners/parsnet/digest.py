"""The default schedule's periodic work: learning from unlabelled rows, and refreshing the codes."""

import numpy as np

from learners.compiled import pinned
from learners.parsnet import clusters, drift, heads, linear, neighbours, network, subspace
from learners.parsnet.arithmetic import copy, entry, floats, inlined_kernel
from learners.parsnet.chance import corrupt
from learners.parsnet.evolution import evolve
from learners.parsnet.memory import labelled_slot
from learners.parsnet.mixture import observe
from learners.parsnet.slash import consolidate, hedge, self_label
from learners.parsnet.standardise import rescale, standardise, standardise_all
from learners.parsnet.state import Scratch, State
from learners.rows import UNLABELLED

SETTLED = 1000  # rows after which a scaling is good enough to hold
SAMPLED = 4  # new rows, and labelled rows, that a digest shows to the mixture
USUAL_BIAS = 0.5  # stands for the paper's B in the mixture's test of novelty
SELF_RATE = 0.5  # of a step on true labels
BASIS_ROWS = 1024  # the latest stored rows, on which the basis of the codes is refined
DORMANT = 0.25  # a stored row sleeps while it fits the basis this poorly beside those
REFITTED = 128  # until this many labels, a new scaling refits the linear heads


@pinned
@entry
def digest(state: State, scratch: Scratch) -> None:
    """Learn from the rows in the inbox."""
    recipe, net, batch, x = state.recipe[0], state.net, scratch.batch, scratch.x[0]
    clock, memory = state.clock[0], state.memory
    rows = clock.waiting
    # A new scaling changes every prediction, and without labels nothing would correct that.
    # Only the clusters can follow, and they need it, to stay within the clipping.
    if recipe.tracks or clock.rows < SETTLED or not drift.labels_have_stopped(clock):
        rescale(state.scaler, recipe)
    if recipe.tracks:
        clusters.reframe(state.clusters, state.scaler, net.tally[0].classes)

    # The first row of each kind also asks whether to evolve: by the decoder, then the classifier.
    arrived = min(rows, SAMPLED)
    for n in range(arrived + min(memory.tally[0].span, SAMPLED)):
        if n < arrived:
            row, label = state.inbox.rows[n], state.inbox.arrivals[n].label
        else:
            slot = labelled_slot(memory, recipe, n - arrived)
            row, label = memory.rows[slot], memory.entries[slot].label
        standardise(state.scaler, row, x)
        observe(state.mixture, recipe, state.dice, x, label, USUAL_BIAS)
        if recipe.evolves and n in (0, arrived):
            target = UNLABELLED if n < arrived else label
            evolve(net, state.mixture, state.charts, recipe, state.dice, batch, x, target)

    if recipe.uses_unlabelled and rows:
        for i in range(rows):
            standardise(state.scaler, state.inbox.rows[i], batch.clean[i])
            copy(batch.clean[i], batch.x[i], len(x))
            corrupt(state.dice, batch.x[i], len(x) - 1, 0.0, 0.1)
        network.reconstruct(net, recipe, batch, rows)
        if recipe.slash:
            _self_train(state, scratch)


@inlined_kernel
def _self_train(state: State, scratch: Scratch) -> None:
    """One hedged step on the unlabelled rows of which the network and the mixture are sure."""
    recipe, net, batch, x = state.recipe[0], state.net, scratch.batch, scratch.x
    size, chosen = net.tally[0], 0
    for i in range(state.clock[0].waiting):
        if state.inbox.arrivals[i].label == UNLABELLED:
            standardise(state.scaler, state.inbox.rows[i], x[0])
            batch.targets[chosen] = self_label(net, state.mixture, recipe, batch, x)
            if batch.targets[chosen] != UNLABELLED:
                copy(x[0], batch.x[chosen], size.features + 1)
                corrupt(
                    state.dice, batch.x[chosen], size.features, recipe.noise, recipe.self_masking
                )
                chosen += 1
    if chosen:
        consolidate(net, recipe)
        size.hedging = True
        network.class_gradient(net, recipe, batch, chosen)
        rate = SELF_RATE * (recipe.rate if recipe.keeps_rows else recipe.lone_rate)
        network.descend(net, recipe, batch.gradient, rate, 0.0)
        hedge(net, recipe.hedge)
        size.hedging = False


def refresh(state: State, scratch: Scratch) -> None:
    """Bring what was computed under an older scaling or basis up to date."""
    fit, born = 0.0, state.memory.entries["born"][: state.memory.tally["size"][0]]
    if len(state.basis) and len(born):
        latest = np.argsort(born)[-BASIS_ROWS:]
        of_this_era = born[latest] >= state.clock["era_born"][0]
        rows = state.memory.rows[latest[of_this_era] if of_this_era.any() else latest]
        scaled = floats(len(rows), len(state.basis) + 1)
        standardise_all(state.scaler, rows, scaled)
        fit = subspace.refine(state.basis, np.ascontiguousarray(scaled[:, :-1]))
    _recode(state, scratch, DORMANT * fit)


@pinned
@entry
def _recode(state: State, scratch: Scratch, least_fit: float) -> None:
    recipe, memory, graph, x = state.recipe[0], state.memory, state.graph, scratch.x[0]
    kept = memory.tally[0]
    for slot in range(kept.size):
        node = slot % recipe.reach
        if graph.nodes[node].born == memory.entries[slot].born:
            if heads.place(state, scratch, memory.rows[slot]) < least_fit:
                neighbours.put_to_sleep(graph, node)
            else:
                neighbours.set_code(graph, node, scratch.search.code[0])

    proba = scratch.proba[: state.net.tally[0].classes]
    for line in range(recipe.lines if 0 < kept.labels <= REFITTED else 0):
        weights, covariance = state.linear.weights[line], state.linear.covariance[line]
        linear.reset(weights, covariance, recipe.line_prior)
        for age in range(kept.span - 1, -1, -1):
            slot = labelled_slot(memory, recipe, age)
            standardise(state.scaler, memory.rows[slot], x)
            label = memory.entries[slot].label
            linear.correct(weights, covariance, x, label, proba, scratch.work[0])
