"""A recording's records, for `replay --publish`."""

from collections.abc import Iterator
from copy import replace

import pyarrow.compute as pc

from pipeline.kafka.sender import Parcel
from pipeline.recording import timeline
from pipeline.recording.file import Recording
from pipeline.sending.parcels import Pace
from pipeline.settings import SECOND, Settings


def recorded(
    recording: Recording, settings: Settings, speed: float | None, keep_timestamps: bool
) -> Iterator[Parcel]:
    """A recording's records, byte for byte, with `speed` seconds of event time to the second."""
    reading = replace(recording.settings, registry=settings.registry)
    pace = Pace(speed and speed * SECOND)
    columns = ["key", "value", "headers", "partition", *["timestamp"] * keep_timestamps]
    for rows, times in timeline.raw(recording, reading):
        for step in pace.steps(times):
            for role in (roles := rows[step]["role"]).unique().to_pylist():
                own = rows[step].select(columns).filter(pc.equal(roles, role))
                yield Parcel(role, own.to_pylist())
