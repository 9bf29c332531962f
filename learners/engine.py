"""What stands behind a learner once it has met a row: its state, and the loop over it."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from learners.kernels.arrays import Array, Record
from learners.kernels.compiler import kernel
from learners.rows import LABEL, RETRACT, Change, Choice, Rows, Shape
from learners.storage.parts import Part, Stored


class Engine(ABC):
    """It starts with no class, and small: a worker holds 1,000 models.

    Its state and its results must not depend on how the same rows are split into calls.
    """

    widens: ClassVar[bool] = False
    """If so, a column that first appears late adds to its features."""

    @abstractmethod
    def make_room(self, classes: int) -> None:
        """Make room for one more class, just before a `run` whose first row brings it to life."""

    def reshape(self, shape: Shape) -> None:  # noqa: B027
        """The coming rows have more columns."""

    @abstractmethod
    def convert(self, change: Change) -> None:
        """Bring what it holds of a column in line with the coming rows."""

    @abstractmethod
    def run(self, rows: Rows, sampler: Array) -> None:
        """Handle the rows in order, in a compiled loop that does this:

        for i in range(len(rows.ops)):
            op = rows.ops[i]
            if op == EVENT or op == PREDICT:
                ...  # fill rows.proba[i, :classes known so far]; PREDICT changes no state
            if op == EVENT:  # even in warm-up, and before any class is known
                hold, index = offer(sampler[0], rows.keys[i], score, rows.queries)
                if hold: ...  # note this row as the candidate
                if index >= 0: ...  # move the candidate's note to `index`, replacing any there
            if op == EVENT or op == FIT:
                ...  # learn a new row; only FIT may have rows.targets[i] != UNLABELLED
            if op == LABEL:
                index = settle(sampler[0], rows.keys[i])
                ...  # drop the note at that index or of the CANDIDATE; learn rows.targets[i]
            if op == RETRACT:
                ...  # unlearn rows.targets[i], as far as that can be done

        The score is a finite float64. `offer` and `settle` are in `learners.queries.sampler`. The
        types in `rows` and `sampler` never vary, so `pinned` can spare the loop's dispatch.
        """

    @abstractmethod
    def release(self, index: int) -> None:
        """Drop the note at this index or of the CANDIDATE, if any: no answer will come."""

    def recent_rows(self) -> Array:
        """Any that it keeps, or points that are like them."""
        return np.zeros((0, 0))

    def forget_rows(self, chosen: Choice | None) -> None:  # noqa: B027
        """Erase the stored rows that are chosen, or all. One that keeps no keys erases all."""

    @abstractmethod
    def parts(self) -> dict[str, Part]:
        """The whole state, uncopied, by the names that a model file gives its parts."""

    @abstractmethod
    def restore(self, stored: Stored, classes: int) -> None:
        """Take over a file's parts. Kernels check no bounds, so refuse any that could break one."""

    @abstractmethod
    def describe(self) -> dict[str, float]:
        """A few cheap figures about the model."""


@kernel
def is_new(op: int, clock: Record) -> bool:
    """Whether a row to learn is met for the first time.

    A late label's row is, if there have been more labels than rows.
    """
    return op != RETRACT and (op != LABEL or bool(clock.labels >= clock.rows))
