"""Takes each model through its rows of a batch, and gathers the predictions and the queries."""

from base64 import b64encode

import numpy as np
import pyarrow as pa

from learners import Array, Op, Packed
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, LABEL, MAX_AHEAD, Output
from pipeline.stages.learn import renames
from pipeline.stages.learn.cache import LearnerCache
from pipeline.stages.learn.challenger import Challenger
from pipeline.stages.learn.models import Model, Models
from pipeline.stages.learn.open_queries import OPENING, Query
from pipeline.stages.learn.predictions import Turn, is_predicted, predictions
from pipeline.stages.learn.scoring import Scoring
from pipeline.stages.learn.snapshots import Snapshots
from pipeline.stages.learn.thresholds import NONE
from pipeline.stages.packing import Parts
from schemas import as_dicts


class Turns:
    def __init__(
        self,
        settings: Settings,
        models: Models,
        snapshots: Snapshots,
        challenger: Challenger | None,
        scoring: Scoring,
    ) -> None:
        self._settings, self._models, self._snapshots = settings, models, snapshots
        self._challenger, self._scoring = challenger, scoring
        roles = {settings.topic(role): role for role in settings.roles("features")}
        ends = ((where.split("/"), end) for where, end in settings.origin.history.items())
        self._history = {batches.home(roles[t], int(n)): end for (t, n), end in ends if t in roles}

    def take(self, rows: pa.RecordBatch, time: int, wall: int, output: Output) -> list[Query]:
        """Publishes the predictions, and returns the queries."""
        streams, codes = batches.distinct(rows["stream"])
        models = [self._models[stream] for stream in streams]
        renamed = {model.stream: model.life.renames for model in models if model.life.renames}
        rows, codes = renames.of_rows(batches.sort_by(rows, codes), renamed), np.sort(codes)
        ops, serials = rows["kind"].to_numpy().copy(), rows["serial"].to_numpy().copy()
        parts, predicted = Parts.of(rows["features"]), is_predicted(ops)
        labels, labels_before = rows["label"].drop_null().to_pylist(), _running(~predicted)
        history = self._is_history(rows, predicted)

        turns, challenges = [], []
        for code, start, stop in batches.groups(codes):
            own, span = labels[labels_before[start] : labels_before[stop]], slice(start, stop)
            model, given = models[code], (parts.packed(start, stop), ops[span], own, serials[span])
            if own and not model.life.paused:
                self._snapshots.before_labels(model, len(own), wall)
            unseen = serials[span][history[span]] if self._history else serials[:0]
            turns.append(_turn(model, model.learners, span, *given, unseen))
            if self._challenger:
                challenges.append(_turn(model, self._challenger.learners, span, *given, unseen))
            model.counts["predictions"] += stop - start - len(own) - len(unseen)
            if len(unseen):
                model.counts["history"] += len(unseen)
            if own and model.life.paused:
                model.counts["labels_paused"] += int(np.count_nonzero(ops[span] == LABEL))

        published = self._scoring.published
        if not predicted.any() and not self._settings.predictions.precision:
            return []
        records, opinions, classes, chosen = predictions(rows, turns, self._settings, published)
        if not len(records):
            return []
        since = min(int(records["timestamp"].to_numpy().max(initial=time)), wall + MAX_AHEAD)
        published.add(opinions, since)
        if self._challenger:
            self._challenger.note(rows, challenges, since)
        self._scoring.meet(classes)
        if (shown := ~history[predicted]).any():
            output.records.append(("predictions", batches.select(records, shown)))
            output.snapshots = {model.stream: model.life.snapshot for model in models}
        counts = iter(
            np.bincount(chosen[shown & (chosen != NONE)], minlength=len(classes)).tolist()
        )
        for turn in turns:
            for name, count in zip(turn.classes, counts, strict=False):
                turn.model.mix[str(name)] += count
        return _queries(turns, rows.select(["serial", "features"]), records, predicted, time)

    def _is_history(self, rows: pa.RecordBatch, predicted: Array) -> Array:
        """The events that were there before the pipeline, if those are not to be published."""
        found = np.zeros(len(rows), bool)
        if self._history:
            homes, offsets = (rows[n].fill_null(-1).to_numpy() for n in ("partition", "offset"))
            for partition, end in self._history.items():
                found |= predicted & (homes == partition) & (offsets < end)
        return found


def _turn(
    model: Model,
    learners: LearnerCache,
    span: slice,
    rows: Packed,
    ops: Array,
    labels: list[str],
    serials: Array,
    unseen: Array,
) -> Turn:
    """No query is asked about the events that are `unseen`."""
    active = learners[model.stream]
    if model.life.paused:
        active.skip(int(np.count_nonzero(ops == EVENT)))
        for serial in serials[~is_predicted(ops)].tolist():
            active.release(serial)
        ops, labels = np.full_like(ops, Op.PREDICT), []
    step = active.step(learners.aligned(model.stream, rows), ops, labels, serials, verbatim=True)
    if len(unseen):
        for query in [query for query in step.queries if query.key in unseen]:
            step.queries.remove(query)
            active.withdraw(query)
        if active.candidate is not None and active.candidate in unseen:
            active.release(active.candidate)
    about = active.classes, step, active.strategy, active.candidate
    learners.grew(model.stream, len(ops))
    return Turn(model, span.start, span.stop, *about)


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
