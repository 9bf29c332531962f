"""Lets the features by position change while the join and the models go on as they were.

Intake turns each event into the pipeline's first layout: a feature that has been added travels as
a named number, and one that has been removed is missing. Queries are turned back.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Alignment
from pipeline.settings import Settings
from pipeline.stages import packing
from pipeline.stages.packing import Parts


class Layouts:
    def __init__(self, settings: Settings) -> None:
        first, today = settings.stored_layout or [], settings.features.layout or []
        known = [*settings.origin.layouts, today] if settings.origin.layouts else []
        by_width = {len(names): names for names in known}
        self._inward = {
            width: Alignment(names, first, copies=True)
            for width, names in by_width.items()
            if names != first
        }
        removed = set(first).difference(today)
        self._outward = Alignment(first, today, removed, True) if known and first != today else None
        self._width = len(first)

    def stored(self, events: pa.BinaryArray) -> pa.BinaryArray:
        """An event's width tells which layout it has, so producers can change in their own time."""
        return _aligned(events, self._inward)

    def shown(self, event: bytes) -> bytes:
        if not self._outward:
            return event
        shown: bytes = _aligned(pa.array([event]), {self._width: self._outward})[0].as_py()
        return shown


def _aligned(events: pa.BinaryArray, by_width: dict[int, Alignment]) -> pa.BinaryArray:
    widths = Parts.of(events).widths if by_width else np.zeros(0)
    for width, align in by_width.items():
        if count := int((own := widths == width).sum()):
            rows = packing.binary(align(Parts.of(events.filter(own)).packed(0, count)))
            events = pc.replace_with_mask(events, own, rows)
    return events
