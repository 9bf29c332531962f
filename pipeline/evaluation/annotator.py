"""A simulated annotator for a table."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from learners import Budget
from learners.compiled import Array
from learners.gate import slot_edges
from pipeline.evaluation.metrics import NONE, Classes
from pipeline.stages.batch import FOREVER
from schemas import Record


@dataclass(frozen=True)
class Annotating:
    delay: int = 0
    """Rows from the end of a query's slot to its answer."""
    error: float = 0.0
    """The chance that an answer is another class, drawn from those seen so far."""


class Annotator:
    """Answers when a slot has ended, so the stages can take a whole slot in one step."""

    def __init__(self, annotating: Annotating, budget: Budget, classes: Classes, seed: int) -> None:
        self._annotating, self._budget, self._classes = annotating, budget, classes
        self._random = np.random.default_rng([seed, 2])
        self._start = self._classes_seen = 0
        self._rows = np.zeros((0, 2), np.int32)  # the chunk's truths, and the answers for them
        self._held: dict[int, Array] = {}
        self._answers: deque[tuple[int, int, int]] = deque()  # when due, the row, the class

    def read(self, truth: Array, candidate: int | None) -> None:
        """Moves on to the next chunk. Of earlier rows, only the candidate can still be asked."""
        if not self._budget.queries:
            return
        self._held = {} if candidate is None else {candidate: self._recall(candidate)}
        self._start += len(self._rows)
        seen = np.maximum.accumulate(np.maximum(truth + 1, max(self._classes_seen, 1)))
        luck, choice = self._random.random((len(truth), 2)).T
        other = (truth + 1 + (choice * (seen - 1)).astype(int)) % seen
        errs = (luck < self._annotating.error) & (truth != NONE)
        self._rows = np.column_stack((truth, np.where(errs, other, truth)))
        self._classes_seen = int(seen[-1])

    def next_round(self, row: int) -> int:
        """The first row after this one that an answer may have to come before."""
        if not self._budget.queries:
            return FOREVER
        delay = self._annotating.delay
        return self._slot_end(max(row - delay, 0)) + delay

    def ask(self, rows: Array) -> Array:
        """Takes queries about these rows, and returns their true classes."""
        truths = []
        for row in rows.tolist():
            truth, answer = self._recall(row)
            truths.append(truth)
            if answer != NONE:
                self._answers.append((self._slot_end(row) + self._annotating.delay, row, answer))
        return np.array(truths)

    def answers(self, before: int) -> pa.RecordBatch:
        """Those that are due before this row."""
        due = []
        while self._answers and self._answers[0][0] <= before:
            _, row, answer = self._answers.popleft()
            due.append({"id": str(row), "timestamp": before, "label": self._classes.names[answer]})
        return Record.LABEL.batch(due)

    def _recall(self, row: int) -> Array:
        known: Array = self._held[row] if row < self._start else self._rows[row - self._start]
        return known

    def _slot_end(self, row: int) -> int:
        return int(slot_edges(row, self._budget.queries, self._budget.period)[1])
