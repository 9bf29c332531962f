"""Earlier states of one partition's models, to go back to."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from pipeline.settings import SECOND, Settings
from pipeline.stages.batch import FOREVER
from pipeline.stages.controls import Stream
from pipeline.stages.learn.models import Life, Model, Models
from pipeline.stages.store import Store

# Who took it: a user, the passing of time or labels, or a change that it can undo.
NAMED, AUTOMATIC, UNDO = "named", "automatic", "undo"
FEWEST_LABELS, GROWTH = 500, 0.5  # that make a snapshot due sooner than its time


class Snapshot(NamedTuple):
    name: str
    reason: str
    taken_at: int
    taught_at: int
    """When the model had last had a label."""
    version: int
    accuracy: float | None
    bytes: int
    kind: str
    renames: dict[str, str]
    thresholds: dict[str, list[float]]


class Snapshots:
    def __init__(self, store: Store, settings: Settings, models: Models) -> None:
        self._store, self._limits, self._models = store, settings.history, models
        self._all = {
            json.loads(name.removeprefix("history/")): [Snapshot(*s) for s in store.get_json(name)]
            for name in store.names("history/")
        }
        self._next_expiry = 0

    def of(self, stream: Stream) -> list[Snapshot]:
        """The oldest first."""
        return self._all.get(stream, [])

    def named(self, stream: Stream, name: str) -> Snapshot | None:
        return next((own for own in self.of(stream) if own.name == name), None)

    def find(self, model: Model, name: str) -> Snapshot | None:
        """By its name or, given a time, the latest that has no label from after that.

        A model that has had no label since the time has no need of one.
        """
        if (found := self.named(model.stream, name)) or (time := time_in(name)) is None:
            return found
        earlier = [own for own in self.of(model.stream) if own.taught_at <= time]
        return earlier[-1] if earlier and model.life.taught_at > time else None

    def content(self, stream: Stream, snapshot: Snapshot) -> bytes:
        return self._store[_content_name(stream, snapshot.name)]

    def before_labels(self, model: Model, count: int, wall: int) -> None:
        """Takes one if it is due. That is just before labels, since any might be the bad ones."""
        life = model.life
        if self._limits.snapshots and (life.labels >= life.due_labels or wall >= life.due_at):
            name = time_name(life.taught_at or wall)
            if len(model.active.classes) < 2:
                self._put_off(life, wall)
            elif not self.named(model.stream, name):
                self.take(model, name, AUTOMATIC, wall)
        life.labels, life.taught_at = life.labels + count, wall

    def take(self, model: Model, name: str, reason: str, wall: int) -> None:
        stream, life = model.stream, model.life
        content, version = model.learners.copy(stream), model.active.version
        figures = version, model.accuracy, len(content)
        settings = life.kind, dict(life.renames), dict(model.thresholds)
        snapshot = Snapshot(name, reason, wall, life.taught_at, *figures, *settings)
        self._store.put(_content_name(stream, name), content)
        self._list(stream, [*self.of(stream), snapshot])
        life.snapshot, self._next_expiry = name, min(self._next_expiry, self._expiry(snapshot))
        life.times["snapshot"] = wall
        self._put_off(life, wall)
        if reason == AUTOMATIC:
            self._make_room(stream, wall)

    def rewrite(self, stream: Stream, snapshot: Snapshot, content: bytes) -> None:
        self._store.put(_content_name(stream, snapshot.name), content)
        changed = snapshot._replace(bytes=len(content))
        self._list(stream, [changed if own is snapshot else own for own in self.of(stream)])

    def delete(self, stream: Stream, snapshot: Snapshot) -> None:
        self._store.delete(_content_name(stream, snapshot.name))
        self._list(stream, [own for own in self.of(stream) if own is not snapshot])

    def expire(self, wall: int) -> None:
        if wall >= self._next_expiry:
            held = [(stream, own) for stream, some in self._all.items() for own in some]
            for stream, own in held:
                if self._expiry(own) <= wall:
                    self.delete(stream, own)
            later = (time for _, own in held if (time := self._expiry(own)) > wall)
            self._next_expiry = min(later, default=FOREVER)

    def _put_off(self, life: Life, wall: int) -> None:
        life.due_labels = life.labels + max(FEWEST_LABELS, int(GROWTH * life.labels))
        life.due_at = wall + self._limits.every

    def _expiry(self, snapshot: Snapshot) -> int:
        return FOREVER if snapshot.reason == NAMED else snapshot.taken_at + self._limits.max_age

    def _automatic(self, stream: Stream) -> list[Snapshot]:
        return [own for own in self.of(stream) if own.reason == AUTOMATIC]

    def _make_room(self, stream: Stream, wall: int) -> None:
        """When the partition's are too large together, the model that has most gives one up."""
        while len(own := self._automatic(stream)) > self._limits.snapshots:
            self.delete(stream, least_missed(own, wall))
        held = {name: some for name in self._all if (some := self._automatic(name))}
        excess = sum(s.bytes for some in held.values() for s in some) - self._limits.max_mb * 10**6
        while excess > 0:
            most = max(held, key=lambda name: (len(held[name]), name == stream, name or ""))
            held[most].remove(needless := least_missed(held[most], wall))
            self.delete(most, needless)
            excess -= needless.bytes

    def _list(self, stream: Stream, snapshots: list[Snapshot]) -> None:
        self._all[stream], name = snapshots, f"history/{json.dumps(stream)}"
        if snapshots:
            self._store.put_json(name, snapshots)
        else:
            self._store.delete(name)
            del self._all[stream]


def least_missed(snapshots: list[Snapshot], wall: int) -> Snapshot:
    """The one that leaves the smallest gap for its age, so that gaps grow with age."""
    ages = [wall - own.taken_at + SECOND for own in snapshots]
    inner = range(1, len(ages) - 1)
    return snapshots[min(inner, key=lambda n: ages[n - 1] / ages[n + 1], default=0)]


def time_name(time: int) -> str:
    """
    >>> time_name(86_400_500), time_in("1970-01-02T01:00+01:00"), time_in("before-launch")
    ('1970-01-02T00:00:00Z', 86400000, None)
    """
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}"


def time_in(name: str) -> int | None:
    """A time that states no zone is in UTC."""
    try:
        moment = datetime.fromisoformat(name)
    except ValueError:
        return None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND)


def _content_name(stream: Stream, name: str) -> str:
    return f"snapshot/{json.dumps([stream, name])}"
