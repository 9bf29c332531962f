"""`demo --serve`: handwritten digits without labels, and both pages, until Ctrl-C."""

import socket
import time
from collections import deque
from contextlib import ExitStack
from itertools import count
from threading import Event

import numpy as np
from sklearn.datasets import load_digits

from pipeline import process
from pipeline.clock import now_ms
from pipeline.demo.show import console, running
from pipeline.kafka.embedded import EmbeddedGroup
from pipeline.kafka.feed import Feed
from pipeline.kafka.outbox import Outbox
from pipeline.records import formats
from pipeline.runtime.worker import Worker
from pipeline.settings import Settings
from pipeline.web.desk.server import Desk
from pipeline.web.monitor.dashboard import dashboard
from pipeline.web.site import serving

TICK = 0.25  # seconds
EVENTS_A_TICK = 25
RECENT = 400  # predictions that the rolling accuracy spans


class Digits:
    """Sends the images in random order, and scores predictions by the classes that it withholds."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self._X, y = load_digits(return_X_y=True)
        self._truths, self._rng, self._serial = y.astype(str), np.random.default_rng(seed), count()
        self._features, self._metrics = Outbox(settings, "features"), Outbox(settings, "metrics")
        self._codec = formats.codec(settings, "predictions")
        self.feed = Feed(settings, ["predictions"])
        self._recent: deque[bool] = deque(maxlen=RECENT)
        self._right = self._scored = 0

    def send(self) -> None:
        self._features.send(
            {"id": f"digit-{i}-{next(self._serial)}", "timestamp": now_ms(), "features": self._X[i]}
            for i in self._rng.integers(len(self._X), size=EVENTS_A_TICK)
        )

    def score(self) -> None:
        predictions = self._codec.decode([item.value for item in self.feed.poll(0)]).batch
        ids, guesses = predictions["id"].to_pylist(), predictions["label"].to_pylist()
        truths = self._truths[[int(id_.split("-")[1]) for id_ in ids]].tolist()
        if not (hits := [guess == truth for guess, truth in zip(guesses, truths, strict=True)]):
            return
        self._recent.extend(hits)
        self._right, self._scored = self._right + sum(hits), self._scored + len(hits)
        values = {"labels_right": self._right, "labels_scored": self._scored}
        values |= {"recent_right": sum(self._recent), "recent_scored": len(self._recent)}
        audit = {"source": "audit", "timestamp": now_ms(), "values": values, "classes": {}}
        self._metrics.send([audit])


def serve(
    group: EmbeddedGroup, for_desk: socket.socket, for_dashboard: socket.socket, seed: int
) -> None:
    settings, worker, stopped = group.settings, Worker(group), Event()
    digits, desk = Digits(settings, seed), Desk(settings, classes=list("0123456789"))
    process.on_stop_signal(stopped.set)
    with ExitStack() as stack:
        stack.callback(digits.feed.close)
        ended = stack.enter_context(running(worker))
        address = stack.enter_context(serving(desk.app, for_desk))
        site = dashboard(settings, worker.reporter, address)
        figures = stack.enter_context(serving(site, for_dashboard))
        console.print(f"The desk is at {address}")
        console.print(f"The dashboard is at {figures}")
        console.print("Type the digit that you see, and watch accuracy rise. Ctrl-C stops.")
        while not (stopped.wait(TICK - time.monotonic() % TICK) or ended.done()):
            digits.send()
            digits.score()
