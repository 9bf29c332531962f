"""What the heads do with one row: give their opinions, be judged by its label, and learn it."""

import math

from learners.compiled import Floats
from learners.parsnet import blend, clusters, drift, linear, neighbours, network
from learners.parsnet.arithmetic import copy, inlined_kernel, largest, softmax
from learners.parsnet.blend import CLUSTERS, NEIGHBOURS, NETWORK, SLOW_LINE
from learners.parsnet.memory import labelled_slot, remember
from learners.parsnet.network import AVERAGE, WEIGHTS
from learners.parsnet.standardise import standardise
from learners.parsnet.state import BATCH_ROWS, Scratch, State
from learners.parsnet.subspace import project

LONGEST_GAP = 1000  # rows between labels; a longer wait counts as no more drift


@inlined_kernel
def place(state: State, scratch: Scratch, row: Floats) -> float:
    """Scale and code a row. Returns the share of its energy that the code holds."""
    standardise(state.scaler, row, scratch.x[0])
    return project(state.basis, scratch.x, scratch.search.code)


@inlined_kernel
def consult(state: State, scratch: Scratch) -> None:
    """Every head's opinion of the row just placed and searched for, and the probabilities."""
    recipe, net, opinions, x = state.recipe[0], state.net, scratch.opinions, scratch.x[0]
    classes, hidden = net.tally[0].classes, scratch.batch.hidden
    plane = WEIGHTS if recipe.published else AVERAGE
    network.encode(net, plane, recipe, scratch.x, hidden)
    network.classify(net, plane, hidden[0], opinions[NETWORK])
    neighbours.vote(state.graph, scratch.search, opinions[NEIGHBOURS], classes)
    for line in range(recipe.lines):
        linear.score(state.linear.weights[line], x, opinions[SLOW_LINE + line], classes)
    if recipe.tracks:
        clusters.log_density(state.clusters, clusters.MEAN, x, opinions[CLUSTERS], classes)

    if recipe.published or state.clusters.tally[0].alone:
        copy(opinions[NETWORK if recipe.published else CLUSTERS], scratch.proba, classes)
        softmax(scratch.proba, classes)
    else:
        blend.mix(state.blend, blend.IN_USE, opinions, scratch.proba, classes)


@inlined_kernel
def store(state: State, scratch: Scratch, row: Floats, label: int) -> None:
    """Keep the row just searched for: as a neighbour, and for replay if it is labelled."""
    recipe, born = state.recipe[0], state.memory.tally[0].stored
    node = remember(state.memory, recipe, row, label) % recipe.reach
    neighbours.link(state.graph, scratch.search, node, label, born)


@inlined_kernel
def audit(state: State, scratch: Scratch, label: int, recalled: bool) -> None:
    """Judge the opinions by a label that no head has learned. On a drift, forget the old labels."""
    recipe, watch, kept = state.recipe[0], state.watch[0], state.memory.tally[0]
    proba = scratch.proba[: state.net.tally[0].classes]
    suspicion = 0.0 if recalled else min(3 * drift.persistence(watch), 1.0)
    blend.reweigh(state.blend, recipe, scratch.opinions, proba, label, suspicion, scratch.work)
    wrong = largest(proba, len(proba)) != label
    if recipe.tracks:
        clusters.teach(state.clusters, scratch.x[0], label, wrong, proba)
    since = drift.labels_since_drift(watch, recipe, wrong)
    if 0 < since < kept.span:
        kept.span = since
        oldest = labelled_slot(state.memory, recipe, since - 1)
        neighbours.forget(state.graph, state.memory.entries[oldest].born)


@inlined_kernel
def teach(state: State, scratch: Scratch, label: int) -> None:
    """Give the label of the row just placed to the linear heads, and book the network's replay."""
    recipe, clock = state.recipe[0], state.clock[0]
    classes, x = state.net.tally[0].classes, scratch.x[0]
    drift.note_label(state.watch[0], state.shares[:classes], label)
    gap = min(clock.rows - clock.last_label, LONGEST_GAP)
    for line in range(recipe.lines):
        weights, covariance = state.linear.weights[line], state.linear.covariance[line]
        wander = gap * recipe.line_prior * (recipe.fast_drift if line else recipe.slow_drift)
        linear.loosen(covariance, wander, recipe.line_prior)
        linear.correct(weights, covariance, x, label, scratch.proba[:classes], scratch.work[0])

    clock.untrained += 1
    if recipe.keeps_rows:
        few = recipe.early_replay / math.sqrt(state.memory.tally[0].span)
        clock.credit += min(max(recipe.replay * max(gap, 1), few), recipe.most_replay)
    else:
        clock.credit = BATCH_ROWS
        scratch.batch.targets[0] = label
        copy(x, scratch.batch.x[0], len(x))
