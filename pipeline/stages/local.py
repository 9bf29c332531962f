"""The three stages in one process with no broker, for replay, evaluation and tests."""

from collections import deque
from collections.abc import Mapping, Sequence
from copy import replace
from typing import Any

import pyarrow as pa

from pipeline.records.formats import RawRecord
from pipeline.settings import INPUTS, Settings
from pipeline.stages.batch import Batch, Output
from pipeline.stages.intake import Intake, Read, Source
from pipeline.stages.join import Join
from pipeline.stages.join.clock import IDLE
from pipeline.stages.learn import Learn
from pipeline.stages.store import Store
from schemas import Record

type Records = list[tuple[str, pa.RecordBatch]]
"""Batches of public records, each with its topic's role."""

CHECKPOINT_BYTES = 32_000_000  # a checkpoint moves what waits from memory to disk


class LocalPipeline:
    """Feed it input in event-time order, in stretches of any size.

    An answer counts only for a query that an earlier call returned.

    >>> pipeline = LocalPipeline(Settings.of(learner={"kind": "mpart"}))
    >>> events = [{"id": id_, "timestamp": t, "features": [0.5]} for id_, t in (("a", 1), ("b", 3))]
    >>> labels = [{"id": "a", "timestamp": 2, "label": "good"}]
    >>> inputs = {"features": Record.FEATURE.batch(events), "labels": Record.LABEL.batch(labels)}
    >>> dict(pipeline.feed(inputs, wall=3))["predictions"]["probabilities"].to_pylist()
    [[], [('good', 1.0)]]
    """

    def __init__(self, settings: Settings) -> None:
        settings = replace(
            settings, challenger=None, history=replace(settings.history, snapshots=0)
        )
        self.sources = {role: Source(role, 0) for role in INPUTS}
        self.intake = Intake(settings, dict.fromkeys(INPUTS, 1))
        self.join = Join(Store(), settings, partitions=1)
        self.learn = Learn(Store(), settings)
        self._wall = self._unsaved_bytes = 0

    def feed(
        self, inputs: Mapping[str, pa.RecordBatch | Sequence[RawRecord]], wall: int
    ) -> Records:
        """Runs each role's records, raw or already decoded, through all the stages."""
        reads = []
        for role, source in self.sources.items():
            given = inputs.get(role, ())
            raw, decoded = ((), given) if isinstance(given, pa.RecordBatch) else (given, None)
            reads.append(Read(source, raw, True, decoded))
        self._wall = max(self._wall, wall)
        return self._run(self.intake.process(reads, self._wall))

    def finish(self) -> Records:
        """Lets the features go idle, so that labels stamped after the last event are learned."""
        return self.feed({}, self._wall + IDLE)

    def metrics(self) -> list[dict[str, Any]]:
        """The figures of the sources and the join, and of the models used since the last call."""
        intake = [source.metric() for source in self.sources.values()]
        return intake + self.join.metrics() + self.learn.metrics()

    def _run(self, first: Output) -> Records:
        records: Records = []
        outputs = deque([first])
        while outputs:
            output = outputs.popleft()
            records += output.records
            outputs += [self._step(self.learn, batch) for _, batch in output.samples]
            outputs += [self._step(self.join, batch) for batch in output.arrivals]
        if self._unsaved_bytes > CHECKPOINT_BYTES:
            self._unsaved_bytes = 0
            self.join.checkpoint()
            self.learn.checkpoint()
        return records

    def _step(self, stage: Join | Learn, batch: Batch) -> Output:
        self._unsaved_bytes += batch.rows.get_total_buffer_size()
        return stage.process(batch)


def warm_up(settings: Settings) -> None:
    """Compiles or loads the kernels, so that a worker joins its group ready to work."""
    if settings.challenger:
        warm_up(replace(settings.as_challenger(), challenger=None))
    learner = settings.learner.model_dump(include={"kind", "keep_rows"})
    features = settings.features.model_dump(include={"text_model"})
    rules = {"share": {"0": 0.5}, "precision": {"1": 0.5}} if settings.predictions.rules else {}
    queries = {"opening": min(settings.queries.opening, 1)}
    sections = {"learner": learner, "features": features, "predictions": rules, "queries": queries}
    pipeline = LocalPipeline(Settings.of(**sections))
    keys = [{"id": str(n), "timestamp": n, "stream": str(n % 2)} for n in range(2200)]
    events = [
        key | (_named_values(n) if n % 2 else {"features": [n % 7, 1.0]})
        for n, key in enumerate(keys)
    ]
    labels = [key | {"label": str(n % 4 // 2)} for n, key in enumerate(keys[::3])]
    pipeline.feed(
        {"features": Record.FEATURE.batch(events), "labels": Record.LABEL.batch(labels)}, 0
    )


def _named_values(n: int) -> dict[str, Any]:
    return {
        "numbers": {"a": n % 7},
        "categories": {"b": str(n % 5)},
        "texts": {"c": "a few plain words"} if n < 20 else None,  # embedding them takes time
        "times": {"d": n},
        "tags": {"e": ["f"]},
    }
