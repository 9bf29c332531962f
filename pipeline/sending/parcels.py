"""Records that are ready for Kafka, and the pace at which they go."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.errors import Refusal
from pipeline.kafka.sender import Parcel
from pipeline.records import formats
from pipeline.settings import Settings
from pipeline.stages import batch as batches

TICKS = 50  # parcels a second, when the pace is set


class Pace:
    """Lets `speed` units pass in a second, counted from the first call; None is flat out."""

    def __init__(self, speed: float | None) -> None:
        self._speed = speed
        self._origin: tuple[float, int] | None = None

    def steps(self, positions: Array) -> Iterator[slice]:
        """Slices of ascending positions, each when the time for its last has come."""
        if self._speed is None or not len(positions):
            yield slice(0, len(positions))
            return
        began, first = self._origin = self._origin or (time.monotonic(), int(positions[0]))
        seconds = (positions - first) / self._speed
        for _, start, stop in batches.groups((seconds * TICKS).astype(np.int64)):
            time.sleep(max(began + seconds[stop - 1] - time.monotonic(), 0))
            yield slice(start, stop)


def require_our_format(settings: Settings, role: str) -> None:
    if getattr(settings.mapping, role, None):
        raise Refusal(
            f"mapping.{role} expects records of your own format, which `send` cannot write"
        )


def encoded(settings: Settings, role: str, records: pa.RecordBatch) -> Parcel:
    values = formats.codec(settings, role).encode(records) if len(records) else []
    keyed = zip(formats.keys(role, records), values, strict=True)
    return Parcel(role, [{"key": key, "value": value} for key, value in keyed])
