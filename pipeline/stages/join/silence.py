"""With `labels.silence`, each event is taught once, when its window has closed.

Its label waits until then too. If positives were taught as they came and silence only later, the
latest events would all seem positive, and so would every shop and hour that is new.
"""

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, LABEL, NEVER
from pipeline.stages.join.sequencer import MAX_RELEASE_BYTES
from pipeline.stages.join.streams import Streams
from pipeline.stages.join.window import Window
from pipeline.stages.store import Store

ROW_BYTES = 100  # beside its features


class Silence:
    def __init__(self, store: Store, settings: Settings, window: Window, streams: Streams) -> None:
        self._store, self._window, self._streams = store, window, streams
        self._class, join = settings.labels.silence, settings.join
        self._wait = join.window + join.grace + join.max_label_lag
        self._recent: list[int] = store.get_json("silence", [NEVER, NEVER])
        """The times of the last two events."""

    def settle(self, samples: pa.RecordBatch, widest: int) -> tuple[pa.RecordBatch, int]:
        """The samples with those of the closed events among them, and how many were silent."""
        if not self._window.defers:
            return samples, 0
        places = np.flatnonzero(samples["kind"].to_numpy() == EVENT)
        reached = self._watermarks(samples["timestamp"].to_numpy()[places])
        if not self._window.has_closed:
            return samples, 0
        events, features = self._window.close(2 * MAX_RELEASE_BYTES // (widest + ROW_BYTES))
        numbers, due = np.ascontiguousarray(events["stream"]), events["since"] + self._wait
        labels = self._streams.classes(numbers, events["label"])
        closed = batches.make_rows(
            len(events),
            kind=LABEL,
            stream=self._streams.names(numbers),
            timestamp=due,
            features=features,
            label=labels.fill_null(self._class) if self._class else labels,
            serial=np.ascontiguousarray(events["serial"]),
        )
        closed, refused = self._streams.admit_labels(closed, numbers)
        wanted = closed["label"].is_valid().to_numpy(zero_copy_only=False).copy()
        wanted[list(refused)] = False

        # Each follows the event that took the time past its window, as it would in a live run.
        after = np.append(places, len(samples))[reached.searchsorted(due[wanted], "right")]
        merged = batches.concat([samples, batches.select(closed, wanted)])
        silent = int(np.count_nonzero(wanted & (events["label"] == 0)))
        return batches.sort_by(merged, np.append(np.arange(len(samples)), after)), silent

    def checkpoint(self) -> None:
        if self._window.defers:
            self._store.put_json("silence", self._recent)

    def _watermarks(self, times: Array) -> Array:
        """At each event, the latest time that three in a row have reached."""
        times = np.concatenate((self._recent, times))
        self._recent = times[-2:].tolist()
        return np.maximum.accumulate(np.minimum(np.minimum(times[:-2], times[1:-1]), times[2:]))
