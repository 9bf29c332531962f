"""Keeps the learners that are in use in memory, within a budget, and the rest in the store.

A learner comes back from the store bit for bit, so nothing here changes a result.
"""

import json
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from compression import zstd
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import learners
from learners import ActiveLearner, Alignment, Learner, Packed
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.stages.store import Values

IDLE_SECONDS = 600  # after which a learner leaves memory even if there is room
OVERHEAD, FIXED_BYTES = 1.5, 20_000  # from the bytes of a learner's state to the memory it takes
FAVOURED = 16  # one in so many newcomers is not the first to go
QUICKLY = -1  # zstd's level
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # earlier releases stored learners as they are


class Memory:
    """One budget for all of a worker's caches. One thread at a time may use them."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.learner.memory_mb * 10**6
        self.caches = WeakSet[LearnerCache]()

    def make_room(self, needed: int = 0) -> None:
        """One learner may stay however large it is, or a lone one would never be in memory."""
        caches = list(self.caches)
        while sum(cache.bytes for cache in caches) + needed > self._limit:
            if sum(map(len, caches)) <= (0 if needed else 1):
                break
            max(caches, key=lambda cache: (cache.bytes, len(cache))).evict()


@dataclass
class Resident:
    active: ActiveLearner
    bytes: int = 0
    rows_to_measuring: float = 0
    used_at: float = 0.0
    changed: bool = True
    alignment: Alignment | None = None
    """If its features are not the pipeline's, in the pipeline's order."""


class LearnerCache:
    """Use each learner before asking for the next, which may take its place."""

    def __init__(
        self,
        store: Values,
        settings: Settings,
        memory: Memory,
        make: Callable[[str | None], Learner],
    ) -> None:
        """`make` gives a new stream's learner."""
        self._store, self._settings, self._memory, self._make = store, settings, memory, make
        self._residents = OrderedDict[str | None, Resident]()
        """The next to go is first."""
        self.bytes = self._arrivals = 0
        for stream in self.streams()[:1]:
            self._load(stream)  # so that the wrong encoder is refused at once

    def __len__(self) -> int:
        return len(self._residents)

    def __getitem__(self, stream: str | None) -> ActiveLearner:
        """A stream's learner, which is made on first sight."""
        if resident := self._residents.get(stream):
            self._residents.move_to_end(stream)
        else:
            resident = self._admit(stream, self._load(stream) or self._new(stream))
        resident.used_at, resident.changed = time.monotonic(), True
        return resident.active

    def __contains__(self, stream: str | None) -> bool:
        return stream in self._residents or bool(self._store.names(model_name(stream)))

    def drop(self, stream: str | None) -> None:
        if old := self._residents.pop(stream, None):
            self.bytes -= old.bytes
        self._store.delete(model_name(stream))
        self._store.delete(_name("summary", stream))

    def streams(self) -> list[str | None]:
        return list(dict.fromkeys([*self.stored_streams(self._store), *self._residents]))

    @staticmethod
    def stored_streams(store: Values) -> list[str | None]:
        return [json.loads(name.removeprefix("model/")) for name in store.names("model/")]

    def aligned(self, stream: str | None, rows: Packed) -> Packed:
        """The rows as the learner that was last asked for takes them."""
        align = self._residents[stream].alignment
        return align(rows) if align else rows

    def grew(self, stream: str | None, rows: float) -> None:
        """Notes a step. Measuring costs as much as a short one, so it is done ever more rarely."""
        resident = self._residents[stream]
        resident.rows_to_measuring -= rows
        if resident.rows_to_measuring < 0:
            self._charge(resident, resident.active.model.describe()["bytes"])
            self._memory.make_room()

    def copy(self, stream: str | None) -> bytes:
        """Its learner without its budget, as a snapshot holds one."""
        return _compressed(self[stream].model)

    def opened(self, copy: bytes) -> Learner:
        paths = self._settings.learner.encoder, self._settings.features.text_model
        return initial_model.named(learners.loads(unpacked(copy), *paths), self._settings)

    def edited(self, copy: bytes, edit: Callable[[Learner], None]) -> bytes:
        edit(learner := self.opened(copy))
        return _compressed(learner)

    def replace(self, stream: str | None, copy: bytes | None = None) -> None:
        """Goes on with a copied learner, or a new one, and with the same budget."""
        learner = self.opened(copy) if copy else self._make(stream)
        self[stream].start_over(learner)
        self._residents[stream].alignment = self._alignment(learner)
        self.grew(stream, math.inf)

    def width(self, stream: str | None) -> int | None:
        if resident := self._residents.get(stream):
            return _width(resident.active)
        width: int | None = self._summary(stream)["width"]
        return width

    def shape(self, stream: str | None) -> dict[str, float]:
        """What the learner describes."""
        if resident := self._residents.get(stream):
            return resident.active.model.describe()
        shape: dict[str, float] = self._summary(stream)["shape"]
        return shape

    def evict(self) -> None:
        stream, resident = self._residents.popitem(last=False)
        self._save(stream, resident)
        self.bytes -= resident.bytes

    def checkpoint(self) -> None:
        for stream, resident in list(self._residents.items()):
            self._save(stream, resident)
            if time.monotonic() - resident.used_at > IDLE_SECONDS:
                self.bytes -= self._residents.pop(stream).bytes

    def _summary(self, stream: str | None) -> Any:
        """It is stored beside a learner, to spare loading that."""
        if summary := self._store.get_json(_name("summary", stream)):
            return summary
        stored = self._load(stream)  # by an earlier release
        return _summarised(stored.active) if stored else {"width": None, "shape": {}}

    def _admit(self, stream: str | None, resident: Resident) -> Resident:
        """Most newcomers are the first to go, unless used again.

        Each batch visits its streams in turn. If the least recently used went first, a worker
        with a few models too many would have to load every one of them, every time.
        """
        self._memory.caches.add(self)
        self._memory.make_room(resident.bytes)
        self._residents[stream], self._arrivals = resident, self._arrivals + 1
        self._residents.move_to_end(stream, last=not self._arrivals % FAVOURED)
        self.bytes += resident.bytes
        return resident

    def _charge(self, resident: Resident, state_bytes: float) -> None:
        before = resident.bytes
        resident.bytes, resident.rows_to_measuring = _cost(resident.active, state_bytes)
        self.bytes += resident.bytes - before

    def _save(self, stream: str | None, resident: Resident) -> None:
        if resident.changed:
            active, resident.changed = resident.active, False
            self._store.put(model_name(stream), _compressed(active))
            self._store.put_json(_name("summary", stream), summary := _summarised(active))
            self._charge(resident, summary["shape"]["bytes"])

    def _new(self, stream: str | None) -> Resident:
        learner, queries = self._make(stream), self._settings.queries
        seed = self._settings.learner.seed
        active = ActiveLearner(learner, queries.budget, queries.strategy, seed, queries.opening)
        return Resident(active, alignment=self._alignment(learner))

    def _load(self, stream: str | None) -> Resident | None:
        if (data := self._store.get(model_name(stream))) is None:
            return None
        active, queries = restored(data := unpacked(data), self._settings), self._settings.queries
        active.configure(queries.budget, queries.strategy, queries.opening)
        return Resident(active, *_cost(active, len(data)), alignment=self._alignment(active.model))

    def _alignment(self, learner: Learner) -> Alignment | None:
        return initial_model.alignment(learner, self._settings.stored_layout)


def unpacked(stored: bytes) -> bytes:
    return zstd.decompress(stored) if stored[:4] == ZSTD_MAGIC else stored


def restored(data: bytes, settings: Settings) -> ActiveLearner:
    active = ActiveLearner.from_bytes(data, settings.learner.encoder, settings.features.text_model)
    initial_model.named(active.model, settings)
    return active


def _compressed(learner: Learner | ActiveLearner) -> bytes:
    return zstd.compress(learner.to_bytes(), QUICKLY)


def _cost(active: ActiveLearner, state_bytes: float) -> tuple[int, int]:
    """A learner's memory, and the rows after which that may have doubled."""
    return int(OVERHEAD * state_bytes) + FIXED_BYTES, active.events + 256


def _summarised(active: ActiveLearner) -> dict[str, Any]:
    return {"width": _width(active), "shape": active.model.describe()}


def _width(active: ActiveLearner) -> int | None:
    return getattr(active.model, "n_features_in_", None)


def model_name(stream: str | None) -> str:
    return _name("model", stream)


def _name(kind: str, stream: str | None) -> str:
    return f"{kind}/{json.dumps(stream)}"
