"""What each stream's queries have shown so far: its classes, and its usual feature values."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from string import ascii_lowercase, digits

import numpy as np
import pyarrow as pa

from learners import Array, Spellings, class_key
from pipeline.limits import MAX_NAME_BYTES

SAMPLE = 64  # recent queries of a stream


class Context:
    def __init__(self, classes: Sequence[str]) -> None:
        """`classes` are offered for every stream, before any model knows them."""
        self._classes: dict[str | None, dict[str, None]] = defaultdict(
            lambda: dict.fromkeys(classes)
        )
        self._samples: dict[str | None, deque[Array]] = defaultdict(lambda: deque(maxlen=SAMPLE))
        self._first_seen = {
            class_key(name): place - len(classes) for place, name in enumerate(classes)
        }
        self._keys: dict[str, str | None] = {}

    def see(self, queries: pa.RecordBatch) -> None:
        features, probabilities = queries["features"], queries["probabilities"]
        values = features.values.to_numpy(zero_copy_only=False)
        names = probabilities.keys.to_pylist()
        edges, ends = features.offsets.to_pylist(), probabilities.offsets.to_pylist()
        times = queries["asked_at"].to_pylist()
        for i, stream in enumerate(queries["stream"].to_pylist()):
            self._samples[stream].append(values[edges[i] : edges[i + 1]].copy())
            self._adopt(stream, names[ends[i] : ends[i + 1]])
        for name, time in set(zip(names, np.repeat(times, np.diff(ends)).tolist(), strict=False)):
            self._saw(name, time)

    def add_class(self, stream: str | None, name: str, time: int) -> None:
        spelt = Spellings(self._classes[stream]).add(name)
        if spelt and len(spelt.encode()) <= MAX_NAME_BYTES:
            self._classes[stream].setdefault(spelt)
            self._saw(spelt, time)

    def choices(self, stream: str | None) -> list[dict[str, str | None]]:
        """A class has one key in all streams. The oldest choose first, even after a restart."""
        if len(self._keys) < len(seen := self._first_seen):
            self._keys = hotkeys(
                dict.fromkeys([*self._keys, *sorted(seen, key=lambda n: (seen[n], n))])
            )
        return [
            {"name": name, "key": self._keys.get(class_key(name))} for name in self._classes[stream]
        ]

    def knows(self, stream: str | None, name: str) -> bool:
        return Spellings(self._classes[stream]).find(name) is not None

    def sample(self, stream: str | None, row: Array) -> Array:
        """This row and recent ones like it, with NaN for whatever is not finite."""
        rows = np.array([row, *(r for r in self._samples[stream] if len(r) == len(row))], float)
        return np.where(np.isfinite(rows), rows, np.nan)

    def admit(self, stream: str | None, label: str, max_classes: int) -> str:
        """The label as its class is spelt. Raises ValueError if the pipeline would refuse it."""
        known = self._classes[stream]
        if not label:
            raise ValueError("the class is empty")
        if len(label.encode()) > MAX_NAME_BYTES:
            raise ValueError(f"the class is over the limit of {MAX_NAME_BYTES} bytes")
        if (spelt := Spellings(known).add(label)) is None:
            raise ValueError(f"{label!r} means no label, unless labels.classes lists it")
        if spelt not in known and len(known) >= max_classes:
            limit = f"{max_classes} (learner.max_classes)"
            raise ValueError(f"the new class {label!r} is over the limit of {limit}")
        return spelt

    def _saw(self, name: str, time: int) -> None:
        self._first_seen[class_key(name)] = min(self._first_seen.get(class_key(name), time), time)

    def _adopt(self, stream: str | None, names: list[str]) -> None:
        """A model's spelling of a class takes the place of any other."""
        known = self._classes[stream]
        if not known.keys() >= set(names):
            theirs = Spellings(names)
            self._classes[stream] = dict.fromkeys([*(theirs.find(n) or n for n in known), *names])


def hotkeys(classes: Iterable[str]) -> dict[str, str | None]:
    """A key for each class, from its name if one is free. A later class never moves a key.

    >>> hotkeys(["cat", "cow", "10", "1"])
    {'cat': 'c', 'cow': 'o', '10': 'a', '1': '1'}
    """
    keys: dict[str, str | None] = {}
    free = dict.fromkeys(ascii_lowercase + digits)
    for name in classes:
        own = [k for k in name.lower() if len(name) == 1 or k not in digits]
        keys[name] = key = next((k for k in [*own, *free] if k in free), None)
        free.pop(key or "", None)
    return keys
