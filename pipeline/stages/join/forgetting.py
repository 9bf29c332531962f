"""Which of the rows that the join holds a `forget` is about."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners import Array
from pipeline.stages import batch as batches
from pipeline.stages import serials
from pipeline.stages.controls import Forget
from pipeline.stages.join.matching import WAITING_LABEL


class Forgotten:
    """A label that names no stream may be for any stream's event, so it goes with each."""

    def __init__(self, control: Forget) -> None:
        self._ids = serials.id_hashes([id_.encode() for id_ in control.ids or ()])
        self._streams = np.array(list(map(batches.hash_of, control.streams or ())), np.uint64)
        self._control = control

    def among_entries(self, entries: Array) -> Array:
        streams = entries["key"] ^ entries["alias"]
        return self._meant(streams, entries["alias"], entries["state"] == WAITING_LABEL)

    def among_rows(self, rows: pa.RecordBatch) -> Array:
        ids = serials.id_hashes(rows["id"].cast(pa.binary()).to_pylist())
        is_label = pc.is_valid(rows["label"]).to_numpy(zero_copy_only=False)
        return self._meant(batches.hashes(rows["stream"]), ids, is_label)

    def _meant(self, streams: Array, ids: Array, is_label: Array) -> Array:
        meant = np.ones(len(ids), bool)
        if self._control.streams is not None:
            meant = np.isin(streams, self._streams)
        if self._control.ids is not None:
            meant = (meant | is_label & (streams == 0)) & np.isin(ids, self._ids)
        return meant
