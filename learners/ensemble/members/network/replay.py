"""Training the network on labels: each new one once, and stored ones again and again."""

import math

from learners.ensemble import drift
from learners.ensemble.context import Context
from learners.ensemble.member import LONGEST_GAP, Lesson
from learners.ensemble.members.network import optimiser
from learners.ensemble.members.network.state import State
from learners.features.scaling import standardise
from learners.kernels.arrays import Array
from learners.kernels.compiler import inlined
from learners.kernels.random import corrupt, uniform
from learners.kernels.vectors import copy
from learners.parsnet.memory import labelled_slot
from learners.parsnet.model import BATCH_ROWS
from learners.parsnet.network import class_gradient

RECENCY = 0.3  # the share of draws that favour young rows
REDRAWS = 8
LEAST_EVENNESS = 0.1
AVERAGE_SPAN = 1000  # training rows that the predicting weights average over


@inlined
def learn_label(state: State, context: Context, lesson: Lesson) -> None:
    """A label earns some rows of replay, and each full batch of those is one step."""
    training, backlog, batch = state.hyperparameters[0], state.backlog[0], state.model.scratch
    memory, keeps_rows = context.memory, context.hyperparameters[0].keeps_rows
    backlog.untrained += 1
    if keeps_rows:
        few = training.early_replay / math.sqrt(memory.tally[0].span)
        gap = max(min(lesson.gap, LONGEST_GAP), 1)
        backlog.credit += min(max(training.replay * gap, few), training.most_replay)
    else:
        backlog.credit = BATCH_ROWS
        batch.targets[0], batch.weights[0] = lesson.label, lesson.weight
        copy(lesson.x, batch.x[0], len(lesson.x))
    while backlog.credit >= BATCH_ROWS:
        _step(state, context)
        backlog.untrained = 0
        backlog.credit -= BATCH_ROWS


@inlined
def _step(state: State, context: Context) -> None:
    """One step on the new labels and stored ones; with no rows kept, on the one in the batch."""
    model, training, memory = state.model, state.hyperparameters[0], context.memory
    values, batch, size = model.hyperparameters[0], model.scratch, model.net.tally[0]
    span, keeps_rows = memory.tally[0].span, context.hyperparameters[0].keeps_rows
    rows = BATCH_ROWS if keeps_rows else 1
    _weigh_classes(context, state.scratch)
    for i in range(rows):
        if keeps_rows:
            fresh = i < min(state.backlog[0].untrained, span)
            slot = (
                labelled_slot(memory, i) if fresh else _draw(context, model.random, state.scratch)
            )
            standardise(context.scaler, memory.rows[slot], batch.x[i])
            batch.targets[i], batch.weights[i] = memory.entries[slot].label, context.weights[slot]
        if values.slash:
            corrupt(model.random, batch.x[i], size.features, values.noise, training.masking)
    class_gradient(model.net, batch, rows)
    # The fewer and the noisier the labels, the smaller the weights should stay.
    decay = training.decay * context.detector[0].usual_error / (span + 50) if keeps_rows else 0.0
    optimiser.descend(model.net, batch.gradient, values.rate, decay)
    optimiser.average(model.net, max(rows / AVERAGE_SPAN, 4 / (4 + size.steps)))


@inlined
def _weigh_classes(context: Context, excess: Array) -> None:
    """Fill `excess`, which evens out the classes.

    Where labels come in runs, the past shares of the classes say little of the next run. So the
    longer the runs, the more evenly the classes are replayed.
    """
    classes, evenness = context.clock[0].classes, drift.persistence(context.detector[0])
    for c in range(classes):
        share = context.shares[c]
        excess[c] = 0 if evenness < LEAST_EVENNESS else (3 * classes * share) ** evenness


@inlined
def _draw(context: Context, random: Array, excess: Array) -> int:
    """The slot of a stored labelled row, drawn again if it is dormant or of a common class."""
    memory, evens = context.memory, drift.persistence(context.detector[0]) >= LEAST_EVENNESS
    oldest = float(memory.tally[0].span)
    for _ in range(REDRAWS):
        youth = uniform(random)
        age = oldest * (youth**3 if uniform(random) < RECENCY else youth)
        slot = labelled_slot(memory, int(age))
        if context.dormant[slot]:
            oldest = age
        elif not evens or uniform(random) * excess[memory.entries[slot].label] < 1:
            break
    return slot
