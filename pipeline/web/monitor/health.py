"""Tells a stuck or recovering worker from a working one."""

import time
from typing import NamedTuple

from pipeline.runtime.reporter import Reporter

STALLED = 20  # seconds without a cycle, after which a worker is not ready
STUCK = 120  # longer than any wait for Kafka that ends by itself
STUCK_STARTING = 600  # a first start compiles the learner


class Health(NamedTuple):
    state: str
    """The worker's phase, or stalled, or stuck."""
    healthy: bool
    ready: bool


def health(reporter: Reporter) -> Health:
    phase, silent = reporter.phase, time.monotonic() - reporter.alive_at
    if silent > (STUCK_STARTING if phase == "starting" else STUCK):
        return Health("stuck", healthy=False, ready=False)
    if phase == "running" and silent > STALLED:
        return Health("stalled", healthy=True, ready=False)
    return Health(phase, healthy=True, ready=phase == "running")
