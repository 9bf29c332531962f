"""Scores what was published, as labels and answers come and are corrected."""

from typing import Any

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.stages import batch as batches
from pipeline.stages.batch import LABEL
from pipeline.stages.learn import renames
from pipeline.stages.learn.challenger import Challenger
from pipeline.stages.learn.models import Models
from pipeline.stages.learn.open_queries import Query
from pipeline.stages.learn.opinions import class_numbers, opinions_of
from pipeline.stages.learn.published import Published
from pipeline.stages.learn.scorecard import Scorecard
from pipeline.stages.store import Store


class Scoring:
    """Answers are kept apart from labels, since their events were chosen for being hard."""

    def __init__(self, store: Store, models: Models, challenger: Challenger | None) -> None:
        self.published, self._models, self._challenger = Published(store), models, challenger
        self._labels, self._answers = Scorecard(store, "labels"), Scorecard(store, "answers")

    def meet(self, classes: list[str]) -> None:
        """Those that have been predicted."""
        self._labels.meet(classes)

    def rename(self, old: str, new: str) -> None:
        self._labels.rename(old, new)
        self._answers.rename(old, new)

    def score_labels(self, labels: pa.RecordBatch, wall: int) -> None:
        opinions = self.published.find(labels["serial"].to_numpy())
        right, signs = self._add(self._labels, opinions, labels)
        streams, codes = batches.distinct(labels["stream"])
        rights, totals = (
            np.bincount(codes, n).astype(int).tolist() for n in (right * signs, signs)
        )
        for stream, hits, total in zip(streams, rights, totals, strict=True):
            self._models[stream].score(hits, total, wall)

    def score_answers(self, answers: pa.RecordBatch, queries: list[Query]) -> None:
        classes = [name for query in queries for name in query.probabilities]
        edges = np.cumsum([0, *(len(query.probabilities) for query in queries)])
        shares = np.array([share for query in queries for share in query.probabilities.values()])
        opinions = opinions_of(edges, class_numbers(classes), shares)
        opinions["guess"] = class_numbers([query.guess for query in queries])
        self._answers.meet(classes)
        self._add(self._answers, opinions, answers)

    def checkpoint(self) -> None:
        for part in (self.published, self._labels, self._answers):
            part.checkpoint()

    def metrics(self) -> list[dict[str, Any]]:
        if not (self._labels.changed or self._answers.changed):
            return []
        self._labels.changed = self._answers.changed = False
        values = self._labels.values() | self._answers.values()
        return [{"source": "scores", "name": None, "values": values, "classes": {}}]

    def _add(self, card: Scorecard, opinions: Array, rows: pa.RecordBatch) -> tuple[Array, Array]:
        """Returns whether each guess was right, and -1 for a retraction or else 1."""
        if renamed := self._models.renames(rows):
            rows = renames.of_rows(rows, renamed)
            renames.amend(opinions, rows, renamed)
        names, codes = batches.distinct(rows["label"])
        truths = class_numbers(names)[codes]
        signs = np.where(rows["kind"].to_numpy() == LABEL, 1.0, -1)
        card.meet(names)
        card.add(opinions, truths, signs)
        if self._challenger:
            self._challenger.compare(card.basis, rows, opinions, signs)
        return opinions["guess"] == truths, signs
