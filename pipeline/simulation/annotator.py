"""The simulated annotator of `evaluate`, `replay` and the demo."""

import numpy as np
import pyarrow as pa

from learners import Array
from pipeline.simulation.labelling import Pending
from schemas import Record


class Annotator:
    """Whoever simulates the stream knows its classes and its clock, and gives both with a query.

    >>> annotator = Annotator()
    >>> queries = pa.record_batch({"id": ["a", "b"], "stream": pa.nulls(2, pa.string())})
    >>> annotator.ask(queries, pa.array(["good", None]), due=5)
    >>> len(annotator.answers(until=4)), annotator.answers(until=5)["id"].to_pylist()
    (0, ['a'])
    """

    def __init__(self) -> None:
        self._owed = Pending()

    def ask(self, queries: pa.RecordBatch, labels: pa.Array, due: int | Array) -> None:
        """Each query is answered with its label when it is due. One with none never is."""
        answers = Record.LABEL.columns(
            id=queries["id"],
            stream=queries["stream"],
            timestamp=np.full(len(queries), due),
            label=labels,
            annotator=pa.repeat("simulated", len(queries)),
        )
        self._owed.add(answers.filter(labels.is_valid()))

    def answers(self, until: int) -> pa.RecordBatch:
        return self._owed.take(until)
