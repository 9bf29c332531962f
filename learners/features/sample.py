"""What a column's name and first rows show, from which its kind is inferred."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.features import cells
from learners.features.cells import matches, share
from learners.features.lists import LIST, written_lists

HEAD_ROWS = 10_000
NEARLY_ALL = 0.95
FEW_MISTAKES, SCALE_STEPS = 3, 20

# The first sort of name says that a column numbers the rows; the second may be a customer's.
OWN_ID = re.compile(
    r"(?i)^((event|row|record|request|message|transaction|order|sample|case|ticket)?[\W_]?"
    r"(id|uuid|guid)|index|key|row([ _]?num(ber)?)?|n[or]\.?|#|column \d+)$"
)
# What pandas leaves of an index. Its numbers repeat once frames have been joined.
INDEX = re.compile(r"(?i)^(level_0|unnamed: 0(\.\d+)*|__index_level_\d__)$")
ANY_ID = re.compile(r"[a-z]I[dD]$|(?i:[\W_](id|uuid|guid)$)")

# Wider than what is read: a column of prices or percentages is refused, not taken for text.
_GROUPED = r"\d{1,3}([,' \xa0\x{202f}]\d{3})+(\.\d*)?|\d{1,3}([.' \xa0\x{202f}]\d{3})+(,\d*)?"
AMOUNT = rf"^[-+−($€£¥ ]*(inf|(\d+[.,]?\d*|[.,]\d+|{_GROUPED})(e[-+]?\d+)?)[-)%$€£ ]*$"  # noqa: RUF001

type Batches = Callable[[], Iterable[pa.RecordBatch]]
type Content = Literal["numbers", "codes", "text", "times", "lists", "ids", "bytes", "empty"]


@dataclass
class Sample:
    name: str
    head: pa.Array
    """The first rows' cells, or else the first that have a value."""
    declared: bool
    """The user says that it is a category."""
    few: bool
    """More rows are to come, and these are too few to show that values never repeat."""
    batches: Batches
    """The whole table, which is slow to read."""

    @cached_property
    def values(self) -> pa.Array:
        """The cells that have a value. Text is trimmed."""
        head = self.head.dictionary_decode() if self._is_coded else self.head
        return (cells.as_text(head) if cells.is_text(head.type) else head).drop_null()

    @cached_property
    def written(self) -> pa.Array:
        """The values as text, without the words that stand for a missing one."""
        return cells.number_text(self.values).drop_null()

    @cached_property
    def lists(self) -> pa.Array:
        return written_lists(self.written) if cells.is_text(self.values.type) else self.values

    @cached_property
    def content(self) -> Content:
        values, kind = self.values, self.values.type
        if self.declared:
            return "codes"
        if not len(values):
            return "empty"
        if pa.types.is_temporal(kind):
            return "times"
        if pa.types.is_nested(kind):
            return "lists"
        if cells.is_bytes(kind) or isinstance(kind, pa.BaseExtensionType):
            return "bytes"
        numeric = cells.try_numbers(values[:50]) is not None and cells.try_numbers(values)
        if not numeric and not len(self.written):
            return "empty"
        if not numeric and not are_numbers(self.written):
            if share(matches(self.written, LIST)) >= NEARLY_ALL:
                return "lists"
            return "ids" if self._never_repeats() else "text"
        if (INDEX.match(self.name) or self._never_repeats()) and are_whole(values):
            return "ids"
        return "codes" if self._is_coded or self._are_codes() else "numbers"

    @property
    def _is_coded(self) -> bool:
        return bool(pa.types.is_dictionary(self.head.type))

    def _never_repeats(self) -> bool:
        """Whether it is named like an id, and each row has its own."""
        own = OWN_ID.match(self.name) or INDEX.match(self.name)
        if not own and (self.few or not ANY_ID.search(self.name)):
            return False
        if cells.NO_NAME.fullmatch(self.name) and not self._may_be_unnamed_ids():
            return False
        return len(self.values.unique()) > (0.9 if own else 0.99) * len(self.values)

    def _may_be_unnamed_ids(self) -> bool:
        """Sentences and dates are not, and numbers only if they come first or are in order."""
        if (numbers := cells.try_numbers(self.values)) is None:
            return share(matches(self.written, r"\s|^\d{1,4}[-/.]\d\d?[-/.]\d")) < 0.5
        steps = np.diff(np.asarray(numbers))
        return self.name == "column 1" or bool((steps > 0).all() or (steps < 0).all())

    def _are_codes(self) -> bool:
        """Whole numbers that a double would change: with leading zeros, or too many digits."""
        if pa.types.is_integer(self.values.type):
            return bool(np.abs(cells.as_numbers(self.values)).max() > 2**53)
        if not cells.is_text(self.values.type):
            return False
        text = self.values.unique()
        return bool(matches(text, r"^(0\d+|-?\d{16,})$").true_count) and are_whole(
            text, exactly=True
        )


def is_empty(column: pa.Array) -> bool:
    return not len(_filled(column[:8])) and not len(_filled(column))


def first_values(names: list[str], batches: Batches) -> dict[str, pa.Array]:
    """Each column's first values, wherever they are. One pass serves all the columns."""
    found: dict[str, list[pa.Array]] = {name: [] for name in names}
    for batch in batches() if names else ():
        for name in names:
            parts, filled = found[name], _filled(batch[name])
            if len(filled) and (not parts or parts[0].type == filled.type):
                parts.append(filled)
        if not (names := [name for name in names if sum(map(len, found[name])) < HEAD_ROWS / 10]):
            break
    return {name: pa.concat_arrays(parts) for name, parts in found.items() if parts}


def _filled(column: pa.Array) -> pa.Array:
    if cells.is_text(column.type):
        return column.filter(cells.without_missing(cells.as_text(column)).is_valid())
    return column.drop_null()


def are_numbers(text: pa.Array) -> bool:
    """Numbers with a few mistakes count. A scale such as 2, 3, "more" does not, nor do codes
    of which only some look like numbers, such as 85123, 85123A or 10.0.0.1."""
    numbers = matches(text, AMOUNT)
    if share(numbers) <= 0.5:
        return False
    others = text.filter(pc.invert(numbers))
    if len(others) < FEW_MISTAKES:
        return True
    many, whole = len(others) >= len(text) / 20, are_whole(text.filter(numbers), exactly=True)
    if matches(others.unique(), r"\d").true_count >= FEW_MISTAKES:
        return not (many or whole)
    return not ((many or whole) and len(text.unique()) <= SCALE_STEPS)


def are_whole(values: pa.Array, exactly: bool = False) -> bool:
    """Unless `exactly`, 7.0 is whole too."""
    pattern = r"^-?\d+$" if exactly else r"^-?\d+(\.0)?$"
    return not matches(cells.number_text(values), pattern).false_count
