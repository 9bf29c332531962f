"""Keeps the learners that are in use in memory, within a budget, and the rest in the store.

A learner comes back from the store bit for bit, so nothing here changes a result.
"""

import json
import time
from collections import OrderedDict
from compression import zstd
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from learners import ActiveLearner
from pipeline.settings import Settings
from pipeline.stages import initial_model
from pipeline.stages.store import Store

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
    rows_to_measuring: int = 0
    used_at: float = 0.0
    changed: bool = True


class LearnerCache:
    """Use each learner before asking for the next, which may take its place."""

    def __init__(self, store: Store, settings: Settings, memory: Memory) -> None:
        self._store, self._settings, self._memory = store, settings, memory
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
            resident = self._admit(stream, self._load(stream) or Resident(self._new()))
        resident.used_at, resident.changed = time.monotonic(), True
        return resident.active

    def start_again(self, stream: str | None) -> ActiveLearner:
        if old := self._residents.pop(stream, None):
            self.bytes -= old.bytes
        self._store.delete(_name("model", stream))
        return self[stream]

    def streams(self) -> list[str | None]:
        stored = [json.loads(name.removeprefix("model/")) for name in self._store.names("model/")]
        return list(dict.fromkeys([*stored, *self._residents]))

    def grew(self, stream: str | None, rows: int) -> None:
        """Notes a step. Measuring costs as much as a short one, so it is done ever more rarely."""
        resident = self._residents[stream]
        resident.rows_to_measuring -= rows
        if resident.rows_to_measuring < 0:
            self._charge(resident, resident.active.model.describe()["bytes"])
            self._memory.make_room()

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
            self._store.put(_name("model", stream), zstd.compress(active.to_bytes(), QUICKLY))
            self._store.put_json(_name("summary", stream), summary := _summarised(active))
            self._charge(resident, summary["shape"]["bytes"])

    def _new(self) -> ActiveLearner:
        learner, queries = initial_model.new_learner(self._settings), self._settings.queries
        seed = self._settings.learner.seed
        return ActiveLearner(learner, queries.budget, queries.strategy, seed, queries.opening)

    def _load(self, stream: str | None) -> Resident | None:
        if (data := self._store.get(_name("model", stream))) is None:
            return None
        data, settings = zstd.decompress(data) if data[:4] == ZSTD_MAGIC else data, self._settings
        active = ActiveLearner.from_bytes(
            data, settings.learner.encoder, settings.features.text_model
        )
        queries = settings.queries
        active.configure(queries.budget, queries.strategy, queries.opening)
        return Resident(active, *_cost(active, len(data)))


def _cost(active: ActiveLearner, state_bytes: float) -> tuple[int, int]:
    """A learner's memory, and the rows after which that may have doubled."""
    return int(OVERHEAD * state_bytes) + FIXED_BYTES, active.events + 256


def _summarised(active: ActiveLearner) -> dict[str, Any]:
    return {"width": _width(active), "shape": active.model.describe()}


def _width(active: ActiveLearner) -> int | None:
    return getattr(active.model, "n_features_in_", None)


def _name(kind: str, stream: str | None) -> str:
    return f"{kind}/{json.dumps(stream)}"
