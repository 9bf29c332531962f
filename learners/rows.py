"""What a learner's compiled loop is given."""

from enum import IntEnum
from typing import NamedTuple

from learners.kernels.arrays import Array, Floats


class Op(IntEnum):
    """What to do with a row."""

    EVENT = 0
    """Predict, maybe query, then learn the row unlabelled. It counts in the budget period."""
    LABEL = 1
    """Teach a late label for a row already seen, which is not counted twice."""
    PREDICT = 2
    """Predict only; nothing changes."""


# Plain integers for kernels. FIT is `partial_fit`: learn a new row, with its label if it has one.
EVENT, LABEL, PREDICT, FIT = 0, 1, 2, 3
UNLABELLED = -1


class Rows(NamedTuple):
    """One call's rows. Every array is C-contiguous and writeable, so a loop compiles once."""

    X: Floats
    """float32[n, D]: raw or encoded, never scaled. NaN and infinity mean missing. Read only."""
    ops: Array
    """uint8[n]: EVENT, LABEL, PREDICT or FIT."""
    targets: Array
    """int32[n]: the class of a LABEL or labelled FIT row, else UNLABELLED.

    Classes are numbered as they first appear, so a new one equals the count known so far.
    """
    keys: Array
    """int64[n]: the caller's identity of each row, for the sampler."""
    proba: Floats
    """float32[n, C], zeroed: the loop fills the classes known at each EVENT and PREDICT row.

    It has no rows in a call that has neither op.
    """
    queries: Array
    """Where the sampler writes the queries that it asks."""

    def part(self, span: slice) -> Rows:
        """Some of the rows, writing to the same outputs."""
        X, ops, targets, keys, proba, queries = self
        return Rows(X[span], ops[span], targets[span], keys[span], proba[span], queries)
