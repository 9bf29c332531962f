"""Which of a table's rows get their label, and when."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.stages import batch as batches
from pipeline.tables import Chunk
from schemas import Record

MAX_DELAY = 10**10


@dataclass(frozen=True)
class Labelling:
    share: float = 1.0
    """The probability that a row after the warm-up is labelled."""
    warm_up: int = 0
    """This many first rows are all labelled."""
    delay: tuple[int, int] = (0, 0)
    """Each label's delay is drawn evenly from this range, unless the table gives it."""
    batch: int = 1
    """Labels wait for the end of their batch of this many rows, and then for their delay."""


class Labeller:
    """Draws for every row in turn, so a seed gives the same labels however rows are chunked."""

    def __init__(self, labelling: Labelling, seed: int) -> None:
        self._labelling = labelling
        self._random = np.random.default_rng([seed, 0])
        self._rows = 0

    def draw(self, chunk: Chunk) -> tuple[Array, Array]:
        """The indices of the next chunk's labelled rows, and how long each label takes."""
        labelling, rows = self._labelling, np.arange(self._rows, self._rows + len(chunk))
        self._rows += len(chunk)
        draws, lateness = self._random.random((len(chunk), 2)).T
        shortest, longest = labelling.delay
        drawn = shortest + np.floor(lateness * (longest - shortest + 1))
        delays = drawn if chunk.delays is None else np.ceil(chunk.delays)
        chosen = ((draws < labelling.share) | (rows < labelling.warm_up)) & (delays <= MAX_DELAY)
        assert chunk.labels is not None
        at = np.flatnonzero(chosen & chunk.labels.is_valid().to_numpy(zero_copy_only=False))
        return at, delays[at].astype(np.int64) + (-rows[at] - 1) % labelling.batch


class Pending:
    """Label records on their way. Each one's timestamp says when it is due."""

    def __init__(self) -> None:
        self._labels = Record.LABEL.batch([])

    def add(self, labels: pa.RecordBatch) -> None:
        merged = pa.concat_batches([self._labels, labels])
        self._labels = batches.sort_by(merged, merged["timestamp"].to_numpy())

    def take(self, until: int) -> pa.RecordBatch:
        """Those due by then, in order."""
        count = int(self._labels["timestamp"].to_numpy().searchsorted(until, "right"))
        due, self._labels = self._labels[:count], self._labels[count:]
        return due
