"""The streams that have a model, and what each model can take: one width, and so many classes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
import pyarrow as pa

from learners import Array, Spellings, class_key, is_blank
from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages import initial_model
from pipeline.stages.batch import LABEL, NEVER
from pipeline.stages.store import Store

HASH_BITS = 2**32 - 1
VOTERS = 100  # rows that settle a stream's width
PAGE = 256  # streams that are stored together
TIME_STEPS = 16  # in an event's wait; a finer `busy_until` would change every page at every batch
ENTRY_BYTES = 16  # that a class takes in a prediction, beside its name


@dataclass(slots=True)
class Stream:
    name: str | None
    partition: int
    """Of the samples log. It is stored, so adding partitions moves no model."""
    width: int
    classes: list[str]
    votes: list[int] | None = field(default_factory=list)
    """The widths of its first rows; None once the width is settled."""
    busy_until: int = NEVER
    """An event time that its latest event is not after."""
    forgotten: bool = False
    """If so, it only keeps its number from being used again."""

    @property
    def probabilities_bytes(self) -> int:
        return sum(len(name.encode()) + ENTRY_BYTES for name in self.classes)

    def class_of(self, hashed: int) -> str | None:
        """An earlier release hashed a class as it is spelt, and not by its key."""
        for spell in (class_key, str) if hashed else ():
            for name in self.classes:
                if batches.hash_of(spell(name)) & HASH_BITS == hashed:
                    return name
        return None

    def vote(self, width: int) -> None:
        """The commonest width leads. A tie goes to the later row, so a bad first row loses."""
        if self.votes is not None:
            self.votes.append(width)
            if width != self.width and self.votes.count(width) >= self.votes.count(self.width):
                self.width = width
            if len(self.votes) == VOTERS:
                self.votes = None


_as_stored = attrgetter(*Stream.__slots__)


class Streams:
    """Numbers streams as they first appear. Each method returns its refusals by row index."""

    def __init__(self, store: Store, settings: Settings, partitions: int) -> None:
        self._store, self._limits, self._partitions = store, settings.learner, partitions
        self._in_use: int = store.get_json("partitions", partitions)
        """Added partitions count from the next checkpoint, or a replay would move new streams."""
        pages = (store.get_json(f"streams/{n}") for n in range(len(store.names("streams/"))))
        unpaged = store.get_json("streams", [])  # as earlier releases stored them
        self._all = [Stream(**s) for s in unpaged] + [Stream(*s) for page in pages for s in page]
        self._unsaved = {number // PAGE for number in range(len(unpaged))}
        """The pages that have changed."""
        self.homes = {stream.partition for stream in self._all}
        """The samples partitions that have a model."""
        self._time_step = (settings.join.window + settings.join.max_label_lag) // TIME_STEPS + 1
        self._numbers = {
            stream.name: number for number, stream in enumerate(self._all) if not stream.forgotten
        }
        self._names = pa.array([], pa.string())
        self._width, self._classes = initial_model.given(settings)
        self._declared = settings.labels.declared
        known = {name for stream in self._all for name in stream.classes}.union(self._classes)
        self._blank_classes = {class_key(name) for name in known if is_blank(name)}
        self.spells = True
        """If not, each label is a class as it comes, as it was before state format 4."""
        first = Stream(None, 0, 0, self._classes)
        self.probabilities_bytes = max(1, *(s.probabilities_bytes for s in (first, *self._all)))
        """The most that any model's probabilities add to a prediction."""
        if self._width is not None and (other := {s.width for s in self._all} - {self._width}):
            raise Refusal(
                f"the settings give {self._width} features, but a model has {other.pop()}; "
                "change them back, name them for `weakstream model features`, or start again with "
                "`weakstream reset`"
            )

    def __len__(self) -> int:
        return len(self._numbers)

    def __contains__(self, name: str | None) -> bool:
        return name in self._numbers

    def by_partition(self, names: Iterable[str | None] | None) -> dict[int, list[str | None]]:
        """Those of these streams that are known, or all. Every partition is listed."""
        found = {partition: list[str | None]() for partition in range(self._partitions)}
        for name in self._numbers if names is None else filter(self.__contains__, names):
            found[self._all[self._numbers[name]].partition].append(name)
        return found

    def forget(self, name: str | None) -> None:
        stream = self._all[number := self._numbers.pop(name)]
        self._all[number] = Stream(None, stream.partition, stream.width, [], None, forgotten=True)
        self._unsaved.add(number // PAGE)

    def numbers(self, names: pa.Array) -> Array:
        """Each name's number, or -1."""
        distinct, codes = batches.distinct(names)
        return np.array([self._numbers.get(name, -1) for name in distinct], np.int32)[codes]

    def partitions(self, names: pa.Array) -> Array:
        """The samples partition of each of these streams."""
        distinct, codes = batches.distinct(names)
        return np.array([self._all[self._numbers[name]].partition for name in distinct], int)[codes]

    def names(self, numbers: Array) -> pa.Array:
        if added := [stream.name for stream in self._all[len(self._names) :]]:
            self._names = pa.concat_arrays([self._names, pa.array(added, pa.string())])
        return self._names.take(numbers)

    def admit_events(
        self, of_events: pa.Array, widths: Array, now: int, idle_before: int
    ) -> dict[int, str]:
        """Checks events, given the stream and the width of each.

        A stream with no event since `idle_before` leaves its place to a new one. It keeps its
        model, and may always come back.
        """
        names, codes = batches.distinct(of_events)
        self._add([name for name in names if name not in self._numbers], idle_before)
        streams = [self._busy(name, now) for name in names]
        unsettled = np.array([bool(s and s.votes is not None) for s in streams], bool)[codes]
        for code, width in zip(codes[unsettled].tolist(), widths[unsettled].tolist(), strict=True):
            streams[code].vote(width)
        expected = np.array([stream.width if stream else -1 for stream in streams], int)[codes]
        limit = self._limits.max_streams
        full = f"a new stream is over the limit of {limit:,} (learner.max_streams)"
        return {
            i: f"it has {widths[i]} features, not {expected[i]}" if expected[i] >= 0 else full
            for i in np.flatnonzero(widths != expected).tolist()
        }

    def classes(self, numbers: Array, hashes: Array) -> pa.Array:
        """The class that each hash stands for in each of these streams, or null."""
        pairs, inverse = np.unique(numbers.astype(np.int64) << 32 | hashes, return_inverse=True)
        found = (self._all[pair >> 32].class_of(pair & HASH_BITS) for pair in pairs.tolist())
        return pa.array(found, pa.string()).take(inverse)

    def blanks(self, labels: pa.Array) -> dict[int, str]:
        """The labels that say that there is none, unless a class is spelt so."""
        names, codes = batches.distinct(labels if self.spells else labels[:0])
        causes = {
            code: f"the label {name!r} means no label; if it is a class, list it in labels.classes"
            for code, name in enumerate(names)
            if name and is_blank(name) and class_key(name) not in self._blank_classes
        }
        rows = np.flatnonzero(np.isin(codes, list(causes))).tolist() if causes else ()
        return {row: causes[codes[row]] for row in rows}

    def admit_labels(
        self, samples: pa.RecordBatch, numbers: Array
    ) -> tuple[pa.RecordBatch, dict[int, str]]:
        """Checks the samples that have a label, given their streams, and spells it as its class."""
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

        too_many, respelt = [], {}
        for pair in known[first.argsort()].tolist():
            stream, label = self._all[number := pair // len(labels)], labels[pair % len(labels)]
            if label not in stream.classes and self.spells:
                found = Spellings([*stream.classes, *self._declared]).find(label)
                label = respelt[pair] = found or label
            if label not in stream.classes:
                if len(stream.classes) < limit:
                    stream.classes.append(label)
                    self._unsaved.add(number // PAGE)
                    size = stream.probabilities_bytes
                    self.probabilities_bytes = max(self.probabilities_bytes, size)
                else:
                    too_many.append(pair)
        if too_many:
            cause = f"a new class is over the limit of {limit} (learner.max_classes)"
            refused |= dict.fromkeys(labelled[np.isin(pairs, too_many)].tolist(), cause)
        if respelt:
            codes, spelt = codes.copy(), [respelt.get(p, labels[p % len(labels)]) for p in known]
            codes[labelled] = len(labels) + inverse
            column = pa.array([*labels, *spelt], pa.string()).take(codes)
            samples = batches.replace(samples, label=column)
        return samples, refused

    def checkpoint(self) -> None:
        self._in_use = self._partitions
        self._store.put_json("partitions", self._in_use)
        self._store.delete("streams")
        for page in self._unsaved:
            streams = self._all[page * PAGE : (page + 1) * PAGE]
            self._store.put_json(f"streams/{page}", list(map(_as_stored, streams)))
        self._unsaved = set()

    def _add(self, names: list[str | None], idle_before: int) -> None:
        """Those that there is room for."""
        room = self._limits.max_streams - len(self._all)
        if names and room < len(names):
            room += sum(stream.busy_until < idle_before for stream in self._all)
        for name in names[: max(room, 0)]:
            self._numbers[name] = number = len(self._all)
            votes = list[int]() if self._width is None else None
            partition = number % self._in_use
            self._all.append(Stream(name, partition, self._width or 0, list(self._classes), votes))
            self.homes.add(partition)
            self._unsaved.add(number // PAGE)

    def _busy(self, name: str | None, now: int) -> Stream | None:
        if (number := self._numbers.get(name)) is None:
            return None
        stream = self._all[number]
        if stream.busy_until < now or stream.votes is not None:
            stream.busy_until = max(stream.busy_until, now + self._time_step - 1)
            self._unsaved.add(number // PAGE)
        return stream
