"""A worker's view of itself, and the pace at which it publishes metrics."""

import os
import socket
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from pipeline.clock import now_ms
from pipeline.kafka.clients import Partition
from pipeline.runtime.tasks import Task
from pipeline.runtime.timeline import Rate, Timeline
from schemas import Record

INTERVAL = 1.0  # seconds between metrics, unless they are costly
MAX_SHARE = 0.01  # of a worker's time
MOST_MODELS = 1000  # of one task in one report
IDLE_INTERVAL = 5.0  # seconds between a worker's own records when nothing else has changed

type Phase = Literal["starting", "recovering", "running", "stopping"]


class Reporter:
    """Other threads may read `phase`, `alive_at` and `lag`."""

    def __init__(self, worker: str) -> None:
        self.worker = worker
        self.phase: Phase = "starting"
        self.alive_at = time.monotonic()
        """When the worker last finished a cycle or a step of recovery."""
        self.lag: dict[str, int] = {}
        """For each topic's role, the offsets left in this worker's partitions."""
        self._began: list[int] = []
        self._latencies: deque[float] = deque(maxlen=500)
        self._sent: dict[tuple[str, str | None], dict[str, Any]] = {}
        self._next_at = self._sent_at = 0.0
        self._rate, self._timeline = Rate(), Timeline(worker)

    def beat(self, phase: Phase) -> None:
        self.phase, self.alive_at = phase, time.monotonic()

    def predicted(self, began: int) -> None:
        """Notes predictions that are about to be committed, and when intake read their events."""
        self._began.append(began)

    def committed(self) -> None:
        self._latencies.extend(max(now_ms() - began, 0) for began in self._began)
        self._began = []

    def due(self, tasks: Mapping[Partition, Task], final: bool) -> pa.RecordBatch | None:
        """The metric records to publish now, if any."""
        started = time.monotonic()
        if started < self._next_at and not final:
            return None
        most = None if final else MOST_MODELS
        every, now = [metric for task in tasks.values() for metric in task.metrics(most)], now_ms()
        events = {
            m["name"]: m["values"].get("features", 0) for m in every if m["source"] == "intake"
        }
        own = self._own(self._rate.hear(events, now), final)
        metrics, batch = list(filter(self._is_new, every)), None
        if metrics or final or started - self._sent_at >= IDLE_INTERVAL:
            lead = "{}/{}".format(*min(tasks))
            metrics += [*self._timeline.add(metrics, own["values"], lead, now, final), own]
            batch = Record.METRIC.batch(metric | {"timestamp": now} for metric in metrics)
            self._sent_at = started
        self._next_at = started + max(INTERVAL, (time.monotonic() - started) / MAX_SHARE)
        return batch

    def _is_new(self, metric: dict[str, Any]) -> bool:
        if metric["source"] == "learn":  # which says only what is new, and may be of many
            return True
        key = metric["source"], metric["name"]
        last, self._sent[key] = self._sent.get(key), metric
        return metric != last

    def _own(self, rate: float, final: bool) -> dict[str, Any]:
        values: dict[str, float] = {f"lag_{role}": lag for role, lag in self.lag.items()}
        values |= {"cpu_seconds": time.process_time(), "events_per_second": rate}
        values |= {f"pid/{socket.gethostname()}": os.getpid()} | ({"stopped": 1} if final else {})
        if self._latencies:
            median, tail = np.percentile(self._latencies, [50, 99]).tolist()
            values |= {"latency_median_ms": median, "latency_p99_ms": tail}
        return {"source": "worker", "name": self.worker, "values": values, "classes": {}}
