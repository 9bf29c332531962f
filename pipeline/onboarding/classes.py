"""What a sample of labels says of the classes, and the settings that follow from it."""

import pyarrow as pa

from learners import Spellings, class_key

ENOUGH = 20  # labels of one class, to take a topic for one of positives only
OPPOSITES = {"1": "0", "true": "false", "yes": "no", "y": "n", "positive": "negative"}
QUERIES_A_CLASS, LEAST_OPENING, BLIND_OPENING = 5, 50, 200


def classes_of(labels: pa.RecordBatch, declared: list[str]) -> list[str]:
    spellings = Spellings(declared)
    found = map(spellings.add, labels["label"].unique().to_pylist())
    return list(dict.fromkeys(filter(None, found)))


def only_class(labels: pa.RecordBatch, classes: list[str]) -> str | None:
    return classes[0] if len(classes) == 1 and len(labels) >= ENOUGH else None


def opposite(name: str) -> str:
    """
    >>> opposite("True"), opposite("fraud")
    ('false', 'not fraud')
    """
    return OPPOSITES.get(class_key(name), f"not {name}")


def opening_for(classes: list[str]) -> int:
    """Queries that should meet each class a few times, even if the classes are not known yet."""
    return max(QUERIES_A_CLASS * len(classes), LEAST_OPENING) if classes else BLIND_OPENING
