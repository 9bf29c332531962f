"""CSV and its kin. Arrow parses the file; this finds the separator and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from learners import cells
from pipeline.tables.source import Source, fold, open_text

SEPARATORS = "\t;,|"
HEAD_LINES = 50
BLOCK_BYTES = 1 << 20  # for each 128 columns, so that a wide table has many rows in a batch too
TOTALS = {"total", "totals", "grand total", "sum"}

looks_like_number = re.compile(cells.NUMBER_LIKE).match


class Header(NamedTuple):
    separator: str
    row: int
    names: list[str]
    fit: tuple[bool, bool, float, int]
    """How well the separator explains the file; more is better."""


class Delimited(Source):
    """Every cell is read as text, so that what it means is decided once, for all formats."""

    def __init__(self, path: Path, target: str | None, encoding: str) -> None:
        super().__init__(path)
        self._encoding = encoding
        self._skipped: set[int] = set()  # rows of spaces only, which Arrow does not count
        self._ragged: pa.csv.InvalidRow | None = None
        lines = self._head()
        if not "".join(lines).strip():
            raise ValueError("the file is empty")
        headers = (_find_header(lines, separator, target) for separator in SEPARATORS)
        self._header = max(headers, key=lambda header: header.fit)
        self.decimal_comma_likely = self._header.separator == ";"
        names = self._header.names
        numbers = [name for name in names if looks_like_number(name)]
        if len(numbers) == sum(map(bool, names)) and numbers[:2] != ["0", "1"]:
            raise ValueError(
                f"row {self._header.row + 1} holds numbers: add a header that names the columns"
            )

    def batches(self) -> Iterator[pa.RecordBatch]:
        seen, last = 0, ""
        try:
            with self._reader() as reader:
                for batch in filter(len, reader):
                    self._refuse_swallowed_rows(batch, seen)
                    seen += len(batch)
                    last = batch[0][-1].as_py() or ""
                    yield batch.rename_columns(self._header.names)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if row := self._ragged:
                raise ValueError(
                    f"row {row.number} has {row.actual_columns} cells, but the header has "
                    f"{row.expected_columns}: {row.text[:80]!r}"
                ) from error
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise self._wrong_encoding(error) from error
            if "straddl" in str(error):
                cause = "is over 1 MB long, or has a quote that is never closed"
                raise ValueError(f"{self.locate(seen)} {cause}") from error
            if "Empty CSV" not in str(error) and "skip initial" not in str(error):
                raise
        if fold(last).rstrip(":") in TOTALS:
            raise ValueError(f"{self.locate(seen - 1)} holds totals, not an event: remove it")

    def locate(self, index: int) -> str:
        number = self._header.row + 2 + index
        for skipped in sorted(self._skipped):
            number += skipped <= number
        return f"row {number}"

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch, seen: int) -> None:
        """A stray quote makes one cell of the rows after it, which would be lost unnoticed."""
        for name, column in zip(self._header.names, batch.columns, strict=True):
            if b"\n" not in bytes(column.buffers()[2] or b""):
                continue
            for index, text in enumerate(column.fill_null("").to_pylist()):
                below = [line for line in text.splitlines()[1:] if line.strip()]
                # Another quote may close it in the middle of the last row.
                if below and all(self._is_row(line, batch) for line in below[:-1] or below):
                    where = f"{self.locate(seen + index)}, column {name!r}"
                    raise ValueError(f"{where}: a quote opens, and takes in the rows below")

    def _is_row(self, line: str, batch: pa.RecordBatch) -> bool:
        """Whether it has a number, in a column of numbers. Free text has commas too."""
        row = _cells(line, self._header.separator)
        return len(row) == batch.num_columns and any(
            looks_like_number(cell) and _has_number(column, len(cell))
            for cell, column in zip(row, batch.columns, strict=True)
        )

    def _reader(self) -> pa.csv.CSVStreamingReader:
        places = [str(place) for place in range(len(self._header.names))]
        return pa.csv.open_csv(
            pa.input_stream(self.path),
            pa.csv.ReadOptions(
                use_threads=False,  # with threads, errors have no row number
                block_size=BLOCK_BYTES * min(len(places) // 128 + 1, 32),
                column_names=places,
                skip_rows=self._header.row + 1,
                encoding=self._encoding,
            ),
            pa.csv.ParseOptions(
                delimiter=self._header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._on_ragged,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _on_ragged(self, row: pa.csv.InvalidRow) -> str:
        if row.text.replace(self._header.separator, "").strip():
            self._ragged = row
            return "error"
        self._skipped.add(row.number)
        return "skip"

    def _head(self) -> list[str]:
        try:
            with open_text(self.path, self._encoding) as text:
                return [line.lstrip("\ufeff") for line in islice(text, HEAD_LINES)]
        except (UnicodeError, LookupError) as error:
            raise self._wrong_encoding(error) from error

    def _wrong_encoding(self, error: Exception) -> ValueError:
        return ValueError(
            f"not {self._encoding} text ({error}): save it as UTF-8 CSV, or name its --encoding"
        )


def _has_number(column: pa.Array, size: int) -> bool:
    """Among its first cells, one of about this many characters."""
    first = column.drop_null()[:HEAD_LINES].to_pylist()
    return any(looks_like_number(cell) and abs(len(cell.strip()) - size) <= 2 for cell in first)


def _find_header(lines: list[str], separator: str, target: str | None) -> Header:
    """The first full row: titles and notes above a table fill fewer cells than its header."""
    rows = [_cells(line, separator) for line in lines]
    filled = {i: sum(map(bool, row)) for i, row in enumerate(rows) if any(row)} or {0: 0}
    naming = [i for i in filled if target and fold(target) in map(fold, rows[i])]
    if naming:
        at = max(naming, key=filled.__getitem__)
    else:
        usual = Counter(filled.values()).most_common(1)[0][0]
        at = next(i for i in filled if filled[i] >= max(usual - 1, min(usual, 2)))
    names = rows[at]
    agreeing = sum(len(rows[i]) == len(names) for i in filled) / len(filled)
    return Header(separator, at, names, (len(names) > 1, bool(naming), agreeing, len(names)))


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error:  # under the wrong separator, a wide row is one overlong cell
        return [line]
