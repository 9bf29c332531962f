"""Turns a column's cells into numbers, text, classes or times."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "?", "-"])
# Wider than what is read: a column of prices or percentages is refused, not taken for text.
NUMBER_LIKE = r"^[-+−($€£¥ ]*(inf|[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?)[-)%$€£ ]*$"  # noqa: RUF001
FIRST_EPOCH_MS = 1e11  # 1973 in milliseconds, and the year 5138 in seconds


class BadCell(ValueError):
    """A cell that cannot be read. The table adds the row and column to the cause."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def refuse(bad: pa.Array, cells: pa.Array, cause: str) -> None:
    """Raises for the first cell that is marked bad."""
    if (index := pc.index(bad, True).as_py()) >= 0:
        raise BadCell(index, f"{cells[index].as_py()!r:.60} {cause}")


def looks_like_number(text: str) -> bool:
    return re.match(NUMBER_LIKE, text) is not None


def is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating))


def as_text(cells: pa.Array) -> pa.Array:
    """Trimmed text; null where nothing is left."""
    if pa.types.is_nested(cells.type):
        refuse(cells.is_valid(), cells, "is not a single value")
        return pa.nulls(len(cells), pa.string())
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return _without(text, pc.equal(text, ""))


def are_blank(cells: pa.Array) -> pa.Array:
    """Which cells hold nothing, or just the dash that people type for nothing."""
    if not pa.types.is_string(cells.type):
        return cells.is_null()
    return pc.equal(pc.utf8_trim(cells, " \t\xa0-"), "").fill_null(True)


def without_missing(text: pa.Array) -> pa.Array:
    """Null in place of the words that stand for a missing number."""
    return _without(text, pc.is_in(pc.utf8_lower(text), MISSING))


def spelled_with(text: pa.Array, decimal: str) -> pa.Array:
    """Which cells are numbers under this decimal mark, with or without thousands marks."""
    whole = rf"(\d+|[1-9]\d{{0,2}}({_thousands(decimal)}\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?"
    return pc.match_substring_regex(text, f"^[-+]?({number}|inf|infinity)$", ignore_case=True)


def as_numbers(cells: pa.Array, decimal: str) -> NDArray[np.float64]:
    """NaN where a cell is empty.

    >>> as_numbers(pa.array(["1.234,5", " -2 ", "n/a"]), decimal=",").tolist()
    [1234.5, -2.0, nan]
    """
    if decimal == "." or is_numeric(cells.type):
        try:
            return _floats(cells)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            pass  # some cell needs tidying, or is wrong
    text = without_missing(as_text(cells))
    refuse(
        pc.invert(spelled_with(text, decimal)),
        text,
        "is not a number: correct it, or name the column in --category or --ignore",
    )
    bare = pc.replace_substring_regex(text, _thousands(decimal), "")
    return _floats(pc.replace_substring(bare, decimal, "."))


def as_classes(cells: pa.Array, numbered: bool) -> pa.Array:
    """Class names. Among numbered classes, 1.0 is 1 and NA is no label; among names it is a class.

    >>> as_classes(pa.array(["-1", "+1", "1.0", "NA", ""]), numbered=True).to_pylist()
    ['-1', '1', '1', None, None]
    """
    coded = as_text(cells).dictionary_encode()
    names = pc.replace_substring(coded.dictionary, "\xa0", " ")
    if numbered:
        names = pc.replace_substring_regex(without_missing(names), r"^\+?(-?\d+)([.,]0+)?$", r"\1")
    return pc.utf8_normalize(names, "NFC").take(coded.indices)


def as_times(cells: pa.Array, decimal: str) -> NDArray[np.int64]:
    """Epoch milliseconds, from ISO 8601 (UTC unless it has a zone) or from epoch numbers."""
    if pa.types.is_temporal(cells.type):
        moments = cells
    else:
        text = as_text(cells)
        refuse(text.is_null(), text, "is no time; every row needs one")
        if pc.all(spelled_with(text, decimal)).as_py():
            numbers = as_numbers(text, decimal)
            return np.where(numbers < FIRST_EPOCH_MS, numbers * 1000, numbers).round().astype(int)
        moments = _iso_times(text)
    refuse(moments.is_null(), cells, "is no time; every row needs one")
    return np.asarray(moments.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()))


def _iso_times(text: pa.Array) -> pa.Array:
    timed = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00")
    zoned = pc.replace_substring_regex(timed, r"^(.{11}[\d:.]+)$", r"\1Z")
    kind = pa.timestamp("ns", "UTC")
    try:
        return zoned.cast(kind)
    except pa.ArrowInvalid:
        for index, cell in enumerate(zoned):
            try:
                cell.cast(kind)
            except pa.ArrowInvalid:
                cause = "is not a time: write 2024-01-31T09:30:00Z, or epoch seconds"
                raise BadCell(index, f"{text[index].as_py()!r:.60} {cause}") from None
        raise


def _thousands(decimal: str) -> str:
    return rf"[{',' if decimal == '.' else '.'}' \x{{a0}}\x{{202f}}]"


def _floats(cells: pa.Array) -> NDArray[np.float64]:
    return np.asarray(cells.cast(pa.float64(), safe=False))


def _without(text: pa.Array, unwanted: pa.Array) -> pa.Array:
    return pc.if_else(unwanted, None, text) if pc.any(unwanted).as_py() else text
