"""The stages under a test's control: any partitions, any wall time, and crashes."""

import json
from collections import defaultdict

from pipeline.kafka.clients import Raw
from pipeline.runtime.tasks import StageTask
from pipeline.settings import INPUTS, SOURCES, Settings
from pipeline.stages import controls
from pipeline.stages.batch import EVENT, KIND_NAMES, LABEL, Batch
from pipeline.stages.intake import Intake, Read, Source
from pipeline.stages.join import Join
from pipeline.stages.learn import Learn
from pipeline.stages.packing import unpack
from pipeline.stages.store import Store
from schemas import Record, as_dicts
from tests.support.records import NOW

WALL = NOW + 20 * 86_400_000  # the stream is a recording, so its time may run fast


def event(id_, time, features=(1.0, 2.0), **more):
    return {"id": str(id_), "timestamp": NOW + time, "features": list(features), **more}


def label(id_, time, value="yes", **more):
    return {"id": str(id_), "timestamp": NOW + time, "label": value, **more}


class Host:
    """One stage with a log and a state topic, kept as the runner keeps them."""

    def __init__(self, make):
        self.make, self.topic, self.log, self.unsaved = make, {}, [], []
        self.generation = 0
        self.restart()

    def process(self, batch):
        self.log.append(value := batch.to_bytes())
        output = self.stage.process(Batch.from_bytes(value))
        self.unsaved.append((value, json.dumps(output.journal)))
        return output

    def checkpoint(self):
        self.stage.checkpoint()
        self.store.seal()
        changes = self.store.changes()
        self.generation = self.store.generation
        self.topic.update(changes)
        self.unsaved.clear()
        assert self.store.shipped == sum(value is not None for value in self.topic.values())
        return changes

    def restart(self):
        self.store = Store()
        for key, value in self.topic.items():
            self.store.restore(key, value)
        self.store.resume(self.generation)
        self.stage = self.make(self.store)
        for value, journal in self.unsaved:
            self.stage.process(Batch.from_bytes(value), json.loads(journal))


class Rig:
    def __init__(self, partitions=1, learn=True, **sections):
        sections.setdefault("learner", {}).setdefault("kind", "mpart")
        self.settings = settings = Settings.of(**sections)
        self.sources = {(r, n): Source(r, n) for r in SOURCES for n in range(partitions)}
        self.intake = Intake(settings, dict.fromkeys(INPUTS, partitions))
        self.join = Host(lambda store: Join(store, self.settings, partitions=1))
        self.learn = Host(lambda store: Learn(store, self.settings)) if learn else None
        self.hosts = [host for host in (self.join, self.learn) if host]
        self.wall, self.samples, self.out = WALL, [], defaultdict(list)
        self.controls, self.receipts, self.origins = 0, [], []

    def feed(self, features=(), labels=(), answers=(), behind=(), wait=0, partition=0, control=()):
        """One fetch. Records are dictionaries or `Raw`; `behind` sources have more to read."""
        self.wall += wait
        given = {"features": features, "labels": labels, "answers": answers, "control": control}
        reads = []
        for (role, number), source in self.sources.items():
            records = list(given[role]) if number == partition else []
            caught_up = role not in behind and (role, number) not in behind
            if records and isinstance(records[0], dict):
                kind = Record.FEATURE if role == "features" else Record.LABEL
                reads.append(Read(source, (), caught_up, kind.batch(records)))
            else:
                reads.append(Read(source, records, caught_up))
        outputs = [self.intake.process(reads, self.wall)]
        for output in outputs:
            self.receipts += map(controls.read, output.receipts)
            self.origins += output.snapshots.values()
            for role, records in output.records:
                self.out[role] += as_dicts(records)
            for _, batch in output.samples:
                self.samples += batch.rows.to_pylist()
                if self.learn:
                    outputs.append(self.learn.process(batch))
            outputs += [self.join.process(batch) for batch in output.arrivals]

    def control(self, action, behind=(), **fields):
        """Returns how many models it changed."""
        value, offset = json.dumps({"action": action} | fields).encode(), self.controls
        self.controls += 1
        self.feed(control=[Raw(0, offset, 0, None, value, ())], behind=behind)
        return sum(receipt.models for receipt in self.receipts if receipt.of == offset)

    def restart(self, origin=None, **sections):
        """With these sections in place of the present ones."""
        self.checkpoint()
        values = self.settings.model_dump(exclude_unset=True) | sections
        self.settings = Settings.of(**values).with_origin(origin or self.settings.origin)
        self.intake = Intake(self.settings, dict.fromkeys(INPUTS, 1))
        self.crash()

    def idle(self, wait=2000):
        self.feed(wait=wait)

    def crash(self):
        for host in self.hosts:
            host.restart()

    def checkpoint(self):
        for host in self.hosts:
            host.checkpoint()

    @property
    def joined(self):
        """Each labelled sample, as (stream, id, label, features)."""
        labelled = (row for row in self.samples if row["kind"] == LABEL)
        return [
            (r["stream"], r["id"], r["label"], unpack(r["features"])["features"]) for r in labelled
        ]

    @property
    def order(self):
        return [(KIND_NAMES[row["kind"]], row["id"]) for row in self.samples]

    @property
    def new_events(self):
        return [row["id"] for row in self.samples if row["kind"] == EVENT]

    @property
    def counts(self):
        return defaultdict(int, self.join.stage.metrics()[0]["values"])

    @property
    def causes(self):
        return [letter["cause"] for letter in self.out["dead_letters"]]

    def model(self, stream=None):
        return self.learn.stage.models.peek(stream)

    def learned(self, stream=None):
        return self.model(stream).values()["model_labels"]


def restarted(then, now):
    """A learn task that was saved under some settings, once it has taken over under others."""
    first, second = StageTask("samples", 0, Learn), StageTask("samples", 0, Learn)
    first.load(then)
    first.take_over(then)
    for change in first.changes():
        second.restore(*change)
    second.load(now)
    second.take_over(now)
    return second
