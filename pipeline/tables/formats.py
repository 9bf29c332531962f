"""Parquet, JSON Lines and NumPy archives, and the choice of reader by a file's name."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import batched
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from pydantic_core import from_json

from learners import as_table
from pipeline.limits import MAX_FEATURES
from pipeline.tables.delimited import Delimited
from pipeline.tables.source import BATCH_CELLS, Source, open_text

COMPRESSED = {".gz", ".bz2", ".zst", ".lz4"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}
UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".xz"}


def format_of(path: Path) -> str:
    """The suffix that names the format, behind any compression.

    >>> format_of(Path("week.1.JSONL.gz"))
    '.jsonl'
    """
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()


def open_source(path: Path, target: str | None, encoding: str) -> Source:
    suffix = format_of(path)
    if path.exists() and not path.is_file():
        raise ValueError("not a regular file; a table is read more than once")
    if suffix in UNREADABLE:
        raise ValueError(f"{suffix} is not read: use CSV, TSV, Parquet, JSON Lines or .npz")
    if suffix in (".parquet", ".pq"):
        return Parquet(path)
    if suffix == ".npz":
        return Archive(path)
    return JsonLines(path) if suffix in JSON_LINES else Delimited(path, target, encoding)


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        super().__init__(path)
        self._file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        self.rows = self._file.metadata.num_rows

    def batches(self) -> Iterator[pa.RecordBatch]:
        size = min(max(BATCH_CELLS // self._file.metadata.num_columns, 256), 16_384)
        for batch in self._file.iter_batches(size, use_threads=False):
            yield from as_table(batch).to_batches()


def json_objects(path: Path) -> Iterator[dict[str, Any]]:
    """The object on each line of a file; an empty one for a blank line."""
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            try:
                found = {} if line.isspace() else from_json(line.rstrip(), cache_strings="keys")
            except ValueError as error:
                raise ValueError(f"row {number} is not one JSON object: {error}") from error
            if not isinstance(found, dict):
                raise ValueError(f"row {number} is not one JSON object; write one to a line")
            yield found


class JsonLines(Source):
    """Each key is a column, wherever it first appears. A nested key becomes `outer.inner`."""

    BATCH_ROWS = 2048

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._keys: dict[str, Any] = {}
        for row in self._rows():
            self._keys |= row
            if len(self._keys) > MAX_FEATURES:
                raise ValueError(f"it has over {MAX_FEATURES:,} keys; write such keys as a list")

    def batches(self) -> Iterator[pa.RecordBatch]:
        for some in batched(self._rows(), self.BATCH_ROWS, strict=False):
            used, nulls = set[str]().union(*some), pa.nulls(len(some))
            cells = {k: [row.get(k) for row in some] if k in used else nulls for k in self._keys}
            yield from as_table(cells).to_batches()

    def _rows(self) -> Iterator[dict[str, Any]]:
        return map(_flat, json_objects(self.path))


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, row.values()):
        return row
    for outer in [name for name, value in row.items() if isinstance(value, dict)]:
        row |= {f"{outer}.{inner}": value for inner, value in _flat(row.pop(outer)).items()}
    return row


class Archive(Source):
    """An `.npz` whose arrays have one entry a row. They are streamed, and never unpickled."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._arrays() as arrays:
            lengths = {name: array.rows for name, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"its arrays must have the same number of rows, not {lengths}")
        self.rows = self._length = max(lengths.values())

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self._arrays() as arrays:
            size = max(BATCH_CELLS // sum(array.width for array in arrays.values()), 256)
            for start in range(0, self._length, size):
                count = min(size, self._length - start)
                yield pa.record_batch({name: array.read(count) for name, array in arrays.items()})

    @contextmanager
    def _arrays(self) -> Iterator[dict[str, _StoredArray]]:
        try:
            with zipfile.ZipFile(self.path) as archive, ExitStack() as stack:
                files = {
                    name: stack.enter_context(archive.open(name)) for name in archive.namelist()
                }
                yield {n.removesuffix(".npy"): _StoredArray(n, file) for n, file in files.items()}
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"not a whole NumPy archive: {error}") from error


class _StoredArray:
    """One `.npy` member, read a few rows at a time."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, by_column, self._dtype = read_header(file)
        if self._dtype.kind not in "biufUSM" or not shape:
            raise ValueError(f"{name} must hold numbers or text for each row, not {self._dtype}")
        if by_column:  # its rows are not contiguous, so it must be loaded whole
            whole = np.frombuffer(file.read(), self._dtype).reshape(shape, order="F")
            file = io.BytesIO(whole.tobytes())
        self._file = file
        self.rows, self.width = shape[0], math.prod(shape[1:])

    def read(self, count: int) -> pa.Array:
        data = self._file.read(count * self.width * self._dtype.itemsize)
        values = pa.array(np.frombuffer(data, self._dtype).astype(self._dtype.newbyteorder("=")))
        return values if self.width == 1 else pa.FixedSizeListArray.from_arrays(values, self.width)
