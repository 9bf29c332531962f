"""Learn: each stream's model predicts an event, maybe asks about it, and learns its label."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import ANSWER, LABEL, MAX_AHEAD, RETRACT, Batch, Output
from pipeline.stages.learn.cache import Memory
from pipeline.stages.learn.models import Models
from pipeline.stages.learn.open_queries import OPENING, Query
from pipeline.stages.learn.predictions import Turn, is_predicted, predictions
from pipeline.stages.learn.querying import Querying
from pipeline.stages.learn.rationing import Rationing
from pipeline.stages.learn.scoring import Scoring
from pipeline.stages.packing import Parts
from pipeline.stages.store import Store
from schemas import as_dicts


class Learn:
    """Owns the models of one samples partition."""

    def __init__(self, store: Store, settings: Settings, memory: Memory | None = None) -> None:
        """A worker's learn stages share one `memory`."""
        self.models = Models(store, settings, memory or Memory(settings))
        self._settings, self._querying = settings, Querying(store, settings, self.models)
        self._rationing = Rationing(settings, self.models, self._querying.is_open)
        self._scoring = Scoring(store, self.models)

    def process(self, batch: Batch, journal: Sequence[Any] | None = None) -> Output:
        output, querying = Output(), self._querying
        querying.begin(batch.header["wall"], batch.header["expired_before"])
        self._scoring.published.expire(batch.header["expired_before"])
        kinds = batch.rows["kind"].to_numpy()
        samples = batches.select(batch.rows, kinds != ANSWER)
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
            asked = self._run(rows, batch.header["time"], batch.header["wall"], output)
            output.began = batch.header["wall"] if output.records else None
        if journal is None:
            output.journal = asked
        else:
            asked = self._as_committed(asked, [Query(*query) for query in journal])
        querying.ask(asked)
        if len(labels):
            querying.close_labelled(labels)
            self._scoring.score_labels(labels)
        querying.finish(output)
        return output

    def checkpoint(self) -> None:
        for part in (self.models, self._querying, self._scoring):
            part.checkpoint()

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        return self.models.metrics(most) + self._scoring.metrics()

    def _follow_widths(self, samples: pa.RecordBatch) -> None:
        """A model starts again if its stream's first rows have outvoted the width that it took."""
        streams, codes = batches.distinct(samples["stream"])
        widths = np.zeros(len(streams), int)
        widths[codes] = batches.widths(samples)
        for stream, width in zip(streams, widths.tolist(), strict=True):
            if (model := self.models[stream]).width not in (None, width):
                self._querying.withdraw(stream)
                active, model.candidate = model.learners.start_again(stream), None
                budget = active.budget
                for _ in range(opened := model.counts["queries_opening"]):
                    active.spend(0, opening=True)
                for slot in range(min(model.counts["queries"] - opened, budget.queries)):
                    active.spend(slot * budget.period // budget.queries)

    def _run(self, rows: pa.RecordBatch, time: int, wall: int, output: Output) -> list[Query]:
        """Takes each model through its rows. Publishes the predictions, and returns the queries."""
        streams, codes = batches.distinct(rows["stream"])
        rows, codes = batches.sort_by(rows, codes), np.sort(codes)
        ops, serials = rows["kind"].to_numpy().copy(), rows["serial"].to_numpy().copy()
        parts, predicted = Parts.of(rows["features"]), is_predicted(ops)
        labels, labels_before = rows["label"].drop_null().to_pylist(), _running(~predicted)

        turns = []
        for code, start, stop in batches.groups(codes):
            own, span = labels[labels_before[start] : labels_before[stop]], slice(start, stop)
            active = (model := self.models[streams[code]]).active
            packed = parts.packed(start, stop)
            step = active.step(packed, ops[span], own, serials[span], verbatim=True)
            about = active.classes, step, active.strategy, active.candidate
            turns.append(Turn(model, start, stop, *about))
            model.counts["predictions"] += stop - start - len(own)
            model.learners.grew(model.stream, stop - start)

        published = self._scoring.published
        if not predicted.any() and not self._settings.predictions.precision:
            return []
        records, opinions, classes, mix = predictions(rows, turns, self._settings, published)
        if not len(records):
            return []
        output.records.append(("predictions", records))
        counts = iter(mix)
        for turn in turns:
            for name, count in zip(turn.classes, counts, strict=False):
                turn.model.mix[str(name)] += count
        since = int(records["timestamp"].to_numpy().max(initial=time))
        published.add(opinions, min(since, wall + MAX_AHEAD))
        self._scoring.meet(classes)
        return _queries(turns, rows.select(["serial", "features"]), records, predicted, time)

    def _as_committed(self, asked: list[Query], committed: list[Query]) -> list[Query]:
        """A replay keeps to the queries that were published, even if its scores differ."""
        made, wanted = ({(q.serial, q.position): q for q in group} for group in (asked, committed))
        for phantom in (query for key, query in made.items() if key not in wanted):
            self.models[phantom.stream].active.release(phantom.serial)
        for missed in (query for key, query in wanted.items() if key not in made):
            self.models[missed.stream].active.spend(missed.position, missed.strategy == OPENING)
        return committed


def _running(flags: Array) -> Array:
    """How many flags are set before each position, and at the end."""
    return np.concatenate(([0], flags.cumsum()))


def _queries(
    turns: list[Turn], rows: pa.RecordBatch, records: pa.RecordBatch, predicted: Array, time: int
) -> list[Query]:
    """The steps' queries, with their events' details. Each model keeps its candidate's."""
    models, candidates = [turn.model for turn in turns], [turn.candidate for turn in turns]
    events = {model.candidate.serial: model.candidate for model in models if model.candidate}
    wanted = {query.key for turn in turns for query in turn.step.queries}
    if wanted := wanted.union(serial for serial in candidates if serial is not None) - set(events):
        at = np.flatnonzero(np.isin(rows["serial"].to_numpy()[predicted], list(wanted)))
        found = rows.take(np.flatnonzero(predicted)[at]).to_pylist()
        for row, record in zip(found, as_dicts(records.take(at)), strict=True):
            events[row["serial"]] = Query(
                serial=row["serial"],
                features=b64encode(row["features"]).decode(),
                guess=record["label"],
                since=max(time, record["timestamp"]),
                **{n: record[n] for n in ("id", "stream", "timestamp", "probabilities", "fields")},
            )
    for model, serial in zip(models, candidates, strict=True):
        model.candidate = None if serial is None else events[serial]
    return [
        events[serial]._replace(
            position=position, score=score, strategy=OPENING if opening else turn.strategy
        )
        for turn in turns
        for serial, score, position, opening in turn.step.queries
    ]
