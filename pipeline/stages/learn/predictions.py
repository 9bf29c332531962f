"""Turns the steps of several models into one batch of prediction records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from learners import Array, Step
from schemas import Record


class Turn(NamedTuple):
    """One model's step over consecutive rows of a batch."""

    start: int
    stop: int
    classes: list[str]
    step: Step
    strategy: str
    candidate: int | None
    """The serial of the event that the model holds after it."""


class Predicted(NamedTuple):
    records: pa.RecordBatch
    mix: list[int]
    """How often each class was predicted, for each turn's classes in order."""


def predictions(rows: pa.RecordBatch, turns: Sequence[Turn], wanted: Array) -> Predicted:
    """A record for each wanted row, given turns that cover the rows in order."""
    sizes = [len(turn.classes) for turn in turns]
    proba = np.zeros((len(rows), max(1, *sizes)), np.float32)
    for start, stop, classes, step, *_ in turns:
        proba[start:stop, : len(classes)] = step.proba
    proba = proba[wanted]
    known = np.concatenate([turn.step.known for turn in turns])[wanted]
    version = np.concatenate([turn.step.version for turn in turns])[wanted]

    # All the turns' classes stand in one list, where a row's own start at `first`.
    names = pa.array([str(name) for turn in turns for name in turn.classes], pa.string())
    lengths = [turn.stop - turn.start for turn in turns]
    first = np.repeat(np.cumsum([0, *sizes[:-1]]), lengths)[wanted]
    best, abstains = proba.argmax(axis=1), known == 0
    row, column = np.nonzero(np.arange(proba.shape[1]) < known[:, None])
    edges = np.concatenate(([0], known.cumsum())).astype(np.int32)

    events = rows.select(["id", "stream", "timestamp", "fields"]).filter(wanted)
    records = Record.PREDICTION.columns(
        **dict(zip(events.schema.names, events.columns, strict=True)),
        label=names.take(pa.array(first + best, mask=abstains)),
        confidence=pa.array(proba[np.arange(len(best)), best], mask=abstains),
        probabilities=pa.MapArray.from_arrays(
            edges, names.take(first[row] + column), proba[row, column]
        ),
        model_version=version,
    )
    return Predicted(records, np.bincount((first + best)[~abstains], minlength=len(names)).tolist())
