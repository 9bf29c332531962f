"""What a cell means as a number or as a category, and when it is missing."""

import re
from typing import TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from learners.kernels.arrays import Array

NO_NAME = re.compile(r"column \d+")  # what a reader calls a column that has none
MISSING = [
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "unknown",
    "missing",
    "?",
    "-",
]
TRUTH = ["false", "true"]
NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
# Wider than what is read: a column of prices or percentages is refused, not taken for text.
NUMBER_LIKE = r"^[-+−($€£¥ ]*(inf|[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?)[-)%$€£ ]*$"  # noqa: RUF001


class BadCells(ValueError):
    """Says which cells cannot be read. Whoever gave them knows where they came from."""

    def __init__(self, rows: Array, cause: str, shown: pa.Array | None = None) -> None:
        self.rows, self._cause, self._shown = rows, cause, shown

    def __str__(self) -> str:
        return self.causes(1)[0]

    def causes(self, limit: int | None = None) -> list[str]:
        """One for each of `rows`."""
        if self._shown is None:
            return [f"it {self._cause}"] * len(self.rows[:limit])
        return [f"{cell!r:.60} {self._cause}" for cell in self._shown[:limit].to_pylist()]


def refuse(bad: pa.Array, cells: pa.Array, cause: str) -> None:
    """Raises if any cell is marked bad."""
    if bad.true_count:
        raise BadCells(pc.indices_nonzero(bad).to_numpy(), cause, cells.filter(bad))


def refuse_type(cells: pa.Array, cause: str) -> None:
    """Raises for every cell that has a value."""
    if cells.null_count < len(cells):
        raise BadCells(present(cells), cause)


def present(cells: pa.Array) -> Array:
    """The indices of the cells that are not null."""
    return np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))


def is_bytes(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and "binary" in str(kind)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """In any letter case."""
    return pc.match_substring_regex(text, pattern, ignore_case=True)


def share(mask: pa.Array) -> float:
    return float(mask.true_count / max(len(mask), 1))


def spelled(cells: pa.Array) -> pa.Array:
    """Each value as text, with nothing tidied. Bytes are written in hex.

    >>> [spelled(pa.array([value]))[0].as_py() for value in (7, 7.0, True, b"\\n")]
    ['7', '7', 'true', '0a']
    """
    if is_bytes(cells.type):
        return pa.array([v if v is None else v.hex() for v in cells.to_pylist()], pa.string())
    return _cast_to_text(cells)


def as_codes(cells: pa.Array) -> pa.Array:
    """As `spelled`, but a whole float of any size is its integer twin, and NaN is missing.

    >>> as_codes(pa.array([12345678901234.0, 0.5, float("nan")])).to_pylist()
    ['12345678901234', '0.5', None]
    """
    if not pa.types.is_floating(cells.type):
        return spelled(cells)
    floats = cells.cast(pa.float64())
    whole = pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2.0**63))
    text = pc.if_else(whole, spelled(floats.cast(pa.int64(), safe=False)), spelled(floats))
    return pc.if_else(pc.is_nan(floats), None, text)


def as_text(cells: pa.Array) -> pa.Array:
    """Trimmed text; null where nothing is left."""
    text = pc.utf8_trim_whitespace(_cast_to_text(cells))
    return _without(text, pc.equal(text, ""))


def is_tidy(value: object) -> TypeGuard[str]:
    """Whether it is text that `as_text` would leave as it is."""
    return type(value) is str and value != "" and value == value.strip()


def as_categories(cells: pa.Array) -> pa.Array:
    """Text that is equal where it looks equal. "NA" is a value, as it may be North America.

    >>> as_categories(pa.array([" a\\xa0b", "NA", " "])).to_pylist()
    ['a b', 'NA', None]
    """
    coded = _cast_to_text(cells).dictionary_encode()
    names = pc.replace_substring(as_text(coded.dictionary), "\xa0", " ")
    return pc.utf8_normalize(names, "NFC").take(coded.indices)


def as_numbers(cells: pa.Array) -> Array:
    """NaN where a cell is missing. True is 1.

    >>> as_numbers(pa.array([" -2 ", "1e3", "n/a", "", "True"])).tolist()
    [-2.0, 1000.0, nan, nan, 1.0]
    """
    kind = cells.type
    if pa.types.is_floating(kind):
        return np.asarray(cells)
    if pa.types.is_nested(kind) or pa.types.is_temporal(kind) or is_bytes(kind):
        refuse_type(cells, "is not a number")
    if (numbers := try_numbers(cells)) is None:
        text = number_text(cells)
        wrong = pc.invert(matches(text, NUMBER))
        refuse(wrong, text, "is not a number: correct it, or make the column a category")
        numbers = text.cast(pa.float64())
    return np.asarray(numbers)


def try_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as floats, if none needs tidying."""
    try:
        return cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def number_text(cells: pa.Array) -> pa.Array:
    """Trimmed text, with null for what is missing, and 0 and 1 for false and true."""
    text = without_missing(as_text(cells))
    if pc.match_substring(text, "\N{MINUS SIGN}").true_count:
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    truth = pc.index_in(pc.utf8_lower(text), pa.array(TRUTH))
    return pc.coalesce(truth.cast(pa.string()), text) if truth.null_count < len(text) else text


def without_missing(text: pa.Array) -> pa.Array:
    """Null in place of the words that stand for a missing number."""
    return _without(text, pc.is_in(pc.utf8_lower(text), pa.array(MISSING)))


def _cast_to_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type):
        refuse_type(cells, "is not a single value")
        return pa.nulls(len(cells), pa.string())
    return cells.cast(pa.string())


def _without(text: pa.Array, unwanted: pa.Array) -> pa.Array:
    return pc.if_else(unwanted, None, text) if unwanted.true_count else text
