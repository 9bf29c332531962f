"""The input that every contender gets, and how a contender is watched from outside."""

import time
from contextlib import closing, contextmanager
from copy import replace
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from confluent_kafka import Consumer, TopicPartition

from pipeline.kafka.connection import QUIET
from schemas import Record
from tests.support.deployment import WEAKSTREAM, Deployment

START = 1_700_000_000_000
DELAY = 100  # events


@dataclass(frozen=True)
class Load:
    """Overlapping Gaussian classes. A share of the events get a label, 100 events late."""

    events: int
    width: int = 8
    streams: int = 0
    in_turn: bool = False
    """Whether the streams come one after another, and not at random."""
    classes: int = 2
    partitions: int = 1
    labelled: float = 0.25
    spacing: int = 1
    """Milliseconds of event time between events."""
    settings: dict = field(default_factory=dict)

    def records(self, start, stop):
        """The features and labels of these events."""
        rng, numbers = np.random.default_rng(start), np.arange(start, stop)
        y = rng.integers(self.classes, size=len(numbers))
        X = rng.standard_normal((len(y), self.width), np.float32)
        X += (y[:, None] * 2 / np.sqrt(self.width)).astype(np.float32)
        common = {"id": pa.array(numbers).cast(pa.string())}
        if self.streams:
            drawn = numbers if self.in_turn else rng.integers(self.streams, size=len(y))
            common["stream"] = pa.array(drawn % self.streams).cast(pa.string())
        times = START + numbers * self.spacing
        lists = pa.FixedSizeListArray.from_arrays(X.ravel(), self.width)
        features = Record.FEATURE.columns(**common, timestamp=times, features=lists)
        names = ["no", "yes", *(f"class {n}" for n in range(2, self.classes))]
        known = times + DELAY * self.spacing
        labels = Record.LABEL.columns(**common, timestamp=known, label=np.array(names)[y])
        return features, labels.filter(rng.random(len(y)) < self.labelled)

    def encoded(self, deployment, start, stop):
        """Each record's topic, value, key and time. A join in Quix Streams needs the id as key."""
        found = []
        for role, batch in zip(("features", "labels"), self.records(start, stop), strict=True):
            columns = batch["id"].to_pylist(), batch["timestamp"].to_pylist()
            found += zip(
                repeat(deployment.topic(role)), deployment.codec(role).encode(batch), *columns
            )
        return found

    def send(self, deployment, start, stop):
        step = 400_000 // self.width
        for first in range(start, stop, step):
            produce(deployment, self.encoded(deployment, first, min(first + step, stop)))


def produce(deployment, records):
    for topic, value, key, stamp in records:
        deployment.producer.produce(topic, value, key, timestamp=stamp)
    deployment.producer.flush()


@contextmanager
def deployed(broker, load):
    """A pipeline with default settings, whose topics are deleted afterwards."""
    settings = load.settings | {"kafka": {"partitions": 8, "session_timeout": "10s"}}
    with closing(Deployment(broker, broker.folder, **settings)) as deployment:
        for role in ("features", "labels"):
            deployment.create(role, load.partitions, **{"retention.ms": "-1"})
        deployment.create("predictions", 1, **{"retention.ms": "-1"})
        yield deployment
    admin = broker.admin()
    topics = [topic for topic in admin.list_topics().topics if deployment.name in topic]
    for deleted in admin.delete_topics(topics).values():
        deleted.result()


def observer(deployment, latest=False):
    """A `read_committed` consumer of the predictions."""
    options = {"bootstrap.servers": deployment.broker.bootstrap, "group.id": "observer"}
    consumer = Consumer(
        options | QUIET | {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    )
    consumer.assign([TopicPartition(deployment.topic("predictions"), 0, -1 if latest else 0)])
    return consumer


class Reading(NamedTuple):
    predictions: int
    cpu: float
    wall: float
    memory: int


def cpu_seconds(workers):
    return sum(sum(psutil.Process(worker.pid).cpu_times()[:2]) for worker in workers)


def peak_memory(worker):
    """The most that the process has ever had resident, in bytes."""
    with open(f"/proc/{worker.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def watch(deployment, workers, count):
    """Readings, from now until so many predictions are committed."""
    began, seen = time.monotonic(), 0
    with closing(observer(deployment)) as consumer:
        while seen < count:
            for worker in workers:
                assert worker.poll() is None, worker.log.read_text()
            if arrived := len(consumer.consume(min(count - seen, 50_000), 0.1)):
                seen += arrived
                memory = psutil.Process(workers[0].pid).memory_info().rss
                yield Reading(seen, cpu_seconds(workers), time.monotonic() - began, memory)


def drain(broker, load, program=WEAKSTREAM, workers=1):
    """What it costs to work off a backlog, start-up included."""
    with deployed(broker, load) as deployment:
        load.send(deployment, 0, load.events)
        started = [deployment.start(program) for _ in range(workers)]
        *_, last = watch(deployment, started, load.events)
        return last._replace(memory=max(map(peak_memory, started)))


def net_cost(broker, load, program=WEAKSTREAM, workers=1):
    """The same less start-up, which is what 200 events cost."""
    tiny = replace(load, events=200, streams=min(load.streams, 8))
    drain(broker, tiny, program)  # compiles whatever is not cached yet
    start, whole = (drain(broker, each, program, workers) for each in (tiny, load))
    return Reading(load.events, whole.cpu - start.cpu, whole.wall - start.wall, whole.memory)
