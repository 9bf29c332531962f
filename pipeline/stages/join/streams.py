"""The streams that have a model, and what each model can take: one width, and so many classes."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages import initial_model
from pipeline.stages.batch import LABEL
from pipeline.stages.store import Store

VOTERS = 100  # rows that settle a stream's width


@dataclass
class Stream:
    name: str | None
    partition: int
    """Of the samples log. It is stored, so adding partitions moves no model."""
    width: int
    classes: list[str]
    votes: list[int] | None = field(default_factory=list)
    """The widths of its first rows; None once the width is settled."""

    def vote(self, width: int) -> None:
        """The commonest width leads. A tie goes to the later row, so a bad first row loses."""
        if self.votes is not None:
            self.votes.append(width)
            if width != self.width and self.votes.count(width) >= self.votes.count(self.width):
                self.width = width
            if len(self.votes) == VOTERS:
                self.votes = None


class Streams:
    """Numbers streams as they first appear. Each method returns its refusals by row index."""

    def __init__(self, store: Store, settings: Settings, partitions: int) -> None:
        self._store, self._limits, self._partitions = store, settings.learner, partitions
        self._in_use: int = store.get_json("partitions", partitions)
        """Added partitions count from the next checkpoint, or a replay would move new streams."""
        self._all = [Stream(**stream) for stream in store.get_json("streams", [])]
        self._numbers = {stream.name: number for number, stream in enumerate(self._all)}
        self._names = pa.array([], pa.string())
        self._width, self._classes = initial_model.given(settings)
        if self._width is not None and (other := {s.width for s in self._all} - {self._width}):
            raise Refusal(
                f"the settings give {self._width} features, but a model has {other.pop()}; "
                "change them back, or start again with `weakstream reset`"
            )

    def __len__(self) -> int:
        return len(self._all)

    def numbers(self, names: pa.Array) -> Array:
        """Each name's number, or -1."""
        distinct, codes = batches.distinct(names)
        return np.array([self._numbers.get(name, -1) for name in distinct], np.int32)[codes]

    def partitions(self, names: pa.Array | None = None) -> Array:
        """The samples partition of each of these streams, or of all."""
        distinct, codes = (self._numbers, ...) if names is None else batches.distinct(names)
        return np.array([self._all[self._numbers[name]].partition for name in distinct], int)[codes]

    def names(self, numbers: Array) -> pa.Array:
        if len(self._names) != len(self._all):
            self._names = pa.array(list(self._numbers), pa.string())
        return self._names.take(numbers)

    def admit_events(self, of_events: pa.Array, widths: Array) -> dict[int, str]:
        """Checks events, given the stream and the width of each."""
        names, codes = batches.distinct(of_events)
        streams = [self._find_or_add(name) for name in names]
        unsettled = np.array([bool(s and s.votes is not None) for s in streams], bool)[codes]
        for code, width in zip(codes[unsettled].tolist(), widths[unsettled].tolist(), strict=True):
            streams[code].vote(width)
        expected = np.array([stream.width if stream else -1 for stream in streams], int)[codes]
        full = f"a new stream is over the limit of {len(self):,} (learner.max_streams)"
        return {
            i: f"it has {widths[i]} features, not {expected[i]}" if expected[i] >= 0 else full
            for i in np.flatnonzero(widths != expected).tolist()
        }

    def admit_labels(self, samples: pa.RecordBatch, numbers: Array) -> dict[int, str]:
        """Checks the samples that have a label, given each sample's stream."""
        labels, codes = batches.distinct(samples["label"])
        labelled = np.flatnonzero(samples["label"].is_valid().to_numpy(zero_copy_only=False))
        pairs = numbers[labelled].astype(np.int64) * len(labels) + codes[labelled]
        refused: dict[int, str] = {}

        widths, limit = batches.widths(samples)[labelled], self._limits.max_classes
        known, first, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        expected = np.array([self._all[n].width for n in (known // len(labels)).tolist()], int)
        is_label = samples["kind"].to_numpy()[labelled] == LABEL  # an answer brings no features
        for i in labelled[is_label & (widths != expected[inverse])].tolist():
            refused[i] = "its event has the wrong number of features"

        too_many = []
        for pair in known[first.argsort()].tolist():
            classes, label = self._all[pair // len(labels)].classes, labels[pair % len(labels)]
            if label not in classes:
                if len(classes) < limit:
                    classes.append(label)
                else:
                    too_many.append(pair)
        if too_many:
            cause = f"a new class is over the limit of {limit} (learner.max_classes)"
            refused |= dict.fromkeys(labelled[np.isin(pairs, too_many)].tolist(), cause)
        return refused

    def checkpoint(self) -> None:
        self._in_use = self._partitions
        self._store.put_json("partitions", self._in_use)
        self._store.put_json("streams", [vars(stream) for stream in self._all])

    def _find_or_add(self, name: str | None) -> Stream | None:
        if name not in self._numbers:
            if len(self._all) >= self._limits.max_streams:
                return None
            self._numbers[name] = number = len(self._all)
            votes = list[int]() if self._width is None else None
            partition = number % self._in_use
            self._all.append(Stream(name, partition, self._width or 0, list(self._classes), votes))
        return self._all[self._numbers[name]]
