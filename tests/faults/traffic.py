"""The harness's producers and annotator, which go on through every fault."""

import threading
import time
from contextlib import closing

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from pipeline.kafka.connection import QUIET

STREAMS = ("north", "south", "east", "west", "hill", "coast")
START, DELAY = 1_700_000_000_000, 100


class Traffic(threading.Thread):
    """A quarter of the events get a label. Of those, a tenth come twice and a tenth wrong first."""

    def __init__(self, deployment, events, seed):
        super().__init__(daemon=True)
        rng = np.random.default_rng(seed)
        self.deployment, self.total = deployment, events
        self.y = rng.integers(3, size=events)
        self.X = (rng.normal(size=(events, 8)) + self.y[:, None]).astype(np.float32)
        self.streams = rng.choice(STREAMS, events).tolist()
        draw = rng.random(events)
        self.copies = (draw < 0.25).astype(int) + (draw < 0.025)
        self.corrected = (draw > 0.225) & (draw < 0.25)
        self.sent, self.predicted, self.rate, self.answered = 0, 0, 0.0, set()
        self.ended = threading.Event()

    def run(self):
        deployment = self.deployment
        options = {"bootstrap.servers": deployment.broker.bootstrap, "group.id": "annotator"}
        options |= QUIET | {"enable.auto.commit": False, "socket.timeout.ms": 5000}
        queries, predictions = map(deployment.topic, ("queries", "predictions"))
        with closing(Consumer(options)) as consumer:
            consumer.assign([TopicPartition(topic, 0, 0) for topic in (queries, predictions)])
            last = time.monotonic()
            while not self.ended.is_set():
                news = [m for m in consumer.consume(50_000, 0.2) if not m.error()]
                asked = [m.value() for m in news if m.topic() == queries]
                self.predicted += len(news) - len(asked)
                self._answer(asked)
                elapsed, last = time.monotonic() - last, time.monotonic()
                self._send(min(self.total, self.sent + min(int(self.rate * elapsed), 20_000)))

    def _label(self, n):
        identity = {"id": str(n), "stream": self.streams[n]}
        return identity | {"timestamp": START + n + DELAY, "label": f"class {self.y[n]}"}

    def _wrong_label(self, n):
        wrong = {"timestamp": START + n + DELAY // 2, "label": f"class {(self.y[n] + 1) % 3}"}
        return self._label(n) | wrong

    def _event(self, n):
        return self._label(n) | {
            "timestamp": START + n,
            "features": self.X[n],
            "numbers": {"price": n % 97 / 4},
            "categories": {"shop": f"s{n % 50}"},
            "texts": {"note": f"it is number {n % 9}"},
            "times": {"ordered": START - n % 1000 * 60_000},
            "tags": {"seen": ["a", "b", "c"][: n % 4]},
        }

    def _send(self, stop):
        numbers = range(self.sent, stop)
        self.deployment.send("features", map(self._event, numbers))
        wrong = [self._wrong_label(n) for n in numbers if self.corrected[n]]
        right = [self._label(n) for n in numbers for _ in range(self.copies[n])]
        self.deployment.send("labels", sorted(wrong + right, key=lambda y: y["timestamp"]))
        self.sent = stop

    def _answer(self, values):
        asked = self.deployment.codec("queries").decode(values).batch["id"].to_pylist()
        asked = [id_ for id_ in asked if not self.corrected[int(id_)]]  # or the count would vary
        self.deployment.send("answers", [self._label(int(id_)) for id_ in asked])
        self.answered.update(map(int, asked))
