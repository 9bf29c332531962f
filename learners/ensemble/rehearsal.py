"""Keeping a class that has stopped coming: a few of its stored rows are taught again now and then.

That also stores them anew, so they outlast the ring. A rare class is never rehearsed merely for
being rare, which would inflate its probability.
"""

import numpy as np

from learners.ensemble.context import ABSENCE, Context, pause_for
from learners.kernels.arrays import floats
from learners.kernels.compiler import kernel
from learners.queries.sampler import QUERY
from learners.rows import Rows
from learners.runs import Runs
from learners.tokens import FEATURE, TOKEN, Tokens

REHEARSE = 4  # an op that only this engine knows
OVERDUE = 48.0  # labels that a class's share promised, and that did not come
INTERVAL = 64  # labels
ROWS_A_CLASS, MOST_ROWS = 3, 16


@kernel
def note_label(context: Context, label: int) -> None:
    clock, overdue = context.clock[0], context.overdue
    overdue[label] = 0
    for c in range(clock.classes if clock.labels % INTERVAL == 0 else 0):
        if overdue[c] > OVERDUE:
            pause_for(context, ABSENCE)
        overdue[c] += INTERVAL * context.shares[c]


def rows_of_absent_classes(context: Context, runs: Runs) -> Rows:
    """The oldest of each. If there are too many, the classes take turns."""
    memory, turn = context.memory, context.clock["labels"][0] // INTERVAL
    entries = memory.entries[: memory.tally["size"][0]]
    awake = np.flatnonzero((~context.dormant & (context.weights > 0))[: len(entries)])
    oldest = awake[entries["born"][awake].argsort()]
    absent = np.flatnonzero(context.overdue > OVERDUE + INTERVAL * context.shares)
    labels, each = entries["label"][oldest], min(ROWS_A_CLASS, MOST_ROWS // max(len(absent), 1))
    chosen = np.roll(absent, -turn * MOST_ROWS)[:MOST_ROWS]
    slots = np.concatenate([oldest[:0], *(oldest[labels == c][: each or 1] for c in chosen)])
    context.dormant[slots] = True  # their copies take over
    n = len(slots)
    return Rows(
        X=memory.rows[slots],
        tokens=Tokens(np.zeros(0, TOKEN), np.zeros(0, FEATURE)),
        edges=np.zeros(n + 1, np.int64),
        ops=np.full(n, REHEARSE, np.uint8),
        targets=entries["label"][slots].astype(np.int32),
        keys=context.keys[slots],
        weights=context.weights[slots],
        proba=floats(0, 0),
        queries=np.zeros(0, QUERY),
        runs=runs,
    )
