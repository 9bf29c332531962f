"""A query's life: asked, then answered, labelled, expired or withdrawn, and learned only once."""

import numpy as np
import pyarrow as pa

from pipeline.settings import Queries
from pipeline.stages import batch as batches
from pipeline.stages.batch import ASKED, CLOSED, LABEL, Batch, Output
from pipeline.stages.learn.models import Models
from pipeline.stages.learn.open_queries import OpenQueries, Query
from pipeline.stages.store import Store
from schemas import Record


class Querying:
    """Each step of the learn stage lies between a `begin` and a `finish`."""

    def __init__(self, store: Store, settings: Queries, models: Models) -> None:
        self._store, self._settings, self._models = store, settings, models
        self._open = OpenQueries(store)
        self._answered: dict[int, int] = dict(store.get_json("answered", []))
        """Serials whose label may still come, each with the `since` of its event."""
        self._wall = 0
        self._asked: list[Query] = []
        self._closed: list[tuple[Query, str]] = []
        self._prune_at = 0

    def begin(self, wall: int, expired_before: int) -> None:
        self._wall, self._asked, self._closed = wall, [], []
        while self._open and self._open.oldest()[0] < wall:
            self._drop(self._open.oldest()[1], "expired")
        if len(self._answered) > self._prune_at:
            self._answered = {t: s for t, s in self._answered.items() if s >= expired_before}
            self._prune_at = 2 * len(self._answered)

    def take_answers(self, answers: pa.RecordBatch) -> pa.RecordBatch:
        """The first answer to each open query, as a labelled sample."""
        samples = []
        for answer in answers.to_pylist() if len(answers) else ():
            counts = self._models[answer["stream"]].counts
            if (serial := self._open.serial(answer["stream"], answer["id"])) is None:
                counts["answers_ignored"] += 1
                continue
            query = self._close(serial, "answered")
            counts["answers_right"] += answer["label"] == query.guess
            self._answered[serial] = query.since
            samples.append(
                answer | {"kind": LABEL, "serial": serial, "features": query.packed_features}
            )
        return batches.rows_of(samples)

    def without_answered(self, samples: pa.RecordBatch) -> pa.RecordBatch:
        """Leaves out the labels of events that an answer has already taught."""
        serials = samples["serial"].to_numpy()
        labelled = serials[samples["kind"].to_numpy() == LABEL].tolist()
        taught = [serial for serial in labelled if serial in self._answered]
        return samples.filter(~np.isin(serials, taught)) if taught else samples

    def ask(self, queries: list[Query]) -> None:
        for query in queries:
            if self._open.serial(query.stream, query.id) is not None:
                # Its id has been used again, so an answer could not say which event it is for.
                self._models[query.stream].active.release(query.serial)
                continue
            query = query._replace(
                asked_at=self._wall, expires_at=self._wall + self._settings.expiry
            )
            self._open.open(query)
            self._asked.append(query)
            self._models[query.stream].counts["queries"] += 1

    def close_labelled(self, labels: pa.RecordBatch) -> None:
        for serial in self._open.among(labels["serial"].to_numpy().tolist()):
            self._close(serial, "labelled")

    def withdraw(self, stream: str | None) -> None:
        for serial in self._open.of_stream(stream):
            self._drop(serial, "withdrawn")

    def finish(self, output: Output) -> None:
        """Publishes the step's queries and closures, and tells the join where answers belong."""
        while len(self._open) > self._settings.max_open:
            self._drop(self._open.oldest()[1], "withdrawn")
        if self._asked:
            output.records.append(("queries", Record.QUERY.batch(q.record() for q in self._asked)))
        if self._closed:
            ends = (q._asdict() | {"timestamp": self._wall, "reason": r} for q, r in self._closed)
            output.records.append(("closures", Record.CLOSURE.batch(ends)))
        changed = dict.fromkeys(
            (q.stream, q.id) for q in self._asked + [q for q, _ in self._closed]
        )
        if changed:
            streams, ids = zip(*changed, strict=True)
            kinds = [CLOSED if self._open.serial(*key) is None else ASKED for key in changed]
            rows = batches.make_rows(len(ids), kind=kinds, id=ids, stream=streams)
            output.arrivals += [Batch(rows=piece) for piece in batches.pieces(rows)]

    def checkpoint(self) -> None:
        self._store.put_json("answered", list(self._answered.items()))

    def _close(self, serial: int, reason: str) -> Query:
        query = self._open.close(serial)
        self._closed.append((query, reason))
        self._models[query.stream].counts[f"queries_{reason}"] += 1
        return query

    def _drop(self, serial: int, reason: str) -> None:
        """Closes a query that taught nothing, so its model must stop expecting an answer."""
        self._models[self._close(serial, reason).stream].active.release(serial)
