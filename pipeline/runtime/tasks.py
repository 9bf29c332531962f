"""A task is a stage's work on one partition: how far it has come, and how to save and resume it."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import learners
from pipeline.errors import Refusal
from pipeline.kafka.topics import FIRST_LEARN_STATE, INTAKE_STATE, JOIN_STATE
from pipeline.settings import Origin, Settings, kind_of
from pipeline.stages.batch import Batch, Output, Stage
from pipeline.stages.intake import Source
from pipeline.stages.store import Change, Store

# Of everything in the state topic. 2 adds named values to the rows that it holds. 3 adds topics'
# ids and checkpoints' generations, pages the streams, and compresses models. 4 adds what
# corrections, silence and each class's figures need. 5 adds snapshots, challengers, and tags to
# the events' serials, and lets a role have several topics and a topic two roles.
VERSION = 5
PROGRESS, JOURNAL = "progress", "journal/"
SECTIONS = ("labels", "join", "predictions", "queries", "challenger", "history")  # held whole
WAY_OUT = "restore it, or start again with `weakstream reset`"
CHANGE_BACK = "change it back, use another name, or run `weakstream reset`"
KEEPING = {
    "learner.kind": "try the new kind as a [challenger] and promote it, or ",
    "features.names": "to keep what they have learned run `weakstream model features`, or ",
}
NO_TEXT_MODEL = {"name": "not set", "weights": None}

# Of the log. The join saves only what is new, so little and often; a model is saved whole.
MAX_UNSAVED_BYTES = {"arrivals": 3_000_000, "samples": 256_000_000}
MAX_UNSAVED_SECONDS = 60


def read_progress(value: bytes) -> dict[str, Any]:
    progress: dict[str, Any] = json.loads(value)
    if (version := progress.pop("version")) not in range(1, VERSION + 1):
        raise Refusal(f"the state topic has format {version}; upgrade Weakstream to read it")
    return progress


def _progress(**fields: Any) -> bytes:
    return json.dumps({"version": VERSION, **fields}).encode()


class Logged(Protocol):
    """A record of an internal log. One that is relayed has no offset until Kafka has taken it."""

    @property
    def offset(self) -> int | None: ...

    @property
    def value(self) -> bytes: ...


@dataclass
class SourceTask:
    """Intake's work on an input partition. Its whole state goes into each commit."""

    key: str
    sources: list[Source]
    """One, or two if the topic has both features and labels."""
    offset: int
    committed: int | None = None
    topic_id: str | None = None
    """Of the topic that the offset is in."""
    state_partition: int = INTAKE_STATE

    def restore(self, value: bytes) -> None:
        progress = read_progress(value)
        self.offset = self.committed = progress["offset"]
        self.topic_id = progress.get("topic_id")
        stored = {kind_of(s["role"]): s for s in (progress["source"], *progress.get("more", ()))}
        self.sources = [  # a topic's place in its list may have changed
            Source(**stored.get(kind_of(s.role), asdict(s)) | {"role": s.role})
            for s in self.sources
        ]

    def changes(self, room: float = 0) -> list[Change]:
        where = {"offset": self.offset, "topic_id": self.topic_id}
        first, *more = map(asdict, self.sources)
        return [(self.key, _progress(**where, source=first, **{"more": more} if more else {}))]

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        return [source.metric() for source in self.sources]


class StageTask:
    """The join, or the learn stage of one partition: a checkpoint, and the log since then."""

    stage: Stage

    def __init__(self, role: str, partition: int, make: Callable[[Store, Settings], Stage]) -> None:
        """`role` is that of the log which the stage reads."""
        self.state_partition = JOIN_STATE if role == "arrivals" else FIRST_LEARN_STATE + partition
        self._make, self.store, self._most_unsaved = make, Store(), MAX_UNSAVED_BYTES[role]
        self.offset = self.checkpointed = self._sealed = 0
        """The next to process, and where the last whole checkpoint and the last begun one are."""
        self.committed: int | None = None
        self.topic_id: str | None = None
        self._parts: int | None = 0
        self._generation = 0
        # The join's rules change at a checkpoint, so no replay may span one of its own.
        self._always_waits = self._waits = role == "arrivals"
        self._unsettled: deque[tuple[Logged, Sequence[Any]]] = deque()
        """The steps that wait for their record's offset, each with its journal."""
        self.replay_seconds = self.cost = 0.0
        """Seconds of work that a recovery would replay, and seconds that a checkpoint took."""
        self._unsaved_bytes, self._saved_at = 0, time.monotonic()

    # Recovery: `restore` each record of the state partition, `load`, replay the log, `take_over`.

    def restore(self, key: str, value: bytes | None) -> None:
        if key != PROGRESS:
            self.store.restore(key, value)
            self._parts = None  # every commit ends with its progress
        elif value is not None:
            progress = read_progress(value)
            self.offset = self.committed = progress["offset"]
            self.checkpointed = self._sealed = progress["checkpoint"]
            self._parts, self._generation = progress["parts"], progress.get("generation", 0)
            self.topic_id = progress.get("topic_id")

    def load(self, settings: Settings) -> None:
        """Makes the stage as it was at the checkpoint, with the settings that it had then."""
        if self.store.shipped != self._parts:
            where = f"{settings.topic('state')}, partition {self.state_partition}"
            raise Refusal(f"part of a checkpoint is missing from {where}; {WAY_OUT}")
        self.store.resume(self._generation)
        if then := self.store.get_json("settings"):
            _refuse_another_model(then, _tunables(settings, then))
            old = Settings.of(**{name: then[name] for name in SECTIONS if name in then})
            learner = replace(settings.learner, max_streams=then["max_streams"])
            settings = replace(settings, **{n: getattr(old, n) for n in SECTIONS}, learner=learner)
        self.stage = self._make(self.store, settings)

    def take_over(self, settings: Settings) -> None:
        """Settings change only at a checkpoint, so a replay never spans two sets of them."""
        then = self.store.get_json("settings")
        now = _tunables(settings, then)
        if then != now:
            self.store.put_json("settings", now)
            self.checkpoint()
            self._waits = True
            if then:
                self.stage = self._make(self.store, settings)

    def process(self, record: Logged, replaying: bool = False) -> Output:
        started = time.perf_counter()
        journal = self.store.get_json(f"{JOURNAL}{record.offset}", []) if replaying else None
        output = self.stage.process(batch := Batch.from_bytes(record.value), journal)
        if "control" in batch.header:  # what is erased stays in Kafka until a checkpoint
            self._saved_at = -math.inf
        self.replay_seconds += time.perf_counter() - started
        self._unsaved_bytes += len(record.value)
        self._unsettled.append((record, output.journal))
        self.settle()
        return output

    def settle(self) -> None:
        """Moves past the steps whose offsets are now known, and files their journals."""
        while self._unsettled and (offset := self._unsettled[0][0].offset) is not None:
            if journal := self._unsettled.popleft()[1]:
                self.store.put_json(f"{JOURNAL}{offset}", journal, urgent=True)
            self.offset = max(self.offset, offset + 1)
        if not self._unsaved_bytes:
            self._sealed = self.offset

    @property
    def layout(self) -> list[str] | None:
        """The names of the features by position, as its checkpoint has them."""
        names: list[str] | None = self._then.get("model", {}).get("features.names")
        return names

    @property
    def origin(self) -> Origin:
        return Origin(**self._then.get("origin", {}))

    @property
    def _then(self) -> Any:
        return self.store.get_json("settings", {})

    @property
    def saving(self) -> bool:
        """Whether some of a checkpoint waits to be committed."""
        return self.store.saving

    @property
    def paused(self) -> bool:
        """Whether it must process nothing until that is done."""
        return self.saving and self._waits

    @property
    def overdue(self) -> bool:
        waited = time.monotonic() - self._saved_at
        return self._unsaved_bytes > (0 if waited > MAX_UNSAVED_SECONDS else self._most_unsaved)

    def checkpoint(self) -> None:
        """Saves the stage. The next commits carry the result to Kafka."""
        started = time.perf_counter()
        self.stage.checkpoint()
        for name in self.store.names(JOURNAL):
            self.store.delete(name)
        self.store.seal()
        self._sealed, self._waits = self.offset, self._always_waits
        self.cost = time.perf_counter() - started
        self.replay_seconds, self._unsaved_bytes, self._saved_at = 0.0, 0, time.monotonic()

    def changes(self, room: float = float("inf")) -> list[Change]:
        """The records for one commit, with about `room` bytes of a checkpoint."""
        started, was_saving = time.perf_counter(), self.saving
        changes, store = self.store.changes(room), self.store
        self.cost += was_saving * (time.perf_counter() - started)
        if not self.saving:
            self.checkpointed = self._sealed
        where = {"offset": self.offset, "checkpoint": self.checkpointed, "topic_id": self.topic_id}
        progress = _progress(**where, parts=store.shipped, generation=store.generation)
        return [*changes, (PROGRESS, progress)]

    def metrics(self, most: int | None = None) -> list[dict[str, Any]]:
        own = {"scores": {"name": str(self.state_partition - FIRST_LEARN_STATE)}}
        return [metric | own.get(metric["source"], {}) for metric in self.stage.metrics(most)]


type Task = SourceTask | StageTask


def _tunables(settings: Settings, then: dict[str, Any] | None) -> dict[str, Any]:
    """The settings that shape a stage's state."""
    learner, name = settings.learner, settings.features.text_model
    kinds = {learner.kind, *(then or {}).get("kinds", ())}
    kinds.add(settings.as_challenger().learner.kind if settings.challenger else learner.kind)
    return {
        "version": VERSION,
        **settings.model_dump(mode="json", include=set(SECTIONS)),
        "origin": settings.origin.model_dump(),
        "kinds": sorted(kinds),  # any that has challenged may have been promoted
        "max_streams": learner.max_streams,
        "text_model": name and {"name": name, "weights": learners.open_text_model(name).identity},
        "model": {
            "learner.kind": learner.kind,
            "learner.keep_rows": learner.keep_rows,
            "learner.max_classes": learner.max_classes,
            "features.names": settings.stored_layout,
        },
    }


def _refuse_another_model(then: dict[str, Any], now: dict[str, Any]) -> None:
    for name, old in then["model"].items():
        new = now["model"][name]
        was_tried = name == "learner.kind" and new in then.get("kinds", ())
        if None not in (old, new) and old != new and not was_tried:
            raise Refusal(
                f"{name} was {old!r:.200} when this pipeline's models were made, and is now "
                f"{new!r:.200}; {KEEPING.get(name, '')}{CHANGE_BACK}"
            )
    old, new = (tunables.get("text_model") or NO_TEXT_MODEL for tunables in (then, now))
    if old["weights"] != new["weights"]:  # the same weights may move, as from a hub to a folder
        same_name = old["name"] == new["name"]
        raise Refusal(
            f"features.text_model was {old['name']} when this pipeline's models were made, and is "
            f"now {new['name']}{' with other weights' * same_name}; {CHANGE_BACK}"
        )
