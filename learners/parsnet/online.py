"""The default schedule: every label is learned as it comes, and unlabelled rows in digests."""

import math

from learners.compiled import Floats
from learners.parsnet import blend, linear, neighbours, network
from learners.parsnet.arithmetic import copy, inlined_kernel, kernel, largest, softmax
from learners.parsnet.blend import NEIGHBOURS, NETWORK, SLOW_LINE
from learners.parsnet.chance import corrupt
from learners.parsnet.evolution import evolve
from learners.parsnet.memory import draw_age, labelled_slot, remember
from learners.parsnet.mixture import observe, posterior
from learners.parsnet.network import AVERAGE, WEIGHTS
from learners.parsnet.slash import consolidate, hedge, self_label
from learners.parsnet.standardise import standardise
from learners.parsnet.state import BATCH_ROWS, Scratch, State
from learners.parsnet.subspace import project
from learners.rows import UNLABELLED

SAMPLED = 4  # rows of each kind that a digest shows to the mixture
REFITTED = 128  # until this many labels, a new scaling refits the linear heads


@inlined_kernel
def locate(state: State, scratch: Scratch, row: Floats) -> float:
    """Scale a row and find its neighbours. Returns the squared distance to the nearest."""
    standardise(state.scaler, row, scratch.x[0])
    project(state.basis, scratch.x, scratch.search.code)
    return neighbours.find(state.graph, scratch.search)


@inlined_kernel
def consult(state: State, scratch: Scratch) -> None:
    """Every head's opinion of the row just located, and their blend in `scratch.proba`."""
    recipe, net, opinions = state.recipe[0], state.net, scratch.opinions
    classes, hidden = net.tally[0].classes, scratch.batch.hidden
    network.encode(net, WEIGHTS if recipe.published else AVERAGE, recipe, scratch.x, hidden)
    if recipe.published:
        network.classify(net, WEIGHTS, hidden[0], scratch.proba)
        softmax(scratch.proba, classes)
        return
    network.classify(net, AVERAGE, hidden[0], opinions[NETWORK])
    neighbours.vote(state.graph, recipe, scratch.search, opinions[NEIGHBOURS], classes)
    for line in range(recipe.lines):
        linear.score(state.linear.weights[line], scratch.x[0], opinions[SLOW_LINE + line], classes)
    blend.mix(state.blend, opinions, scratch.proba, classes)


@inlined_kernel
def store(state: State, scratch: Scratch, row: Floats, label: int, distance: float) -> None:
    """Keep the row just located, for replay if it is labelled and as a neighbour."""
    recipe = state.recipe[0]
    born = state.memory.tally[0].stored
    node = remember(state.memory, recipe, row, label) % recipe.reach
    neighbours.link(state.graph, scratch.search, node, label, born, distance)


@kernel
def learn_label(state: State, scratch: Scratch, label: int) -> None:
    """Learn the label of the row just consulted about, and stored if rows are kept."""
    recipe, clock, kept = state.recipe[0], state.clock[0], state.memory.tally[0]
    classes, x = state.net.tally[0].classes, scratch.x[0]
    proba = scratch.proba[:classes]
    blend.reweigh(state.blend, recipe, scratch.opinions, proba, label, scratch.work)
    if blend.has_drifted(state.blend, recipe, largest(proba, classes) != label) and kept.span:
        kept.span = min(kept.span, recipe.drift_span // 4)
        oldest = labelled_slot(state.memory, recipe, kept.span - 1)
        neighbours.forget(state.graph, state.memory.entries[oldest].born)

    gap = min(clock.rows - clock.last_label, 1000)
    for line in range(recipe.lines):
        drift = gap * recipe.line_prior * (recipe.fast_drift if line else recipe.slow_drift)
        covariance = state.linear.covariance[line]
        linear.loosen(covariance, drift, recipe.line_prior)
        linear.correct(state.linear.weights[line], covariance, x, label, proba, scratch.work[0])

    clock.untrained += 1
    if recipe.keeps_rows:
        early = recipe.early_replay / math.sqrt(kept.span)
        clock.credit += min(max(recipe.replay * gap, 2, early), recipe.most_replay)
    else:
        copy(x, scratch.batch.x[0], len(x))
        scratch.batch.targets[0] = label
        clock.credit = BATCH_ROWS


@kernel
def rehearse(state: State, scratch: Scratch) -> None:
    """One step on the labels that are new to the network, filled up with stored ones."""
    recipe, clock, memory, batch = state.recipe[0], state.clock[0], state.memory, scratch.batch
    size = state.net.tally[0]
    rows, span = (BATCH_ROWS, memory.tally[0].span) if recipe.keeps_rows else (1, 10_000)
    for i in range(rows):
        if recipe.keeps_rows:
            age = i if i < min(clock.untrained, span) else draw_age(memory, recipe, state.dice)
            slot = labelled_slot(memory, recipe, age)
            standardise(state.scaler, memory.rows[slot], batch.x[i])
            batch.targets[i] = memory.entries[slot].label
        if recipe.slash:
            corrupt(state.dice, batch.x[i], size.features, recipe.noise, recipe.masking)
    network.class_gradient(state.net, recipe, batch, rows)
    rate = recipe.rate * math.sqrt(rows / BATCH_ROWS)
    network.descend(state.net, recipe, batch.gradient, rate, recipe.decay / (span + 50))
    network.average(state.net, 1 / min(recipe.average_span, 1 + size.steps / 4))
    clock.untrained = 0
    clock.credit -= BATCH_ROWS


@kernel
def digest(state: State, scratch: Scratch) -> None:
    """Learn from the rows in the inbox: the generative step, evolution and self-labelling."""
    recipe, net, mixture, batch = state.recipe[0], state.net, state.mixture, scratch.batch
    size, rows, x = net.tally[0], state.clock[0].waiting, scratch.x[0]
    for i in range(min(rows, SAMPLED)):
        standardise(state.scaler, state.inbox.rows[i], x)
        label = state.inbox.arrivals[i].label
        observe(mixture, recipe, state.dice, x, label, 0.5)
        if recipe.evolves and i == 0:
            evolve(net, mixture, state.charts, recipe, state.dice, batch, x, UNLABELLED)
    for age in range(min(state.memory.tally[0].span, SAMPLED)):
        slot = labelled_slot(state.memory, recipe, age)
        standardise(state.scaler, state.memory.rows[slot], x)
        label = state.memory.entries[slot].label
        observe(mixture, recipe, state.dice, x, label, 0.5)
        if recipe.evolves and age == 0:
            evolve(net, mixture, state.charts, recipe, state.dice, batch, x, label)
    if not recipe.uses_unlabelled or rows == 0:
        return

    for i in range(rows):
        standardise(state.scaler, state.inbox.rows[i], batch.clean[i])
        copy(batch.clean[i], batch.x[i], size.features + 1)
        corrupt(state.dice, batch.x[i], size.features, 0.0, 0.1)
    network.reconstruct(net, recipe, batch, rows)

    chosen, odds = 0, scratch.work[0]
    for i in range(rows if recipe.slash and size.classes > 1 else 0):
        standardise(state.scaler, state.inbox.rows[i], x)
        network.encode(net, AVERAGE, recipe, scratch.x, batch.hidden)
        network.classify(net, AVERAGE, batch.hidden[0], scratch.proba)
        softmax(scratch.proba, size.classes)
        posterior(mixture, x, odds, size.classes)
        batch.targets[chosen] = self_label(recipe, scratch.proba, odds, size.classes)
        if batch.targets[chosen] != UNLABELLED and state.inbox.arrivals[i].label == UNLABELLED:
            copy(x, batch.x[chosen], len(x))
            corrupt(state.dice, batch.x[chosen], size.features, recipe.noise, recipe.self_masking)
            chosen += 1
    if chosen:
        consolidate(net, recipe)
        size.hedging = 1
        network.class_gradient(net, recipe, batch, chosen)
        network.descend(net, recipe, batch.gradient, recipe.self_rate * recipe.rate, 0.0)
        hedge(net, recipe.hedge)
        size.hedging = 0


@kernel
def recode(state: State, scratch: Scratch) -> None:
    """Bring what was computed under an older scaling or basis up to date."""
    recipe, memory, graph, x = state.recipe[0], state.memory, state.graph, scratch.x
    kept = memory.tally[0]
    for slot in range(kept.size):
        node = slot % recipe.reach
        if graph.nodes[node].born == memory.entries[slot].born:
            standardise(state.scaler, memory.rows[slot], x[0])
            project(state.basis, x, scratch.search.code)
            neighbours.set_code(graph, node, scratch.search.code[0])
    proba = scratch.proba[: state.net.tally[0].classes]
    for line in range(recipe.lines if 0 < kept.labels <= REFITTED else 0):
        weights, covariance = state.linear.weights[line], state.linear.covariance[line]
        linear.reset(weights, covariance, recipe.line_prior)
        for age in range(kept.span - 1, -1, -1):
            slot = labelled_slot(memory, recipe, age)
            standardise(state.scaler, memory.rows[slot], x[0])
            label = memory.entries[slot].label
            linear.correct(weights, covariance, x[0], label, proba, scratch.work[0])
