"""Training the network on labels: each new one once, and stored ones again and again."""

from learners.compiled import Array
from learners.parsnet import drift, network
from learners.parsnet.arithmetic import inlined_kernel
from learners.parsnet.chance import corrupt, uniform
from learners.parsnet.memory import labelled_slot
from learners.parsnet.standardise import standardise
from learners.parsnet.state import BATCH_ROWS, Scratch, State

RECENCY = 0.3  # the share of draws that favour young rows
REDRAWS = 8
LEAST_EVENNESS = 0.1
AVERAGE_SPAN = 1000  # training rows that the predicting weights average over


@inlined_kernel
def rehearse(state: State, scratch: Scratch) -> None:
    """One step on the new labels and stored ones; with no rows kept, on the one in the batch."""
    recipe, clock, memory, batch = state.recipe[0], state.clock[0], state.memory, scratch.batch
    size, span = state.net.tally[0], memory.tally[0].span
    rows = BATCH_ROWS if recipe.keeps_rows else 1
    _weigh_classes(state, scratch.excess)
    for i in range(rows):
        if recipe.keeps_rows:
            fresh = i < min(clock.untrained, span)
            slot = labelled_slot(memory, recipe, i) if fresh else _draw(state, scratch.excess)
            standardise(state.scaler, memory.rows[slot], batch.x[i])
            batch.targets[i] = memory.entries[slot].label
        if recipe.slash:
            corrupt(state.dice, batch.x[i], size.features, recipe.noise, recipe.masking)
    network.class_gradient(state.net, recipe, batch, rows)
    # The fewer and the noisier the labels, the smaller the weights should stay.
    decay = recipe.decay * state.watch[0].usual_error / (span + 50) if recipe.keeps_rows else 0.0
    rate = recipe.rate if recipe.keeps_rows else recipe.lone_rate
    network.descend(state.net, recipe, batch.gradient, rate, decay)
    network.average(state.net, max(rows / AVERAGE_SPAN, 4 / (4 + size.steps)))
    clock.untrained = 0
    clock.credit -= BATCH_ROWS


@inlined_kernel
def _weigh_classes(state: State, excess: Array) -> None:
    """Fill `excess`, which evens out the classes.

    Where labels come in runs, the past shares of the classes say little of the next run. So the
    longer the runs, the more evenly the classes are replayed.
    """
    classes, evenness = state.net.tally[0].classes, drift.persistence(state.watch[0])
    for c in range(classes):
        excess[c] = 0 if evenness < LEAST_EVENNESS else (3 * classes * state.shares[c]) ** evenness


@inlined_kernel
def _draw(state: State, excess: Array) -> int:
    """The slot of a stored labelled row, drawn again if it is asleep or its class is too common."""
    recipe, memory = state.recipe[0], state.memory
    evens, oldest = drift.persistence(state.watch[0]) >= LEAST_EVENNESS, float(memory.tally[0].span)
    for _ in range(REDRAWS):
        youth = uniform(state.dice)
        age = oldest * (youth**3 if uniform(state.dice) < RECENCY else youth)
        slot = labelled_slot(memory, recipe, int(age))
        if len(state.basis) and not state.graph.nodes[slot].awake:
            oldest = age
        elif not evens or uniform(state.dice) * excess[memory.entries[slot].label] < 1:
            break
    return slot
