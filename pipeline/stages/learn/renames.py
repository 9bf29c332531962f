"""A class that has been renamed may still come, or have been predicted, under its former name."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from learners import Array, Learner, class_key
from pipeline.stages import batch as batches
from pipeline.stages.learn.opinions import class_numbers

type Renames = Mapping[str, str]
"""From each name, as it was spelt, to its class's name now."""


def with_rename(renames: Renames, old: str, new: str) -> dict[str, str]:
    """
    >>> with_rename({"a": "b"}, "B", "c")
    {'a': 'c', 'B': 'c', 'c': 'c'}
    """
    keys = class_key(old), class_key(new)
    pairs = {
        name: new if class_key(now) in keys or class_key(name) == keys[1] else now
        for name, now in renames.items()
    }
    return pairs | {old: new, new: new}


def current[N: str | None](renames: Renames, name: N) -> N | str:
    if name is None or not renames:
        return name
    return next((now for was, now in renames.items() if class_key(was) == class_key(name)), name)


def rename_classes(learner: Learner, renames: Renames) -> None:
    for name in learner.classes_.tolist():
        if name in learner.classes_ and (now := current(renames, name)) != name:
            learner.rename_class(name, now)


def of_rows(rows: pa.RecordBatch, renames: Mapping[str | None, Renames]) -> pa.RecordBatch:
    """The rows with their labels' current names, given each stream's renames."""
    if not renames or rows["label"].null_count == len(rows):
        return rows
    (streams, owners), (names, codes) = (batches.distinct(rows[n]) for n in ("stream", "label"))
    pairs, inverse = np.unique(owners.astype(int) * len(names) + codes, return_inverse=True)
    found = [
        current(renames.get(streams[pair // len(names)], {}), names[pair % len(names)])
        for pair in pairs.tolist()
    ]
    return batches.replace(rows, label=pa.array(found, pa.string()).take(inverse))


def amend(opinions: Array, rows: pa.RecordBatch, renames: Mapping[str | None, Renames]) -> None:
    """Gives the classes in each row's opinion their current numbers."""
    streams, codes = batches.distinct(rows["stream"] if renames else rows["stream"][:0])
    for code, stream in enumerate(streams):
        own = renames.get(stream, {})
        for was, now in zip(*map(class_numbers, (list(own), list(own.values()))), strict=True):
            for numbers in (opinions["guess"], opinions["classes"].T):
                numbers[(numbers == was) & (codes == code)] = now
