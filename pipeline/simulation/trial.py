"""One run of the stages under one choice of settings, and what it showed."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, ClassVar

import numpy as np
import pyarrow as pa

from learners import ActiveLearner, Array
from pipeline.settings import Settings
from pipeline.simulation.delays import Delays
from pipeline.simulation.metrics import NONE, Classes, Confusion, Probabilities, Scores, Tally
from pipeline.stages import batch as batches
from pipeline.stages.learn.models import Model
from pipeline.stages.local import LocalPipeline, Records, warm_up
from schemas import JsonCodec, Record

SIZE_POINTS = 128


@dataclass
class Result:
    settings: Settings
    delays: Delays
    window: str = ""
    """The join's window, as the user gave it."""
    strategy: str = ""
    classes: Classes = field(default_factory=Classes)
    scores: Scores = field(default_factory=Scores)
    queried: Confusion = field(default_factory=Confusion)
    """The queried rows alone. They were chosen for being hard, so they estimate nothing."""
    held_out: Confusion | None = None
    probabilities: Probabilities = field(default_factory=Probabilities)
    """Of the rows that `confusion` has."""
    rows: int = 0
    queries: int = 0
    opening: int = 0
    """Those of the queries that the opening allowance paid for."""
    answers: int = 0
    labels: int = 0
    """Labels and answers that were learned."""
    doubted: int = 0
    silent: int = 0
    """Events whose window closed with no label."""
    learned: Tally = field(default_factory=Tally)
    refused: Counter[str] = field(default_factory=Counter)
    """Dead letters by their cause."""
    seconds: float = 0.0
    """Of CPU time in the stages."""
    sizes: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """What the first model's `describe` said after so many rows."""
    graph: Any = None

    @property
    def confusion(self) -> Confusion:
        """The one that the headline figures come from."""
        return self.scores.confusion if self.held_out is None else self.held_out

    def truth(self, labels: pa.Array) -> Array:
        """Each one's class number. Where silence is a class, no label says that it is that."""
        silence = self.settings.labels.silence
        return self.classes.number(labels.fill_null(silence) if silence else labels)

    def refuse(self, cause: str) -> None:
        """Causes may quote the record, so only the first few are kept apart."""
        self.refused[cause if cause in self.refused or len(self.refused) < 5 else "others"] += 1


@dataclass(frozen=True)
class Watcher:
    """What a caller wants of a trial besides its result."""

    advance: Callable[[int], None] = lambda rows: None
    predictions: IO[bytes] | None = None
    """Gets every prediction, as JSON Lines."""
    models: bool = False
    """Whether to keep the model's size over time, and its graph."""

    def publish(self, predictions: pa.RecordBatch) -> None:
        self.advance(len(predictions))
        if self.predictions is not None:
            lines = JsonCodec(Record.PREDICTION).encode(predictions)
            self.predictions.writelines(line + b"\n" for line in lines)


class Trial:
    """Feeds the stages and keeps the books. Whoever drives it knows the truth."""

    _loaded: ClassVar[set[str]] = set()  # loading compiled code must not count as a learner's time

    def __init__(self, result: Result, watcher: Watcher) -> None:
        self.result, self._watcher = result, watcher
        if result.settings.learner.kind not in self._loaded:
            self._loaded.add(result.settings.learner.kind)
            warm_up(result.settings)
        self._pipeline = LocalPipeline(result.settings)
        self._versions: dict[str | None, int] = {}
        self._size_every = 16

    @property
    def learner(self) -> ActiveLearner:
        """That of the first stream."""
        return self._first_model.active

    @property
    def candidate(self) -> int | None:
        """The timestamp of the event that the first stream's strategy holds back to ask about."""
        held = self._first_model.candidate
        return None if held is None else held.timestamp

    @property
    def _first_model(self) -> Model:
        return self._pipeline.learn.models.peek(next(iter(self._versions), None))

    @property
    def thresholds(self) -> dict[str, list[float]]:
        """Where the first stream's model holds them."""
        return self._first_model.thresholds

    @property
    def next_look(self) -> int:
        """How many rows may have been fed when the model's size is next wanted."""
        if not self._watcher.models:
            return batches.FOREVER
        return (self.result.rows // self._size_every + 1) * self._size_every

    def feed(self, inputs: Mapping[str, pa.RecordBatch], wall: int) -> Records:
        """Returns the batches of predictions and of queries."""
        filled = {role: records for role, records in inputs.items() if len(records)}
        return self._timed(lambda: self._pipeline.feed(filled, wall))

    def drain(self) -> Records:
        return self._timed(self._pipeline.finish)

    def score(self, predictions: pa.RecordBatch, truth: Array) -> None:
        """`truth` has each row's class number, or NONE for one that is not to be scored."""
        result, look = self.result, self.next_look
        guesses = result.classes.number(predictions["label"])
        versions = predictions["model_version"].to_numpy()
        rows = np.empty(len(truth), np.int64)
        in_time = predictions["timestamp"].to_numpy().argsort(kind="stable")
        rows[in_time] = result.rows + np.arange(len(rows))
        streams, codes = batches.distinct(predictions["stream"])
        for code, start, stop in batches.groups(codes):
            own, stream = slice(start, stop), streams[code]
            result.scores.add(rows[own], truth[own], guesses[own], stream)
            learned = np.diff(versions[own], prepend=self._versions.get(stream, versions[start]))
            result.learned.add(rows[own], learned)
            self._versions[stream] = versions[stop - 1]
        shares = predictions["probabilities"]
        edges = shares.offsets.to_numpy()
        entries = shares.values[edges[0] : edges[-1]]
        classes = result.classes.number(entries.field(0))
        result.probabilities.add(truth, np.diff(edges), classes, entries.field(1).to_numpy())
        result.rows += len(rows)
        self._watcher.publish(predictions)
        if result.rows >= look:
            self._note_size()

    def score_queries(self, queries: pa.RecordBatch, truth: Array) -> None:
        known = truth != NONE
        self.result.queries += len(queries)
        self.result.queried.add(truth[known], self.result.classes.number(queries["guess"])[known])

    def finish(self) -> Result:
        result, models = self.result, self._pipeline.learn.models
        for model in map(models.peek, self._versions):
            result.labels += int(model.values().get("model_labels", 0))
            result.doubted += int(model.values().get("model_doubted", 0))
            result.answers += model.counts["queries_answered"]
            result.opening += model.counts["queries_opening"]
        result.silent = self._pipeline.join.metrics()[0]["values"].get("events_silent", 0)
        result.strategy = self.learner.strategy
        if self._watcher.models and hasattr(first := self.learner.model, "graph"):
            result.graph = first.graph()
        return result

    def _timed(self, step: Callable[[], Records]) -> Records:
        started = time.process_time()
        records = step()
        self.result.seconds += time.process_time() - started
        for role, batch in records:
            for cause in batch["cause"].to_pylist() if role == "dead_letters" else ():
                self.result.refuse(cause)
        return [(role, batch) for role, batch in records if role in ("predictions", "queries")]

    def _note_size(self) -> None:
        sizes = self.result.sizes
        sizes.append((self.result.rows, self.learner.model.describe()))
        if len(sizes) >= SIZE_POINTS:
            del sizes[::2]
            self._size_every = max(2 * self._size_every, 2 * self.result.rows // SIZE_POINTS)
