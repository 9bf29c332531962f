"""The columns that a model has met, and where each goes among the engine's features."""

from typing import NamedTuple, Self

import numpy as np

from learners.features import packing
from learners.inputs.conditioning import CONDITION, SAMPLE
from learners.kernels.arrays import Array, record
from learners.kernels.compiler import compiled
from learners.rows import Shape
from learners.storage.parts import Part, Stored, grown, require, within
from learners.tokens import MAX_COLUMNS, mix

NAME = "inputs"  # in model files
MOST_BY_POSITION = 256  # more features than this are an image or a signal, and are no columns
MOST_BY_NAME = MAX_COLUMNS - MOST_BY_POSITION
MOST_WITH_CODES = 32  # more columns of whole numbers are likelier counts or pixels
NEVER = 2**62  # values until the next is sampled
VIEW = {packing.CATEGORY: 3, packing.TEXT: 256, packing.TIME: 1, packing.TAG: 16}
"""The features that stand for a column, in a learner that takes no tokens."""

COLUMN = record(key=int, kind=int, place=int, size=int).dtype


class Scratch(NamedTuple):
    numbers: Array
    """Of each column, in the row in hand."""
    before: Array
    """The conditions that a review has changed. The others have no `sampled`."""


class _Inputs(NamedTuple):
    columns: Array
    """First the features by position, then the named values as they first came."""
    conditions: Array
    samples: Array
    given: int
    """Features by position."""
    embedding: int
    """Its dimensions, which follow those."""
    encoded: bool
    scratch: Scratch


class Inputs(_Inputs, Part):
    @classmethod
    def new(cls, given: int, embedding: int, encoded: bool, named: int = 0) -> Self:
        require(within(named, 0, MOST_BY_NAME), "the count of columns")
        own = np.arange(given if given <= MOST_BY_POSITION else 0)
        count = len(own) + named
        columns, conditions = np.zeros(count, COLUMN), np.zeros(count, CONDITION)
        for field, values in {"key": own + 1, "place": own, "size": 1}.items():
            columns[field][: len(own)] = values
        scratch = Scratch(np.zeros(count), conditions.copy())
        samples = np.zeros((count, SAMPLE))
        return cls(columns, conditions, samples, given, embedding, encoded, scratch)

    @property
    def named(self) -> Array:
        return self.columns[self.given if self.given <= MOST_BY_POSITION else 0 :]

    @property
    def shape(self) -> Shape:
        symbolic = bool((self.named["kind"] != packing.NUMBER).any())
        coded = len(self.columns) <= MOST_WITH_CODES and bool(self.conditions["coded"].any())
        prose = bool((self.named["kind"] == packing.TEXT).any())
        size = max(self._placed, 1), len(self.columns)
        return Shape(*size, symbolic, self.embedding > 0, coded, prose)

    def with_columns_of(self, row: bytes, numbers: bool, views: bool) -> Self:
        """With a packed row's new columns. Its `numbers`, and `views` of others, are features."""
        known, found = set(self.named["key"].tolist()), dict[int, int]()
        for kind, name, _ in sorted(packing.values(row), key=lambda value: value[1::-1]):
            spelling = np.frombuffer(bytearray(name.encode()), np.uint8)
            if kind != packing.EMBEDDING and not 0 <= position(kind, spelling) < self.given:
                found.setdefault(key_of(kind, spelling), kind)
        new = [(key, kind) for key, kind in found.items() if key not in known]
        count = min(len(known) + len(new), MOST_BY_NAME)
        larger = grown(self, self.new(self.given, self.embedding, self.encoded, count))
        place = self._placed
        for index, (key, kind) in zip(range(len(known), count), new, strict=False):
            embedded = kind == packing.TEXT and self.embedding > 0
            size = numbers if kind == packing.NUMBER else VIEW[kind] * (views and not embedded)
            larger.named[index] = key, kind, place, size
            place += size
        return larger

    def knows_number(self, name: str) -> bool:
        return _number_key(name) in self.named["key"]

    def usual_values(self, column: int | str, count: int) -> Array:
        """Evenly spaced quantiles of a feature or a named number, or one NaN if none is known."""
        key = _number_key(column) if isinstance(column, str) else (column + 1) * (not self.encoded)
        for index in np.flatnonzero(self.columns["key"] == key):
            if size := min(self.conditions["sampled"][index], SAMPLE):
                places = (2 * np.arange(count) + 1) * size // (2 * count)
                return np.sort(self.samples[index, :size]).take(places)
        return np.full(1, np.nan)

    def as_given(self, rows: Array) -> Array:
        """An engine's rows as the features that were given, except for sentinels."""
        given = rows[:, : self.given].astype(float)
        for place in range(min(given.shape[1], len(self.columns) - len(self.named))):
            knee, origin = self.conditions[["knee", "origin"]][place].item()
            values = given[:, place]
            values[:] = origin + (knee * np.sinh(values) if knee else values)
        return given

    def forget_rows(self) -> None:
        """Sorted samples hold no row between them."""
        self.conditions["last"] = 0
        for sample, size in zip(self.samples, self.conditions["sampled"], strict=True):
            sample[:size].sort()

    def restored(self, stored: Stored) -> Self:
        """A model from before there were inputs has learned its features unmended, so they stay."""
        if NAME not in stored.versions:
            self.conditions["wait"] = NEVER
            return self
        named = len(stored.arrays(NAME, Inputs)["columns"]) - len(self.columns)
        inputs = stored.fill(NAME, self.new(self.given, self.embedding, self.encoded, named))
        inputs._check()
        return inputs

    def _check(self) -> None:
        own = self.new(self.given, self.embedding, self.encoded).columns
        require(np.array_equal(self.columns[: len(own)], own), "the columns")
        sizes, first = self.named["size"], self.given + self.embedding
        require(within(sizes, 0, max(VIEW.values())), "a column's size")
        require(np.array_equal(self.named["place"], first + sizes.cumsum() - sizes), "a place")
        require(within(self.conditions["sampled"], 0, 2**62), "the count of samples")

    @property
    def _placed(self) -> int:
        return self.given + self.embedding + int(self.named["size"].sum())


def _number_key(name: str) -> int:
    return key_of(packing.NUMBER, np.frombuffer(bytearray(name.encode()), np.uint8))


@compiled
def key_of(kind: int, name: Array) -> int:
    """A category and a text of one name are one column, since a short text passes for either."""
    key = mix(0, packing.CATEGORY if kind == packing.TEXT else kind)
    for byte in name:
        key = (key ^ byte) * 0x100000001B3
    return int(mix(key, len(name)))


PREFIX = np.frombuffer(b"features[", np.uint8)


@compiled
def position(kind: int, name: Array) -> int:
    """The opposite of `events.position_name`, or -1."""
    if kind != packing.NUMBER or not len(PREFIX) + 2 <= len(name) <= len(PREFIX) + 6:
        return -1
    number = 0
    for i in range(len(name) - 1):
        if name[i] != PREFIX[i] if i < len(PREFIX) else not 48 <= name[i] <= 57:
            return -1
        number = 0 if i < len(PREFIX) else number * 10 + name[i] - 48
    return number if name[-1] == ord("]") else -1
