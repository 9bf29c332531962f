"""What a pipeline would make of a sample: which records go in, and which labels join."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.clock import now_ms
from pipeline.records import formats
from pipeline.records.mapped import without_filtered
from pipeline.records.raw import RawRecord
from pipeline.settings import DAY, HOUR, MINUTE, Settings
from pipeline.stages.batch import NEVER
from pipeline.stages.intake.checks import faults
from schemas import Decoded

WINDOWS = (5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 30 * DAY)


def admitted(settings: Settings, role: str, records: Sequence[RawRecord]) -> Decoded:
    """The records that intake would pass on, and the cause for each that it would refuse."""
    batch, errors = formats.reader(settings, role)(records)
    broken = faults(batch, NEVER, now_ms())
    decoded = np.delete(np.arange(len(records)), list(errors))
    errors |= {int(decoded[index]): cause for index, cause in broken.items()}
    return Decoded(
        batch.take(np.delete(np.arange(len(batch)), list(broken))), without_filtered(errors)
    )


def pairs(features: pa.RecordBatch, labels: pa.RecordBatch) -> tuple[Array, Array]:
    """The rows of the events that have a label, and those of their labels."""
    rows: dict[tuple[str, str | None], int] = {}
    for row, (id_, stream) in enumerate(_identities(features)):
        rows[id_, stream] = rows[id_, None] = row
    found = np.array([rows.get(identity, -1) for identity in _identities(labels)], np.int64)
    return found[found >= 0], np.flatnonzero(found >= 0)


def delays(features: pa.RecordBatch, labels: pa.RecordBatch) -> Array:
    """For each label that has an event, how many milliseconds after it the label is stamped."""
    of_events, of_labels = pairs(features, labels)
    stamped, happened = labels["timestamp"].to_numpy(), features["timestamp"].to_numpy()
    found: Array = stamped[of_labels] - happened[of_events]
    return found


def window_for(seen: Array) -> int:
    """A round window that holds nearly all of these delays, with room to spare.

    >>> window_for(np.array([MINUTE, 2 * HOUR])) == 6 * HOUR
    True
    """
    needed = 1.5 * np.quantile(np.abs(seen), 0.99)
    return next((window for window in WINDOWS if window >= needed), (int(needed) // DAY + 1) * DAY)


def _identities(batch: pa.RecordBatch) -> list[tuple[str, str | None]]:
    return list(zip(batch["id"].to_pylist(), batch["stream"].to_pylist(), strict=True))
