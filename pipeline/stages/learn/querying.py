"""A query's life: asked, then answered, labelled, expired or withdrawn. An answer may change."""

from collections.abc import Container
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from learners import class_key
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import ASKED, CLOSED, LABEL, RETRACT, Batch, Output
from pipeline.stages.layouts import Layouts
from pipeline.stages.learn.models import Models
from pipeline.stages.learn.open_queries import OPENING, OpenQueries, Query
from pipeline.stages.learn.renames import current
from pipeline.stages.store import Store
from schemas import Record


class Taught(NamedTuple):
    """An answer that has been learned, for an event whose label may still come."""

    since: int
    answer: str | None = None
    """Unless an earlier release took it."""


class Querying:
    """Each step of the learn stage lies between a `begin` and a `finish`."""

    def __init__(self, store: Store, settings: Settings, models: Models) -> None:
        self._store, self._settings, self._models = store, settings.queries, models
        self._silence = settings.labels.silence and class_key(settings.labels.silence)
        self._open, self._answered = OpenQueries(store, "query"), OpenQueries(store, "closed")
        """The second are those whose answer may still be corrected."""
        self._taught = {serial: Taught(*rest) for serial, *rest in store.get_json("answered", [])}
        self._layouts, self._wall = Layouts(settings), 0
        self._asked: list[Query] = []
        self._closed: list[tuple[Query, str]] = []
        self._settled: list[Query] = []
        self._prune_at = 0

    def begin(self, wall: int, expired_before: int) -> None:
        self._wall, self._asked, self._closed, self._settled = wall, [], [], []
        while self._open and self._open.oldest()[0] < wall:
            self._drop(self._open.oldest()[1], "expired")
        while self._answered and self._answered.oldest()[0] < wall:
            self._settle(self._answered.oldest()[1])
        if len(self._taught) > self._prune_at:
            self._taught = {n: t for n, t in self._taught.items() if t.since >= expired_before}
            self._prune_at = 2 * len(self._taught)

    def is_open(self, serial: int) -> bool:
        return serial in self._open

    def take_answers(self, answers: pa.RecordBatch) -> tuple[pa.RecordBatch, list[Query]]:
        """The samples that these answers teach or retract, and the query of each."""
        samples, queries = list[dict[str, Any]](), list[Query]()
        for answer in answers.to_pylist() if len(answers) else ():
            model, label = self._models[answer["stream"]], answer["label"]
            if (query := self._query_for(answer)) is None:
                model.counts["answers_ignored"] += 1
                continue
            self._answered.open(query._replace(answer=label, answered_at=answer["timestamp"]))
            if label == query.answer:
                model.counts["answers_ignored"] += 1
                continue
            self._taught[query.serial] = Taught(query.since, label)
            about = answer | {"serial": query.serial, "features": query.packed_features}
            now = partial(current, model.life.renames)
            if query.answer is not None:
                model.counts["answers_corrected"] += 1
                model.counts["answers_right"] -= now(query.answer) == now(query.guess)
                samples.append(about | {"kind": RETRACT, "label": query.answer})
            elif model.positives:
                model.positives.hear_answer(label)
            model.counts["answers_right"] += now(label) == now(query.guess)
            samples.append(about | {"kind": LABEL})
            queries += [query] * (len(samples) - len(queries))
        return batches.rows_of(samples), queries

    def reconcile(self, samples: pa.RecordBatch) -> pa.RecordBatch:
        """A label that repeats an answer is left out, and one that differs replaces it.

        Silence replaces none: somebody has looked at that event.
        """
        serials, labelled = samples["serial"].to_numpy(), samples["label"].is_valid()
        at = (
            np.flatnonzero(labelled.to_numpy(zero_copy_only=False)) if self._taught else serials[:0]
        )
        left_out, retracted = [], {}
        for row, serial in zip(at.tolist(), serials[at].tolist(), strict=True):
            if serial not in self._taught:
                continue
            answer, label = self._taught[serial].answer, samples["label"][row].as_py()
            is_retraction = samples["kind"][row].as_py() == RETRACT
            if answer is None or is_retraction or class_key(label) == self._silence:
                left_out.append(row)
                continue
            del self._taught[serial]
            if serial in self._answered:
                self._settle(serial)
            if label == answer:
                left_out.append(row)
            else:
                retracted[row] = answer
        if not (left_out or retracted):
            return samples
        kept, at = np.delete(np.arange(len(samples)), left_out), np.array(list(retracted), int)
        answers = pa.array(retracted.values(), pa.string())
        return batches.with_retractions(samples, kept, at, answers)

    def ask(self, queries: list[Query]) -> None:
        for query in queries:
            if self._open.serial(query.stream, query.id) is not None:
                # Its id has been used again, so an answer could not say which event it is for.
                self._models[query.stream].active.release(query.serial)
                continue
            if (earlier := self._answered.serial(query.stream, query.id)) is not None:
                self._settle(earlier)
            query = query._replace(
                asked_at=self._wall, expires_at=self._wall + self._settings.expiry
            )
            self._open.open(query)
            self._asked.append(query)
            counts = self._models[query.stream].counts
            counts["queries"] += 1
            if query.strategy == OPENING:
                counts["queries_opening"] += 1

    def close_labelled(self, labels: pa.RecordBatch) -> None:
        for serial in self._open.among(labels["serial"].to_numpy().tolist()):
            self._close(serial, "labelled")

    def withdraw(self, stream: str | None, ids: Container[str] | None = None) -> None:
        for serial in self._open.of_stream(stream, ids):
            self._drop(serial, "withdrawn")
        for serial in self._answered.of_stream(stream, ids):
            self._settle(serial)

    def finish(self, output: Output) -> None:
        """Publishes the step's queries and closures, and tells the join where answers belong."""
        while len(self._open) > self._settings.max_open:
            self._drop(self._open.oldest()[1], "withdrawn")
        while len(self._answered) > self._settings.max_open:
            self._settle(self._answered.oldest()[1])
        if self._asked:
            output.records.append(
                ("queries", Record.QUERY.batch(q.record(self._layouts) for q in self._asked))
            )
        if self._closed:
            ends = (q._asdict() | {"timestamp": self._wall, "reason": r} for q, r in self._closed)
            output.records.append(("closures", Record.CLOSURE.batch(ends)))
        ended = [query for query, reason in self._closed if reason != "answered"]
        changed = dict.fromkeys((q.stream, q.id) for q in self._asked + ended + self._settled)
        if changed:
            streams, ids = zip(*changed, strict=True)
            kinds = [ASKED if self._takes_answers(*key) else CLOSED for key in changed]
            rows = batches.make_rows(len(ids), kind=kinds, id=ids, stream=streams)
            output.arrivals += [Batch(rows=piece) for piece in batches.pieces(rows)]

    def checkpoint(self) -> None:
        self._store.put_json("answered", [(n, *taught) for n, taught in self._taught.items()])

    def _query_for(self, answer: dict[str, Any]) -> Query | None:
        """Takes out the query that this is the first answer to, or a later one than it has."""
        key = answer["stream"], answer["id"]
        if (serial := self._open.serial(*key)) is not None:
            until = self._wall + self._settings.correction_window
            return self._close(serial, "answered")._replace(expires_at=until)
        serial = self._answered.serial(*key)
        if serial is None or answer["timestamp"] < self._answered[serial].answered_at:
            return None
        return self._answered.close(serial)

    def _takes_answers(self, stream: str | None, id_: str) -> bool:
        return any(some.serial(stream, id_) is not None for some in (self._open, self._answered))

    def _close(self, serial: int, reason: str) -> Query:
        query = self._open.close(serial)
        self._closed.append((query, reason))
        self._models[query.stream].counts[f"queries_{reason}"] += 1
        return query

    def _drop(self, serial: int, reason: str) -> None:
        """Closes a query that taught nothing, so its model must stop expecting an answer."""
        self._models[self._close(serial, reason).stream].active.release(serial)

    def _settle(self, serial: int) -> None:
        """Its answer is now final."""
        self._settled.append(self._answered.close(serial))
