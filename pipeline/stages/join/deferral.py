"""Some events are *deferred*: each is taught once, with its last label, after a wait.

With `labels.silence` all are, until their window has closed. If positives were taught as they came
and silence only later, the latest events would all seem positive, and so would every shop and hour
that is new. Provisional labels would mislead in the same way, so they wait for their corrections.
"""

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.settings import Settings
from pipeline.stages import batch as batches
from pipeline.stages.batch import EVENT, LABEL, NEVER
from pipeline.stages.join.matching import stamp
from pipeline.stages.join.provisional import Provisional
from pipeline.stages.join.sequencer import MAX_RELEASE_BYTES
from pipeline.stages.join.streams import Streams
from pipeline.stages.join.window import Window
from pipeline.stages.store import Store

ROW_BYTES = 100  # beside its features


class Deferral:
    def __init__(self, store: Store, settings: Settings, window: Window, streams: Streams) -> None:
        self._store, self._window, self._streams = store, window, streams
        self._class, join = settings.labels.silence, settings.join
        self._closing = join.window + join.grace + join.max_label_lag
        self._recent: list[int] = store.get_json("deferral", [NEVER, NEVER])
        """The times of the last two events."""
        self.provisional = Provisional(store)
        window.defers_new = bool(self._class or self._wait)

    @property
    def _wait(self) -> int:
        return self._closing if self._class else self.provisional.hold

    def settle(self, samples: pa.RecordBatch, now: int, widest: int) -> tuple[pa.RecordBatch, int]:
        """The samples with those whose wait is over by `now`, and how many of them were silent."""
        window, wait = self._window, self._wait
        window.defers_new = bool(self._class or wait)
        if not window.defers:
            return samples, 0
        window.close_before(window.expired_before if self._class else now - wait)
        places = np.flatnonzero(samples["kind"].to_numpy() == EVENT)
        reached = self._watermarks(samples["timestamp"].to_numpy()[places])
        if not window.has_closed:
            return samples, 0
        events, features = window.close(2 * MAX_RELEASE_BYTES // (widest + ROW_BYTES))
        numbers = np.ascontiguousarray(events["stream"])
        due = np.maximum(events["since"] + wait, events["labelled"] - stamp(0))
        labels = self._streams.classes(numbers, events["label"])
        closed = batches.make_rows(
            len(events),
            kind=LABEL,
            stream=self._streams.names(numbers),
            timestamp=due,
            features=features,
            label=labels.fill_null(self._class) if self._class else labels,
            serial=window.serials(events),
        )
        closed, refused = self._streams.admit_labels(closed, numbers)
        wanted = closed["label"].is_valid().to_numpy(zero_copy_only=False).copy()
        wanted[list(refused)] = False

        # Each follows the event that took the time past its wait, as it would in a live run.
        after = np.append(places, len(samples))[reached.searchsorted(due[wanted], "right")]
        merged = batches.concat([samples, batches.select(closed, wanted)])
        silent = int(np.count_nonzero(wanted & (events["label"] == 0)))
        return batches.sort_by(merged, np.append(np.arange(len(samples)), after)), silent

    def checkpoint(self) -> None:
        self.provisional.checkpoint()
        if self._window.defers:
            self._store.put_json("deferral", self._recent)

    def _watermarks(self, times: Array) -> Array:
        """At each event, the latest time that three in a row have reached."""
        times = np.concatenate((self._recent, times))
        self._recent = times[-2:].tolist()
        return np.maximum.accumulate(batches.reached(times))
