"""A short run that leaves something of every kind in the stored formats.

`python -m tests.formats.story FILE` stores it. Do that once for each new version of a format, and
never replace the file of a released one.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

import numpy as np

import learners
from learners.encoder.network import Network
from pipeline.runtime.relay import Entry
from pipeline.runtime.tasks import SourceTask, StageTask
from pipeline.settings import INPUTS, Settings
from pipeline.stages.intake import Intake, Read, Source
from pipeline.stages.join import Join
from pipeline.stages.learn import Learn
from schemas import Record, as_dicts
from tests.support.records import NOW
from tests.support.stages import event, label

EVENTS = 4500  # fills a page of published classes


def features(n):
    return [10.0 * (n % 2) + n % 7 / 7, n % 5]


def named(n):
    return {
        "numbers": {"price": n % 4 + 0.5},
        "categories": {"shop": f"s{n % 3}"},
        "texts": {"note": f"it came on day {n % 7}"},
        "times": {"at": NOW},
        "tags": {"seen": ["a", "b"]},
    }


PROBES = [features(n) for n in range(6)]


def name(n):
    return ("even", "odd")[n % 2]


class Story:
    """The runner's tasks with no broker. `state` and `logs` stand for the internal topics."""

    def __init__(self, kind):
        queries = {"budget": "1/1000", "strategy": "memory"}
        self.settings = Settings.of(learner={"kind": kind}, queries=queries)
        self.intake = Intake(self.settings, dict.fromkeys(INPUTS, 1))
        self.sources = {role: SourceTask(role, [Source(role, 0)], 0) for role in INPUTS}
        makers = {"arrivals": partial(Join, partitions=1), "samples": Learn}
        self.tasks = {role: StageTask(role, 0, make) for role, make in makers.items()}
        self.state, self.logs = {}, {}

    def feed(self, **inputs):
        """Returns the public records, by role."""
        reads = []
        for role, task in self.sources.items():
            record = Record.FEATURE if role == "features" else Record.LABEL
            reads.append(Read(task.sources[0], (), True, record.batch(inputs.get(role, ()))))
        outputs, published = [self.intake.process(reads, NOW)], {}
        for output in outputs:
            for role, records in output.records:
                published.setdefault(role, []).extend(as_dicts(records))
            batches = [("arrivals", b) for b in output.arrivals]
            for role, batch in batches + [("samples", b) for _, b in output.samples]:
                task = self.tasks[role]
                value = self.logs[f"{role}/{task.offset}"] = batch.to_bytes()
                outputs.append(task.process(Entry(value, task.offset)))
        for role, task in (self.sources | self.tasks).items():
            self.state |= {f"{role}/{key}": value for key, value in task.changes()}
        return published

    def tell(self):
        for task in self.tasks.values():
            task.load(self.settings)
            task.take_over(self.settings)
        labels = [label(n, n + 1, name(n), stream="s") for n in range(0, EVENTS, 15)]
        labels += [label("early", 5, "odd", stream="s"), label("queued", 10**5, stream="s")]
        self.feed(features=self.events(range(EVENTS)), labels=labels)
        for task in self.tasks.values():
            task.checkpoint()
        self.logs.clear()
        self.feed(features=self.events(range(EVENTS, 5100)))  # asks a query after the checkpoint

    @staticmethod
    def events(numbers):
        return [event(n, n, features(n), stream="s", **named(n)) for n in numbers]


def store(path):
    with ZipFile(path, "x", ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as folder:
        for kind in learners.KINDS:
            story = Story(kind)
            story.tell()
            for topic, records in (("state", story.state), ("logs", story.logs)):
                for key, value in records.items():
                    if value is not None:
                        archive.writestr(f"{kind}/{topic}/{key}", value)
            model = story.tasks["samples"].stage.models.peek("s").active.model
            model.save(Path(folder, kind))
            archive.writestr(f"{kind}/expected", json.dumps(model.predict_proba(PROBES).tolist()))
            archive.write(Path(folder, kind), f"{kind}/model")
        levels, layer = np.float32([[0], [0], [1]]), np.float32([[3], [1]])  # 3 * sqrt(x) + 1
        archive.writestr("encoder", Network(levels, [layer]).to_bytes())


if __name__ == "__main__":
    store(sys.argv[1])
