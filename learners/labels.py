"""A model's classes, and the labels and weights that a call brings."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from learners.kernels.arrays import Array, Floats
from learners.rows import UNLABELLED
from learners.spelling import Label, Spellings, class_key, is_blank

HEAVIEST = 1000.0  # times the mean weight
TO_LIST = ("to_pylist", "to_list", "tolist")  # in Arrow, pandas and polars, and NumPy


class Classes:
    """Numbered in order of first appearance. It never changes: `with_labels` makes another."""

    def __init__(
        self,
        heads: Iterable[Label] = (),
        declared: Iterable[Label] = (),
        retired: Iterable[int] = (),
    ) -> None:
        self.heads, self.declared = list(heads), list(declared)
        """The class of each of an engine's outputs."""
        self.retired = sorted(retired)
        """The heads of classes that were merged into another. They are heard, but not taught."""
        taught = [(y, head) for head, y in enumerate(self.heads) if head not in self.retired]
        self.seen = [label for label, _ in taught]
        self._targets: dict[Label | None, int] = dict([(None, UNLABELLED), *taught])

    def folded(self, proba: Floats) -> Floats:
        """From a column for each head to one for each of `seen`. Any further ones stay."""
        for head in self.retired:
            proba[:, self._targets[self.heads[head]]] += proba[:, head]
        return np.delete(proba, self.retired, 1) if self.retired else proba

    def renamed(self, old: Label, new: Label) -> Classes:
        """If there is a class `new` already, it takes in the old one."""
        merges = old != new and new in self.seen
        heads, declared = (
            [new if y == old else y for y in ys] for ys in (self.heads, self.declared)
        )
        retired = self.retired + [self._targets[old]] * merges
        return Classes(heads, dict.fromkeys(declared), retired)

    @cached_property
    def sorted(self) -> Array:
        """The seen and the declared, as scikit-learn's metrics assume them."""
        labels = sorted({*self.seen, *self.declared}, key=lambda y: (isinstance(y, str), y))
        return np.array(labels, object if len(set(map(type, labels))) > 1 else None)

    @cached_property
    def numbers(self) -> Array:
        """Of each of `sorted`. One that has not been seen gets the number after the last."""
        places = {label: place for place, label in enumerate(self.seen)}
        return np.array([places.get(y, len(places)) for y in self.sorted.tolist()], int)

    def clean(self, y: Any, rows: int, missing: Label | None) -> list[Label | None]:
        """One label a row, spelt as its class is; None for each way of saying there is none."""
        labels = as_list(y, rows)
        try:
            distinct = dict.fromkeys(labels)
        except TypeError:  # `as_label` says what is wrong with it, unless it is masked
            return self.clean([as_label(label, missing) for label in labels], rows, missing)
        if self._targets.keys() >= distinct.keys():
            return labels
        spellings = Spellings([*self.seen, *self.declared])
        for label in distinct:
            plain = label if label in self._targets else as_label(label, missing)
            distinct[label] = None if plain is None else spellings.add(plain)
        return list(map(distinct.__getitem__, labels))

    def declaring(self, classes: Any, missing: Label | None, limit: int) -> Classes:
        """A class that is declared may be spelt as a blank is, such as "NA"."""
        listed = [as_label(label, missing) for label in classes]
        spellings = Spellings([*self.seen, *(y for y in listed if y is not None and is_blank(y))])
        declared = dict.fromkeys(spellings.add(label) for label in listed if label is not None)
        if unlisted := [label for label in self.seen if label not in declared]:
            raise ValueError(f"classes lacks {unlisted[0]!r:.60}, which the model has learned")
        larger = Classes(self.heads, (y for y in declared if y is not None), self.retired)
        if len(larger.declared) > limit:
            raise ValueError(f"classes lists more than max_classes={limit}")
        return larger

    def with_labels(self, labels: Sequence[Label | None], limit: int) -> tuple[Classes, list[int]]:
        """These classes and any new ones, and each label's number."""
        try:
            return self, list(map(self._targets.__getitem__, labels))
        except KeyError:
            new = [y for y in dict.fromkeys(labels) if y is not None and y not in self._targets]
        if self.declared and (unlisted := [label for label in new if label not in self.declared]):
            raise ValueError(f"label {unlisted[0]!r:.60} is not among the classes that were given")
        if len(new) > (room := limit - len(self.seen)):
            raise ValueError(f"label {new[room]!r:.60} is one class more than max_classes={limit}")
        return Classes(self.heads + new, self.declared, self.retired).with_labels(labels, limit)


def as_list(y: Any, rows: int) -> list[Any]:
    """The labels, one a row. A column's own method keeps its gaps, and its integers whole."""
    if not isinstance(y, list):
        if len(shape := np.shape(y if hasattr(y, "shape") else np.asarray(y, object))) != 1:
            raise ValueError(f"y has shape {shape}; it needs one label a row")
        kind = getattr(y, "dtype", None)
        if isinstance(kind, np.dtype) and kind.kind == "f" and not np.ma.is_masked(y):
            y = np.where(np.isnan(y), np.array(None), y)
        y = next((getattr(y, name)() for name in TO_LIST if hasattr(y, name)), y)
    if len(y) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(y)} labels")
    return list(y)


def as_label(label: Any, missing: Label | None) -> Label | None:
    """A plain string or integer, or None for a value that holds none."""
    if label is None or label is np.ma.masked or type(label).__name__ == "NAType":
        return None
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float):
        if label != label:
            return None
        if not label.is_integer():
            raise ValueError(f"label {label} is not a class: use strings or whole numbers")
        label = int(label)  # NaN makes a float column of integer labels
    if not isinstance(label, str | int):
        raise ValueError(f"label {label!r} is not a class: use strings or whole numbers")
    return None if missing is not None and class_key(label) == class_key(missing) else label


def as_weights(sample_weight: Any, rows: int) -> Array:
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight is not a list of numbers: {error}") from None
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"X has {rows} rows but sample_weight has shape {weights.shape}")
    if not np.all((weights >= 0) & (weights < 1e30)):
        raise ValueError("sample_weight must be finite, and not negative")
    return np.broadcast_to(weights, rows)


def relative(weights: Array, total: float, count: int) -> tuple[Floats, tuple[float, int]]:
    """Each weight over the mean of all that were given so far, and their new total and count."""
    totals, counts = np.cumsum(np.r_[total, weights]), np.cumsum(np.r_[count, weights > 0])
    means = np.maximum(totals / np.maximum(counts, 1), 1e-300)[1:]
    shares = np.minimum(weights / means, HEAVIEST).astype(np.float32)
    return shares, (float(totals[-1]), int(counts[-1]))
