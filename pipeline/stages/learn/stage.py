"""Learn: each stream's model predicts an event, maybe asks about it, and learns its label."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import ANSWER, EVENT, LABEL, MAX_AHEAD, Batch, Output
from pipeline.stages.learn.cache import Memory
from pipeline.stages.learn.models import Model, Models
from pipeline.stages.learn.open_queries import Query
from pipeline.stages.learn.predictions import Turn, predictions
from pipeline.stages.learn.published import Published
from pipeline.stages.learn.querying import Querying
from pipeline.stages.packing import Parts
from pipeline.stages.store import Store
from schemas import as_dicts


class Learn:
    """Owns the models of one samples partition."""

    def __init__(self, store: Store, settings: Settings, memory: Memory | None = None) -> None:
        """A worker's learn stages share one `memory`."""
        self.models = Models(store, settings, memory or Memory(settings))
        self._querying = Querying(store, settings.queries, self.models)
        self._published = Published(store)

    def process(self, batch: Batch, journal: Sequence[Any] | None = None) -> Output:
        output, querying = Output(), self._querying
        querying.begin(batch.header["wall"], batch.header["expired_before"])
        self._published.expire(batch.header["expired_before"])
        kinds = batch.rows["kind"].to_numpy()
        samples = batches.select(batch.rows, kinds != ANSWER)
        self._follow_widths(samples)

        labels = batches.select(batch.rows, kinds == LABEL)
        answers = querying.take_answers(batches.select(batch.rows, kinds == ANSWER))
        rows = batches.concat([answers, querying.without_answered(samples)])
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
            self._score(labels)
        querying.finish(output)
        return output

    def checkpoint(self) -> None:
        for part in (self.models, self._querying, self._published):
            part.checkpoint()

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        return self.models.metrics(most)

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
                for slot in range(min(model.counts["queries"], budget.queries)):
                    active.spend(slot * budget.period // budget.queries)

    def _run(self, rows: pa.RecordBatch, time: int, wall: int, output: Output) -> list[Query]:
        """Takes each model through its rows. Publishes the predictions, and returns the queries."""
        streams, codes = batches.distinct(rows["stream"])
        rows, codes = batches.sort_by(rows, codes), np.sort(codes)
        ops, serials = rows["kind"].to_numpy().copy(), rows["serial"].to_numpy().copy()
        parts = Parts.of(rows["features"])
        labels, labels_before = rows["label"].drop_null().to_pylist(), _running(ops == LABEL)

        models, turns = [self.models[stream] for stream in streams], []
        for code, start, stop in batches.groups(codes):
            own = labels[labels_before[start] : labels_before[stop]]
            active = (model := models[code]).active
            step = active.step(parts.packed(start, stop), ops[start:stop], own, serials[start:stop])
            turns.append(Turn(start, stop, active.classes, step, active.strategy, active.candidate))
            model.counts["predictions"] += stop - start - len(own)
            model.learners.grew(model.stream, stop - start)

        predicted = ops != LABEL
        if not predicted.any():
            return []
        records, mix = predictions(rows, turns, predicted)
        output.records.append(("predictions", records))
        counts = iter(mix)
        for model, turn in zip(models, turns, strict=True):
            for name, count in zip(turn.classes, counts, strict=False):
                model.mix[str(name)] += count
        is_new = ops[predicted] == EVENT
        since = int(records["timestamp"].to_numpy().max(initial=time))
        guesses = batches.hashes(records["label"])
        self._published.add(
            serials[predicted][is_new], guesses[is_new], min(since, wall + MAX_AHEAD)
        )
        return _queries(
            models, turns, rows.select(["serial", "features"]), records, predicted, time
        )

    def _as_committed(self, asked: list[Query], committed: list[Query]) -> list[Query]:
        """A replay keeps to the queries that were published, even if its scores differ."""
        made, wanted = ({(q.serial, q.position): q for q in group} for group in (asked, committed))
        for phantom in (query for key, query in made.items() if key not in wanted):
            self.models[phantom.stream].active.release(phantom.serial)
        for missed in (query for key, query in wanted.items() if key not in made):
            self.models[missed.stream].active.spend(missed.position)
        return committed

    def _score(self, labels: pa.RecordBatch) -> None:
        truths = batches.hashes(labels["label"])
        right = self._published.were_right(labels["serial"].to_numpy(), truths)
        streams, codes = batches.distinct(labels["stream"])
        rights, totals = np.bincount(codes[right], minlength=len(streams)), np.bincount(codes)
        for stream, *figures in zip(streams, rights.tolist(), totals.tolist(), strict=True):
            self.models[stream].score(*figures)


def _running(flags: Array) -> Array:
    """How many flags are set before each position, and at the end."""
    return np.concatenate(([0], flags.cumsum()))


def _queries(
    models: list[Model],
    turns: list[Turn],
    rows: pa.RecordBatch,
    records: pa.RecordBatch,
    predicted: Array,
    time: int,
) -> list[Query]:
    """The steps' queries, with their events' details. Each model keeps its candidate's."""
    candidates = [turn.candidate for turn in turns]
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
        events[serial]._replace(position=position, score=score, strategy=turn.strategy)
        for turn in turns
        for serial, score, position in turn.step.queries
    ]
