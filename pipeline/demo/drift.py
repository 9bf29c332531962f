"""A made-up stream: sensor readings of a machine whose four conditions slowly move."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.tables import Chunk

CLASSES = ("normal", "worn", "loose", "overheating")
SENSORS = {  # each with its usual level and spread, so that the features are far from scaled
    "temperature": (70, 5),
    "pressure": (1000, 40),
    "vibration": (0.3, 0.05),
    "speed": (1500, 100),
    "current": (12, 1),
    "noise": (80, 3),
}
CYCLE = 60_000  # events until the classes are back where they began


def drifting_stream(events: int, seed: int) -> Iterator[Chunk]:
    """Each class is a Gaussian whose centre travels on an ellipse."""
    rng = np.random.default_rng(seed)
    axes = rng.normal(scale=1.6, size=(2, len(CLASSES), len(SENSORS)))
    level, spread = np.array(list(SENSORS.values())).T
    for start in range(0, events, 10_000):
        angle = 2 * np.pi * np.arange(start, min(start + 10_000, events))[:, None] / CYCLE
        y = rng.integers(len(CLASSES), size=len(angle))
        centres = axes[0, y] * np.cos(angle) + axes[1, y] * np.sin(angle)
        X = level + spread * rng.normal(centres)
        yield Chunk(X.astype(np.float32), pa.array(CLASSES).take(y))
