"""Finds the separator and the header in the first lines of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from learners import cells
from pipeline.tables.formats.staged import words
from pipeline.tables.source import Dialect, fold

SEPARATORS = "\t;,|"
MOST = 0.9

looks_like_number = re.compile(cells.NUMBER_LIKE).match

type Row = Sequence[str]


class Header(NamedTuple):
    separator: str
    skipped: int
    """The lines above the data."""
    names: list[str]


class _Guess(NamedTuple):
    fit: tuple[bool, bool, float, int]
    """How well the separator explains the file; more is better."""
    separator: str
    at: int
    rows: list[list[str]]


def find_header(lines: list[str], dialect: Dialect, separators: str) -> Header:
    guesses = (_guess(lines, separator, dialect.target) for separator in separators)
    _, separator, at, rows = max(guesses, key=lambda guess: guess.fit)
    if dialect.header is False:
        return Header(separator, at, [""] * len(rows[at]))
    if dialect.header is None and _is_data(rows[at], rows[at + 1 :], dialect.target):
        raise ValueError(
            f"row {at + 1} looks like data: add a header that names the columns, or give "
            "--no-header; if it is the header, give --header"
        )
    return Header(separator, at + 1, rows[at])


def is_spaced(lines: list[str]) -> bool:
    """Whether spaces part the columns, and nothing else does."""

    def agreement(widths: list[int]) -> float:
        [(width, count)] = Counter(widths).most_common(1)
        return count / len(widths) * (width > 1)

    if (
        not lines
        or max(agreement([len(split(line, s)) for line in lines]) for s in SEPARATORS) > 0.5
    ):
        return False
    return agreement([len(words(line)) for line in lines]) > 0.5


def split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error:  # under the wrong separator, a wide row is one overlong cell
        return [line]


def _guess(lines: list[str], separator: str, target: str | None) -> _Guess:
    """The first full row: titles and notes above a table fill fewer cells than its header.

    A row that names the target may come before it, or after it if no data does.
    """
    rows = [split(line, separator) for line in lines]
    filled = {i: sum(map(bool, row)) for i, row in enumerate(rows) if any(row)} or {0: 0}
    usual = Counter(filled.values()).most_common(1)[0][0]
    width = Counter(len(rows[i]) for i in filled).most_common(1)[0][0]

    def is_data(i: int) -> bool:
        return len(rows[i]) == width and _is_data(rows[i], rows[i + 1 :], target)

    full = [i for i in filled if filled[i] >= max(usual - 1, min(usual, 2))]
    at = next(i for i in filled if i in full or (filled[i] > 1 and is_data(i)))
    naming = [i for i in filled if target and fold(target) in map(fold, rows[i])]
    for i in sorted(naming, key=lambda i: -filled[i]):
        above = [n for n in full if n < i and len(rows[n]) == len(rows[i])]
        stands_out = "header" in _votes(rows[i], rows[i + 1 :]) and not any(map(is_data, above))
        if not above or stands_out:
            at = i
            break
    agreeing = sum(len(rows[i]) == len(rows[at]) for i in filled) / len(filled)
    fit = len(rows[at]) > 1, at in naming, agreeing, len(rows[at])
    return _Guess(fit, separator, at, rows)


def _is_data(row: Row, below: Sequence[Row], target: str | None) -> bool:
    """Whether it is like the rows below. Columns may be named by numbers, such as 0, 1, 2.

    >>> [_is_data(row, [["2.5", "b"], ["3", "b"]], None) for row in (["1", "a"], ["x", "b"])]
    [True, False]
    """
    numbers = [cell for cell in row if looks_like_number(cell)]
    whole = [int(cell) for cell in numbers if cell.isdecimal()]
    counts_up = len(whole) == len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(whole))
    votes = _votes(row, below)
    if counts_up and (len(whole) > 2 or whole[0] == 0):
        return False
    if len(numbers) == sum(map(bool, row)):
        return True
    named = [
        vote for cell, vote in zip(row, votes, strict=True) if fold(cell) == fold(target or "")
    ]
    return "data" in votes and "header" not in votes and not (target and "new" in named)


def _votes(row: Row, below: Sequence[Row]) -> list[str]:
    """What each cell says of its row, beside its column: "data", "header", "new" or nothing."""
    body = [other for other in below if len(other) == len(row)]
    votes = []
    for n, cell in enumerate(row):
        column = [other[n] for other in body if not _is_missing(other[n])]
        shapes = Counter(map(_shape, column))
        usual = next(
            (shape for shape, count in shapes.items() if count >= MOST * len(column)), None
        )
        if _is_missing(cell) or not column:
            votes.append("")
        elif cell in column or usual == _shape(cell) == "number":
            votes.append("data")
        elif (
            usual
            and usual != "word"
            and _shape(cell) in ("word", "words")
            and _shape(cell) != usual
        ):
            votes.append("header")
        else:
            votes.append("new" if len(set(column)) < len(column) / 2 else "")
    return votes


def _shape(cell: str) -> str:
    if looks_like_number(cell):
        return "number"
    if cell[0].isdigit():
        return "date"
    return "words" if len(cell.split()) > 3 else "word"


def _is_missing(cell: str) -> bool:
    return not cell or cell.lower() in cells.MISSING
