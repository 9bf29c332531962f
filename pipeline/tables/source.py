"""What every file format gives: named columns, in batches of bounded size."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

BATCH_CELLS = 1 << 20  # Arrow takes some microseconds for each column of each batch


class Dialect(NamedTuple):
    """What the user says of a file."""

    target: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    """Whether the columns have names; by default, they must look so."""
    features: int = 0
    """How many it has at least, for a format that does not say."""


class Source(ABC):
    """A file of rows, which can be read any number of times."""

    rows: int | None = None
    """How many rows there are, if the format says."""
    categories: Sequence[str] = ()
    """The columns that the format declares to be such."""
    decimal_comma_likely = False

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order. Every batch has the same column names, but types may differ."""

    def locate(self, index: int) -> str:
        """Where the user finds the row with this index."""
        return f"row {index + 1}"


def open_text(path: Path, encoding: str = "utf-8-sig") -> io.TextIOWrapper:
    """Decompresses it, if its name says so."""
    return io.TextIOWrapper(pa.input_stream(path), encoding)


def fold(name: str) -> str:
    """A column name without the case and padding that users do not mean."""
    return name.strip().casefold()
