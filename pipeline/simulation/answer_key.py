"""What the annotator says about a table's rows, and when."""

from dataclasses import dataclass

import numpy as np

from learners import OPENING_SLOT, Array, Budget
from pipeline.settings import Queries
from pipeline.simulation.metrics import NONE
from pipeline.stages.batch import FOREVER


@dataclass(frozen=True)
class Annotating:
    delay: int = 0
    """Rows from the end of a query's slot to its answer."""
    error: float = 0.0
    """The probability that an answer is another class, drawn from those seen so far."""


class AnswerKey:
    """Answers are due when a slot has ended, so the stages can take a whole slot in one step."""

    def __init__(self, annotating: Annotating, queries: Queries, seed: int) -> None:
        self._annotating, self._budget = annotating, queries.budget
        self._opening_end = queries.opening * OPENING_SLOT
        self._random = np.random.default_rng([seed, 2])
        self._start = self._classes_seen = 0
        self._rows = np.zeros((0, 2), np.int32)  # the chunk's truths, and the answers for them
        self._held: dict[int, Array] = {}

    def read(self, truth: Array, candidate: int | None) -> None:
        """Moves on to the next chunk. Of earlier rows, only the candidate can still be asked."""
        if not (self._budget.queries or self._opening_end):
            return
        self._held = {} if candidate is None else {candidate: self._recall(candidate)}
        self._start += len(self._rows)
        seen = np.maximum.accumulate(np.maximum(truth + 1, max(self._classes_seen, 1)))
        draws, choice = self._random.random((len(truth), 2)).T
        other = (truth + 1 + (choice * (seen - 1)).astype(int)) % seen
        errs = (draws < self._annotating.error) & (truth != NONE)
        self._rows = np.column_stack((truth, np.where(errs, other, truth)))
        self._classes_seen = int(seen[-1])

    def look_up(self, rows: list[int], asked: int) -> Array:
        """The rows' true classes, their answers, and when those are due if `asked` no sooner."""
        return np.array([(*self._recall(row), self._due(max(row, asked))) for row in rows]).T

    def next_round(self, row: int) -> int:
        """The first row after this one that an answer may have to come before."""
        return self._due(max(row - self._annotating.delay, 0))

    def _recall(self, row: int) -> Array:
        known: Array = self._held[row] if row < self._start else self._rows[row - self._start]
        return known

    def _due(self, row: int) -> int:
        end = self._budget.slot(row)[1] if self._budget.queries else FOREVER
        if row < self._opening_end:
            end = min(end, Budget(1, OPENING_SLOT).slot(row)[1])
        return end + self._annotating.delay
