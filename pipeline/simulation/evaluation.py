"""Test-then-train on a table: its rows as a stream whose clock ticks once a row."""

from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from learners import leaking_columns
from pipeline.limits import MAX_FEATURES
from pipeline.records.mapped import event_columns
from pipeline.settings import Settings
from pipeline.simulation import hold_out
from pipeline.simulation.annotator import Annotator
from pipeline.simulation.answer_key import Annotating, AnswerKey
from pipeline.simulation.delays import Delays
from pipeline.simulation.labelling import MAX_DELAY, Labeller, Labelling, Pending
from pipeline.simulation.metrics import NONE
from pipeline.simulation.trial import Result, Trial, Watcher
from pipeline.tables import Chunk, Table, selection
from schemas import Record

LEAK_ROWS, LEAK_CELLS = 20_000, 1_000_000  # how much of a table is searched for leaks


@dataclass
class Simulation:
    """A table, and the conditions under which every learner meets it."""

    table: Table
    labelling: Labelling = field(default_factory=Labelling)
    annotating: Annotating = field(default_factory=Annotating)
    limit: int | None = None
    """Stream no more than this many rows."""
    shuffle: bool = False
    hold_out: Table | int | None = None
    """Rows for the final model to predict: another table, or so many of this one's last."""

    def __post_init__(self) -> None:
        if (width := len(self.table.features)) > MAX_FEATURES:
            raise ValueError(f"{width:,} features are over the limit of {MAX_FEATURES:,}")
        self._end: int | None = None
        if isinstance(self.hold_out, int):
            self._end = self.table.count() - self.hold_out
            if self._end < 1:
                raise ValueError(f"holding out {self.hold_out:,} rows leaves none to learn from")

    @property
    def rows(self) -> int | None:
        """How many will be streamed, as far as is known."""
        return min(filter(None, (self._end, self.table.rows, self.limit)), default=None)

    def leaks(self) -> dict[str, str]:
        """The columns that give the label away in the first rows, and how each does."""
        rows = min(
            LEAK_ROWS, LEAK_CELLS // max(len(self.table.features), 1), self.rows or LEAK_ROWS
        )
        head = Chunk.joined(list(selection.between(self.table, 0, rows)))
        return leaking_columns(head.events, self.table.features, head.labels)

    def run(self, settings: Settings, window: int | None, watcher: Watcher) -> Result:
        """`window` is in rows; by default it is long enough for every label."""
        length = self._longest_delay if window is None else window
        join = replace(settings.join, window=length, grace=0, max_label_lag=0)
        result = Result(replace(settings, join=join), Delays.in_rows())
        result.window = "" if window is None else result.delays.spell(window)
        stream = _Stream(self, Trial(result, watcher))
        for chunk in self._streamed(settings.learner.seed):
            stream.play(chunk)
        stream.end()
        if self.hold_out is not None:
            hold_out.score(stream.trial, self._held_out())
        if isinstance(self.hold_out, Table):
            hold_out.require_shared_class(result, self.table.path, self.hold_out.path)
        return stream.trial.finish()

    @cached_property
    def _longest_delay(self) -> int:
        longest = self.labelling.delay[1]
        for chunk in self.table:
            if chunk.delays is None:
                break
            longest = int(np.ceil(chunk.delays[chunk.delays <= MAX_DELAY].max(initial=longest)))
        return longest + self.labelling.batch

    def _streamed(self, seed: int) -> Iterable[Chunk]:
        if not self.shuffle:
            return selection.between(self.table, 0, self.rows)
        rows = selection.between(self.table, 0, self._end)
        return selection.sample(rows, self.rows or self.table.count(), seed)

    def _held_out(self) -> Iterable[Chunk]:
        if isinstance(self.hold_out, Table):
            return self.hold_out
        return selection.between(self.table, self._end or 0, None)


class _Stream:
    """Plays chunks to a trial, with the labels and answers that fall due among their rows."""

    def __init__(self, simulation: Simulation, trial: Trial) -> None:
        self.trial, self._result = trial, trial.result
        labelling, settings = simulation.labelling, trial.result.settings
        seed = settings.learner.seed
        self._labeller, self._pending = Labeller(labelling, seed), Pending()
        self._annotator = Annotator()
        self._key = AnswerKey(simulation.annotating, settings.queries, seed)
        self._unscored = max(labelling.warm_up, labelling.batch if labelling.batch > 1 else 0)
        self._fed = 0

    def play(self, chunk: Chunk) -> None:
        first, result = self._fed, self._result
        rows = np.arange(first, first + len(chunk))
        ids = pa.array(rows).cast(pa.string())
        events = Record.FEATURE.columns(id=ids, timestamp=rows, **event_columns(chunk.events))
        truth = result.truth(chunk.labels)
        if len(result.classes.names) > (limit := result.settings.learner.max_classes):
            raise ValueError(f"there are over {limit} classes: is the target a measurement?")
        self._key.read(truth, self.trial.candidate)
        self._send_labels(chunk, ids, first)

        scored = np.where(rows < self._unscored, NONE, truth)
        while self._fed < (end := first + len(chunk)):
            own = slice(self._fed - first, min(end, self.trial.next_look) - first)
            self.trial.score(self._predict(events[own]), scored[own])

    def _predict(self, events: pa.RecordBatch) -> pa.RecordBatch:
        """Feeds events in steps that end where an answer may be due."""
        predictions = []
        while len(events):
            start = self._fed
            step = events[: min(self._key.next_round(start) - start, len(events))]
            events, self._fed = events[len(step) :], start + len(step)
            labels, answers = self._pending.take(self._fed - 1), self._annotator.answers(start)
            inputs = {"features": step, "labels": labels, "answers": answers}
            for role, batch in self.trial.feed(inputs, wall=self._fed):
                if role == "predictions":
                    predictions.append(batch)
                else:
                    self._ask(batch, start)
            if refused := self._result.refused:
                raise ValueError(f"a row was refused: {next(iter(refused))}")
        return pa.concat_batches(predictions)

    def _ask(self, queries: pa.RecordBatch, start: int) -> None:
        truth, answers, due = self._key.look_up(queries["timestamp"].to_pylist(), start)
        names = self._result.classes.names
        labels = [None if answer == NONE else names[answer] for answer in answers]
        self._annotator.ask(queries, pa.array(labels, pa.string()), due)
        self.trial.score_queries(queries, truth)

    def end(self) -> None:
        """The last slot's answer still counts. Whatever is due later is never learned."""
        self.trial.feed({"answers": self._annotator.answers(self._fed)}, wall=self._fed)

    def _send_labels(self, chunk: Chunk, ids: pa.Array, first: int) -> None:
        at, delays = self._labeller.draw(chunk)
        assert chunk.labels is not None
        due, labels = first + at + delays, chunk.labels.take(at)
        self._pending.add(Record.LABEL.columns(id=ids.take(at), timestamp=due, label=labels))
        self._result.delays.add(delays)
