"""Takes a call's rows through the inputs to an engine, pausing wherever either changes."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from learners.engine import Engine
from learners.features.packing import Packed
from learners.inputs import conditioning, loop, words
from learners.inputs.state import NAME, Inputs
from learners.kernels.arrays import Array, Floats
from learners.queries.opening import Opening, choose
from learners.rows import STRETCH, Change, Rows
from learners.runs import Runs
from learners.storage.parts import Part, Stored, grown
from learners.tokens import FEATURE, MAX_COLUMNS, MAX_TOKENS, TOKEN, Tokens


class Call(NamedTuple):
    """Rows as they were given. The other fields are those of `Rows`."""

    packed: Packed
    ops: Array
    targets: Array
    keys: Array
    weights: Floats
    proba: Floats
    queries: Array

    def part(self, span: slice) -> Call:
        """Some of the rows, writing to the same outputs."""
        packed, ops, targets, keys, weights, proba, queries = self
        return Call(
            packed.take(span), ops[span], targets[span], keys[span], weights[span], proba[span],
            queries,
        )  # fmt: skip


class _Space(threading.local):
    """Too large for each of a worker's models to have its own."""

    def __init__(self) -> None:
        spare = np.empty(MAX_TOKENS + 4 * MAX_COLUMNS, FEATURE)
        self.tokens = Tokens(np.empty(8 * MAX_TOKENS, TOKEN), spare)
        self.edges = np.empty(STRETCH + 1, np.int64)
        self.tables = loop.Tables(np.zeros(0, np.int32), np.zeros(words.SEEN, np.int64))


_space = _Space()


class Feed[E: Engine]:
    def __init__(self, inputs: Inputs, engine: E, classes: int = 0) -> None:
        self.inputs, self.engine, self._classes = inputs, engine, classes
        self._shape, self.runs = inputs.shape, Runs.new(classes)

    def parts(self) -> dict[str, Part]:
        return {NAME: self.inputs, "runs": self.runs, **self.engine.parts()}

    def restore(self, stored: Stored) -> None:
        self.engine.restore(stored, self._classes)
        if "runs" in stored.versions:
            self.runs = stored.fill("runs", self.runs)
            self.runs.check()

    def run(self, call: Call, sampler: Array, opening: Opening | None = None) -> None:
        if len(call.packed.starts) and not len(_space.tables.fold):
            _space.tables = _space.tables._replace(fold=words.folding())
        start, count = 0, len(call.ops)
        while start < count:
            whole = count <= STRETCH and not start
            part = call if whole else call.part(slice(start, start + STRETCH))
            packed = part.packed
            if packed.X.itemsize != 8:
                packed = Packed(packed.X.astype(np.float64, "C"), *packed[1:])
            X = np.empty((len(packed.X), self._shape.features), np.float32)
            rows = Rows(X, _space.tokens, _space.edges, *part[1:], self.runs)
            ready, reason = loop.read(self.inputs, packed, rows, _space.tables, self._classes)
            rows = rows if ready == len(X) else rows.first(ready)
            if opening:
                choose(opening, rows, sampler)
            self.engine.run(rows, sampler)
            if reason == loop.CHANGED:
                self._convert()
            elif reason == loop.NEW_CLASS:
                self._classes += 1
                self.runs = grown(self.runs, Runs.new(self._classes))
                self.engine.make_room(self._classes)
            elif reason == loop.NEW_COLUMN:
                widens = self.engine.widens
                self.inputs = self.inputs.with_columns_of(packed.named(ready), widens, widens)
            if reason != loop.FULL and (shape := self.inputs.shape) != self._shape:
                self._shape = shape
                self.engine.reshape(shape)
            start += ready

    def _convert(self) -> None:
        columns, conditions, samples, *_, (_, before) = self.inputs
        for index in np.flatnonzero(before["sampled"]).tolist():
            sample = np.empty(min(conditions[index]["sampled"], conditioning.SAMPLE), np.float32)
            conditioning.condition_all(conditions[index], samples[index], sample)
            feature = int(columns[index]["place"]) if columns[index]["size"] == 1 else None
            convert = partial(_converted, before[index], conditions[index])
            self.engine.convert(Change(index, feature, convert, sample))
        before["sampled"] = 0


def _converted(before: Array, after: Array, values: Floats) -> Floats:
    copy = np.array(values, np.float32, order="C")
    conditioning.convert(before, after, copy.reshape(-1))
    return copy
