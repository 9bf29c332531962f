"""What a learner's compiled loop is given."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from learners.kernels.arrays import Array, Floats
from learners.runs import Runs
from learners.tokens import Tokens


class Op(IntEnum):
    """What to do with a row."""

    EVENT = 0
    """Predict, maybe query, then learn the row unlabelled. It counts in the budget period."""
    LABEL = 1
    """Teach a late label for a row already seen, which is not counted twice."""
    PREDICT = 2
    """Predict only; nothing changes."""
    RETRACT = 6
    """Take back a label that was taught. A correction is this, and then a LABEL."""


# Plain integers for kernels. FIT is `partial_fit`: learn a new row, with its label if it has one.
EVENT, LABEL, PREDICT, FIT, RETRACT = 0, 1, 2, 3, 6
UNLABELLED = -1
STRETCH = 1024  # the most rows that a loop is given at once
NO_KEY = -(2**63)  # of a row whose label cannot be taken back
COUNTING_BITS = 45  # the part of a key that should count up; the bits above may say whose row it is

type Choice = Callable[[Array], Array]
"""Given rows' keys, whether each is meant."""


class Rows(NamedTuple):
    """One call's rows. Every array is C-contiguous and writeable, so a loop compiles once."""

    X: Floats
    """float32[n, D]: conditioned, never scaled. NaN and infinity mean missing. Read only."""
    tokens: Tokens
    edges: Array
    """Row i's tokens are `tokens.items[edges[i]:edges[i + 1]]`."""
    ops: Array
    """uint8[n]: an `Op`, or FIT."""
    targets: Array
    """int32[n]: the class of a LABEL, RETRACT or labelled FIT row, else UNLABELLED.

    Classes are numbered as they first appear, so a new one equals the count known so far.
    """
    keys: Array
    """int64[n]: the caller's identity of each row, which ties a label to its event."""
    weights: Floats
    """float32[n]: how much each row's label counts. It is 1 on average."""
    proba: Floats
    """float32[n, C], zeroed: the loop fills the classes known at each EVENT and PREDICT row.

    It has no rows in a call that has neither op.
    """
    queries: Array
    """Where the sampler writes the queries that it asks."""
    runs: Runs
    """What `learners.runs` knows of the labels before these."""

    def first(self, n: int) -> Rows:
        X, tokens, edges, ops, targets, keys, weights, proba, queries, runs = self
        return Rows(
            X[:n], tokens, edges, ops[:n], targets[:n], keys[:n], weights[:n], proba[:n], queries,
            runs,
        )  # fmt: skip


class Shape(NamedTuple):
    """What the rows hold."""

    features: int
    columns: int = 0
    """That tokens come from."""
    symbolic: bool = False
    """Some columns hold more than numbers."""
    embedded: bool = False
    """Some features are a text's embedding."""
    coded: bool = False
    """Some numbers are whole, and may well be codes."""
    prose: bool = False
    """Some column holds free text."""


class Change(NamedTuple):
    """From the next row on, a column's numbers are conditioned anew, or have another unit."""

    column: int
    feature: int | None
    """Its place in `X`, if it has one."""
    convert: Callable[[Floats], Floats]
    """From earlier values to what they would be now."""
    sample: Floats
    """Recent values, as they would be now, in ascending order."""
