"""CSV and its kin. Arrow parses the file; this names what is wrong with one."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from pipeline.tables.formats.header import SEPARATORS, find_header, looks_like_number, split
from pipeline.tables.source import Dialect, Source, fold, open_text

HEAD_LINES = 50
BLOCK_BYTES = 1 << 20  # for each 128 columns, so that a wide table has many rows in a batch too
TOTALS = {"total", "totals", "grand total", "sum"}


class Delimited(Source):
    """Every cell is read as text, so that what it means is decided once, for all formats."""

    def __init__(self, path: Path, dialect: Dialect, separators: str = SEPARATORS) -> None:
        super().__init__(path)
        self._encoding = dialect.encoding
        self._skipped: set[int] = set()  # rows of spaces only, which Arrow does not count
        self._ragged: pa.csv.InvalidRow | None = None
        lines = head_lines(path, dialect.encoding)
        if not "".join(lines).strip():
            raise ValueError("the file is empty")
        self._header = find_header(lines, dialect, separators)
        self.decimal_comma_likely = self._header.separator == ";"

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
                raise _wrong_encoding(self._encoding, error) from error
            if "straddl" in str(error):
                cause = "is over 1 MB long, or has a quote that is never closed"
                raise ValueError(f"{self.locate(seen)} {cause}") from error
            if "Empty CSV" not in str(error) and "skip initial" not in str(error):
                raise
        if fold(last).rstrip(":") in TOTALS:
            raise ValueError(f"{self.locate(seen - 1)} holds totals, not an event: remove it")

    def locate(self, index: int) -> str:
        number = self._header.skipped + 1 + index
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
        row = split(line, self._header.separator)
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
                skip_rows=self._header.skipped,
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


def _has_number(column: pa.Array, size: int) -> bool:
    """Among its first cells, one of about this many characters."""
    first = column.drop_null()[:HEAD_LINES].to_pylist()
    return any(looks_like_number(cell) and abs(len(cell.strip()) - size) <= 2 for cell in first)


def head_lines(path: Path, encoding: str) -> list[str]:
    try:
        with open_text(path, encoding) as text:
            return [line.lstrip("\ufeff") for line in islice(text, HEAD_LINES)]
    except (UnicodeError, LookupError) as error:
        raise _wrong_encoding(encoding, error) from error


def _wrong_encoding(encoding: str, error: Exception) -> ValueError:
    return ValueError(f"not {encoding} text ({error}): save it as UTF-8, or name its --encoding")
