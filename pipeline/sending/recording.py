"""A recording's records, for `replay --publish`."""

from collections.abc import Iterator
from copy import replace

from pipeline.kafka.sender import Parcel
from pipeline.recording import timeline
from pipeline.recording.file import Recording
from pipeline.sending.parcels import Pace
from pipeline.settings import INPUTS, SECOND, Settings


def recorded(
    recording: Recording, settings: Settings, speed: float | None, keep_timestamps: bool
) -> Iterator[Parcel]:
    """A recording's records, byte for byte, with `speed` seconds of event time to the second."""
    reading = replace(recording.settings, registry=settings.registry)
    pace = Pace(speed and speed * SECOND)
    columns = ["key", "value", "headers", "partition", *["timestamp"] * keep_timestamps]
    for rows, times in timeline.raw(recording, reading):
        for step in pace.steps(times):
            roles = rows["role"].to_numpy()[step]
            for number, role in enumerate(INPUTS):
                yield Parcel(role, rows[step].select(columns).filter(roles == number).to_pylist())
