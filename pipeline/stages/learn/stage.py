"""Learn: each stream's model predicts an event, maybe asks about it, and learns its label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages import controls
from pipeline.stages.batch import ANSWER, LABEL, RETRACT, Batch, Output
from pipeline.stages.controls import Piece, Receipt
from pipeline.stages.learn.cache import Memory
from pipeline.stages.learn.challenger import Challenger
from pipeline.stages.learn.models import Models
from pipeline.stages.learn.open_queries import OPENING, Query
from pipeline.stages.learn.operations import Operations
from pipeline.stages.learn.querying import Querying
from pipeline.stages.learn.rationing import Rationing
from pipeline.stages.learn.scoring import Scoring
from pipeline.stages.learn.snapshots import Snapshots
from pipeline.stages.learn.turns import Turns
from pipeline.stages.store import Store


class Learn:
    """Owns the models of one samples partition."""

    def __init__(self, store: Store, settings: Settings, memory: Memory | None = None) -> None:
        """A worker's learn stages share one `memory`."""
        memory = memory or Memory(settings)
        self.models = models = Models(store, settings, memory)
        self.snapshots = Snapshots(store, settings, models)
        self._challenger = Challenger.of(store, settings, models, memory)
        self._settings, self._querying = settings, Querying(store, settings, self.models)
        self._rationing = Rationing(settings, self.models, self._querying.is_open)
        self._scoring = Scoring(store, models, self._challenger)
        parts = self.snapshots, self._challenger, self._querying, self._scoring
        self.operations = Operations(models, *parts)
        self._turns = Turns(settings, models, self.snapshots, self._challenger, self._scoring)

    def process(self, batch: Batch, journal: Sequence[Any] | None = None) -> Output:
        output, querying = Output(), self._querying
        self._begin(batch.header["wall"], batch.header["expired_before"])
        if "control" in batch.header:
            output.receipts.append(self._obey(batch.header))
        kinds = batch.rows["kind"].to_numpy()
        samples = batches.select(batch.rows, kinds != ANSWER)
        if self._settings.stored_layout is None:
            self._follow_widths(samples)

        labels = batches.select(batch.rows, (kinds == LABEL) | (kinds == RETRACT))
        answers, answered = querying.take_answers(batches.select(batch.rows, kinds == ANSWER))
        if answered:
            self._scoring.score_answers(answers, answered)
        streams = (query.stream for query in answered)
        samples = self._rationing.admit(querying.reconcile(samples), labels, streams)
        rows = batches.concat([answers, samples])
        asked: list[Query] = []
        if len(rows):
            asked = self._turns.take(rows, batch.header["time"], batch.header["wall"], output)
            output.began = batch.header["wall"] if output.records else None
        if journal is None:
            output.journal = asked
        else:
            asked = self._as_committed(asked, [Query(*query) for query in journal])
        querying.ask(asked)
        if len(labels):
            querying.close_labelled(labels)
            self._scoring.score_labels(labels, batch.header["wall"])
        querying.finish(output)
        return output

    def checkpoint(self) -> None:
        if self._challenger:
            self._challenger.checkpoint()
        for part in (self.models, self._querying, self._scoring):
            part.checkpoint()

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        return self.models.metrics(most) + self._scoring.metrics()

    def _begin(self, wall: int, expired_before: int) -> None:
        self._querying.begin(wall, expired_before)
        self.snapshots.expire(wall)
        self._scoring.published.expire(expired_before)
        if self._challenger:
            self._challenger.published.expire(expired_before)

    def _obey(self, header: dict[str, Any]) -> bytes:
        """Returns the receipt."""
        control, offset, piece = controls.control_in(header), header["offset"], Piece.of(header)
        changed = self.operations.apply(control, offset, piece, header["wall"])
        receipt = Receipt(of=offset, piece=piece.number, pieces=piece.total, models=changed)
        return receipt.model_dump_json().encode()

    def _follow_widths(self, samples: pa.RecordBatch) -> None:
        """A model starts again if its stream's first rows have outvoted the width that it took."""
        streams, codes = batches.distinct(samples["stream"])
        widths = np.zeros(len(streams), int)
        widths[codes] = batches.widths(samples)
        for stream, width in zip(streams, widths.tolist(), strict=True):
            if (model := self.models[stream]).width not in (None, width):
                self._querying.withdraw(stream)
                if self._challenger:
                    self._challenger.learners.drop(stream)
                model.learners.drop(stream)
                active, model.candidate = model.active, None
                budget = active.budget
                for _ in range(opened := model.counts["queries_opening"]):
                    active.spend(0, opening=True)
                for slot in range(min(model.counts["queries"] - opened, budget.queries)):
                    active.spend(slot * budget.period // budget.queries)

    def _as_committed(self, asked: list[Query], committed: list[Query]) -> list[Query]:
        """A replay keeps to the queries that were published, even if its scores differ."""
        made, wanted = ({(q.serial, q.position): q for q in group} for group in (asked, committed))
        for phantom in (query for key, query in made.items() if key not in wanted):
            self.models[phantom.stream].active.release(phantom.serial)
        for missed in (query for key, query in wanted.items() if key not in made):
            self.models[missed.stream].active.spend(missed.position, missed.strategy == OPENING)
        return committed
